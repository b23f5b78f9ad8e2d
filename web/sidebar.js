// The LLM sidebar: the fast engine, what is in memory and on disk, other machines and services, tools, and folders.
import { makeReport } from "./bug_report.js";
import { button, confirm, element, route, row, size } from "./common.js";
import { endpointRows } from "./endpoints.js";
import { runtimeRows } from "./fast_engine.js";
import { hostRows } from "./hosts.js";
import { prepareModal } from "./modal_consent.js";
import { signIn } from "./modal_sign_in.js";
import { toolRows } from "./tools.js";

const REFRESH_MS = 2000;

function fill(section, rows, empty) {
  const next = element("div", {}, ...(rows.length ? rows : [element("small", {}, empty)]));
  // Redrawing an unchanged section could swallow a click.
  if (next.textContent !== section.textContent) section.replaceChildren(...next.childNodes);
}

export function renderSidebar(container) {
  const sections = Array.from({ length: 10 }, () => element("div"));
  const [runtime, residents, devices, downloaded, engines, modal, folders, servers, machines, toolServers] = sections;
  const problem = element("p", { className: "rllm-alert" });
  const act = (action) => async () => {
    problem.textContent = "";
    await action()
      .then(refresh)
      .catch((error) => (problem.textContent = error.message));
    if (problem.textContent) problem.scrollIntoView({ block: "nearest" });
  };
  const folder = element("input", { placeholder: "Full path of a dataset folder" });
  const allow = button(
    "Allow",
    act(() => route("allow_folder", { folder: folder.value }).then(() => (folder.value = ""))),
  );
  folder.onkeydown = (event) => event.key === "Enter" && allow.click();
  const titled = (title, ...content) => element("section", {}, element("h3", {}, title), ...content);
  const panel = element(
    "div",
    { className: "rllm rllm-sidebar" },
    problem,
    titled("Fast engine", runtime),
    titled("In memory", residents, devices),
    titled("On disk", downloaded),
    titled("Allowed folders", folders, element("div", { className: "rllm-row" }, folder, allow)),
    titled("Your machines", machines),
    titled("Endpoints", servers),
    titled("Tools", toolServers),
    titled("Modal", modal),
    titled("Engines", engines, button("Test and make a report…", act(makeReport))),
  );
  container.replaceChildren(panel);

  let installed; // the engines are looked at again when this changes

  async function refresh() {
    const names = ["status", "runtime", "endpoints", "hosts", "tools"];
    const [status, state, { endpoints }, hosts, tools] = await Promise.all(names.map((name) => route(name)));
    fill(machines, hostRows(hosts, act), "");
    fill(toolServers, toolRows(tools, act), "");
    fill(servers, endpointRows(endpoints, act), "");
    fill(runtime, runtimeRows(state, act), "");
    if (installed !== state.installed) {
      installed = state.installed;
      look().catch((error) => (problem.textContent = error.message));
    }
    const resident = ({ id, model, engine, device, bytes, busy }) =>
      row(
        model,
        `${size(bytes)}, ${engine} on ${device}, process ${id}${busy ? ", in use" : ""}`,
        button(
          "Unload",
          act(() => route("unload", { id })),
        ),
      );
    const loading = ({ id, model, progress }) =>
      row(
        model,
        progress,
        button(
          "Stop",
          act(() => route("warm_stop", { id })),
        ),
      );
    fill(residents, [...status.residents.map(resident), ...status.loading.map(loading)], "No model is loaded.");
    fill(
      devices,
      status.devices.map(({ device, total, free }) =>
        element("small", {}, `${device}: ${free == null ? "" : `${size(free)} free of `}${size(total)}`),
      ),
      "",
    );
    const allowed = (path) =>
      row(
        path,
        "",
        button(
          "Remove",
          act(() => route("allow_folder", { folder: path, allowed: false })),
        ),
      );
    fill(folders, status.allowed_folders.map(allowed), "Only ComfyUI's input and output folders.");
    const { consent, signed_in, max_gpu } = status.modal;
    const change = consent
      ? button(
          "Withdraw",
          act(() => route("modal_consent", { agreed: false })),
        )
      : button("Agree…", act(prepareModal));
    const terms = row(consent ? "Agreed to costs" : "Off: nothing is sent", `GPUs up to the ${max_gpu}.`, change);
    const account = row(signed_in ? "Signed in" : "Not signed in", "", button("Sign in…", act(signIn)));
    fill(modal, [terms, account], "");
  }

  async function remove({ name, bytes, deleted_as }) {
    if (
      !(await confirm(
        "Delete this download?",
        [`${name} takes ${size(bytes)}. A workflow that names it will download it again.`],
        "Delete",
      ))
    )
      return;
    await route("remove", { model: deleted_as });
    await look();
  }

  async function look() {
    const lookedAt = installed;
    fill(engines, [], "Checking…");
    const { models } = await route("models");
    const stored = (model) =>
      row(
        model.name,
        [size(model.bytes), model.about].filter(Boolean).join(", "),
        model.deleted_as &&
          button(
            "Delete…",
            act(() => remove(model)),
          ),
      );
    fill(downloaded, models.filter(({ kind }) => kind !== "catalogue").map(stored), "Nothing yet.");
    const states = (await route("engines")).engines;
    if (lookedAt !== installed) return; // a later look may have answered first
    const engine = ({ name, ready, state }) =>
      ready
        ? row(name, state)
        : element(
            "details",
            { className: "rllm-missing" },
            element("summary", {}, `${name}: not available`),
            element("small", {}, state),
          );
    fill(engines, states.sort((a, b) => b.ready - a.ready).map(engine), "");
  }

  refresh().catch((error) => (problem.textContent = error.message));
  const timer = setInterval(() => (panel.isConnected ? refresh().catch(() => {}) : clearInterval(timer)), REFRESH_MS);
}
