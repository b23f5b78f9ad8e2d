// The managed llama.cpp: the question that a run asks once, and its rows in the sidebar.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, openQuestion, route, row, size } from "./common.js";

const TITLE = "Download the fast engine?";
const ANSWERS = { "Don't ask again": false, "Not now": null, "Download and run": true };

function terms({ builds: [first, ...later], source }) {
  const gain =
    first.backend === "cpu"
      ? "runs models faster, and loads newer ones"
      : "runs models on your graphics card, in much smaller downloads";
  const fallbacks = later.map(({ title, bytes }) => `${title} (${size(bytes)})`).join(", then ");
  return [
    `The fast engine is llama.cpp's own official program. It ${gain}.`,
    `This downloads ${first.title}, ${size(first.bytes)}, from ${source}. It is checked before it is run.`,
    ...(fallbacks ? [`If it does not work on this machine, the next is tried: ${fallbacks}.`] : []),
    "When an update of this pack needs a newer one, that is fetched without asking. You can remove it in the LLM sidebar.",
  ];
}

export function answerRuntimeQuestions(report) {
  // A run asks only a page that has said that it can answer. One on another machine is refused, and so never asked.
  let announced;
  const announce = () => {
    if (!api.clientId || announced === api.clientId) return;
    announced = api.clientId;
    route("page", { client_id: announced }).catch(() => {});
  };
  api.addEventListener("status", announce);
  api.addEventListener("reconnected", () => {
    announced = null;
    announce();
  });
  announce();

  // The run repeats its question while it waits, so that a reloaded page gets it too.
  let asked = null;
  api.addEventListener("resident_llm_runtime", async ({ detail: { id, offer } }) => {
    if (!offer) return asked?.dialog.close("withdrawn");
    if (asked?.id === id) return;
    asked = { id, ...openQuestion(TITLE, terms(offer), Object.keys(ANSWERS)) };
    asked.dialog.querySelector("button:nth-child(2)").focus(); // a stray Enter must settle nothing for good
    const label = await asked.answer;
    if (label !== "withdrawn") route("runtime_consent", { agreed: ANSWERS[label] ?? null }).catch(report);
  });
}

// For the line in a node. The sidebar is opened, since it shows how the install goes.
export async function offerRuntime() {
  const { offer, installed, progress } = await route("runtime");
  if (offer && !installed && !progress) {
    if (!(await confirm(TITLE, terms(offer), "Download"))) return false;
    await route("runtime_install", { backend: "auto" });
  }
  app.extensionManager.sidebarTab.activeSidebarTabId = "resident-llm";
  return true;
}

export function runtimeRows({ installed, own, offer, problems, progress }, act) {
  const alerts = problems.map((problem) => element("small", { className: "rllm-alert" }, problem));
  if (own) return [row("Your own llama-server", own)];
  if (progress)
    return [
      row(
        "Installing",
        progress,
        button(
          "Stop",
          act(() => route("runtime_stop", {})),
        ),
      ),
    ];
  if (installed)
    alerts.unshift(
      row(
        installed,
        "Installed",
        button(
          "Remove",
          act(() => route("runtime_remove", {})),
        ),
      ),
    );
  else if (!offer) alerts.unshift(row("Not available", "llama.cpp publishes no build for this machine."));
  const install = (builds, backend) =>
    button(
      "Install…",
      act(
        async () =>
          (await confirm(TITLE, terms({ ...offer, builds }), "Download")) && route("runtime_install", { backend }),
      ),
    );
  // With nothing installed there is one thing to press. After that, each other build can be had by name.
  const others = (offer?.builds ?? []).filter(({ title }) => title !== installed);
  if (installed)
    return [
      ...alerts,
      ...others.map((build) => row(build.title, `Instead: ${size(build.bytes)}`, install([build], build.backend))),
    ];
  return [
    ...others
      .slice(0, 1)
      .map(({ title, bytes }) => row(title, `Not installed: ${size(bytes)} to download`, install(others, "auto"))),
    ...alerts,
  ];
}
