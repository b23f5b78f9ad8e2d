// The managed llama.cpp: the question that a run asks once, and its rows in the sidebar.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, openQuestion, route, row, size } from "./common.js";
import { t, translated } from "./language.js";

const title = () => t`Download the fast engine?`;

export function gainOf({ backend }) {
  if (backend === "cpu") return t`It runs models faster, and loads newer ones.`;
  return t`It runs models on your graphics card, in much smaller downloads.`;
}

function terms({ builds: [first, ...later], source }) {
  const fallbacks = later.map(({ title, bytes }) => `${translated(title)} (${size(bytes)})`).join(t`, then `);
  return [
    t`The fast engine is llama.cpp's own official program. ${gainOf(first)}`,
    t`This downloads ${translated(first.title)}, ${size(first.bytes)}, from ${source}. It is checked before it is run.`,
    ...(fallbacks ? [t`If it does not work on this machine, the next is tried: ${fallbacks}.`] : []),
    t`When an update of this pack needs a newer one, that is fetched without asking. You can remove it in the LLM sidebar.`,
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
    const answers = new Map([
      [t`Don't ask again`, false],
      [t`Not now`, null],
      [t`Download and run`, true],
    ]);
    asked = { id, ...openQuestion(title(), terms(offer), [...answers.keys()]) };
    asked.dialog.querySelector("button:nth-child(2)").focus(); // a stray Enter must settle nothing for good
    const label = await asked.answer;
    if (label !== "withdrawn") route("runtime_consent", { agreed: answers.get(label) ?? null }).catch(report);
  });
}

// False if the user declines.
export async function installRuntime(offer, backend) {
  if (!(await confirm(title(), terms(offer), t`Download`))) return false;
  await route("runtime_install", { backend });
  return true;
}

// For the line in a node. The sidebar is opened, since it shows how the install goes.
export async function offerRuntime() {
  const { offer, installed, progress } = await route("runtime");
  if (offer && !installed && !progress && !(await installRuntime(offer, "auto"))) return false;
  app.extensionManager.sidebarTab.activeSidebarTabId = "resident-llm";
  return true;
}

export function runtimeRows({ installed, own, offer, problems, progress }, act) {
  const tool = (label, name) =>
    button(
      label,
      act(() => route(name, {})),
    );
  if (own) return [row(t`Your own llama-server`, own)];
  if (progress) return [row(t`Installing`, translated(progress), tool(t`Stop`, "runtime_stop"))];
  const alerts = problems.map((problem) => element("small", { className: "rllm-alert" }, translated(problem)));
  const install = (builds, backend) =>
    button(
      t`Install…`,
      act(() => installRuntime({ ...offer, builds }, backend)),
    );
  if (installed) {
    const others = (offer?.builds ?? []).filter((build) => build.title !== installed);
    const otherRow = (build) =>
      row(translated(build.title), t`Instead: ${size(build.bytes)}`, install([build], build.backend));
    return [
      row(translated(installed), t`Installed`, tool(t`Remove`, "runtime_remove")),
      ...alerts,
      ...others.map(otherRow),
    ];
  }
  if (!offer) return [row(t`Not available`, t`llama.cpp publishes no build for this machine.`), ...alerts];
  const [best] = offer.builds;
  return [
    row(translated(best.title), t`Not installed: ${size(best.bytes)} to download`, install(offer.builds, "auto")),
    ...alerts,
  ];
}
