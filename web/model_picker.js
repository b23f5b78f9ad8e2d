// Choosing a model from a searchable list, and pinning it to a commit.
import { button, confirm, element, isLinked, openDialog, route, setWidget, shortName, size, widgetOf } from "./common.js";

function requireOwnModel(node) {
  if (isLinked(node, "model")) throw new Error("This node's model comes from another node, or from the outside of its subgraph. Change it there.");
}

const asListed = ({ name, bytes, sends_to }) => ({ name, bytes, kind: "endpoint", about: "", fits: true, runs: sends_to ? `sends to ${sends_to}` : "on this machine" });

export async function pickModel(node) {
  requireOwnModel(node);
  await chooseModel(widgetOf(node, "model").value, (name) => setWidget(node, "model", name));
}

export async function chooseModel(current, use) {
  if (document.querySelector(".rllm-list")) return; // a double click
  let models = null; // the first time, each engine is started to see what it can do
  const list = element("div", { className: "rllm-list" });
  const search = element("input", { placeholder: "Search, or type any owner/repo or link", oninput: draw });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    list.querySelector("button")?.click();
  });
  const close = element("div", { className: "rllm-row rllm-end" }, button("Cancel", () => dialog.close()));
  const dialog = openDialog("Choose a model", search, list, close);
  dialog.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [search, ...list.children];
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  });
  const served = [];
  const silent = []; // why an endpoint lists nothing
  const addServed = ({ name }) =>
    route("endpoint_models", { name })
      .then((reply) => served.push(...reply.models.map(asListed)), (error) => silent.push(error.message))
      .then(draw);
  route("endpoints").then(({ endpoints }) => endpoints.forEach(addServed), () => {});
  draw();
  ({ models } = await route("models").catch((error) => (dialog.close(), Promise.reject(error))));
  models = models.filter(({ same_as }) => !same_as);
  models.sort((a, b) => (b.kind === "local") - (a.kind === "local")); // the user's own files first
  draw();

  function entry(name, detail, note, className = "") {
    const choose = () => {
      use(name);
      dialog.close();
    };
    const ariaCurrent = name === current ? "true" : null;
    const words = element("span", {}, element("b", {}, shortName(name)), element("small", {}, detail));
    return element("button", { type: "button", className: "rllm-entry", ariaCurrent, onclick: choose }, words, element("small", { className }, note));
  }

  function draw() {
    const typed = search.value.trim();
    const words = typed.toLowerCase().split(/\s+/);
    const found = [...(models ?? []), ...served].filter(({ name, about, kind }) => words.every((word) => `${name} ${about} ${kind}`.toLowerCase().includes(word)));
    const isExact = ({ name }) => name.toLowerCase() === typed.toLowerCase();
    found.sort((a, b) => isExact(b) - isExact(a)); // Enter takes the first
    const entries = found.map(({ name, about, kind, bytes, download, fits, runs }) =>
      entry(name, about || kind, `${download ? `about ${size(download)} to download` : bytes ? size(bytes) : ""}\n${runs}`, fits ? "" : "rllm-alert"),
    );
    if (typed && !found.some(isExact)) entries.push(entry(typed, "Use this name as typed", ""));
    const notes = [...(models ? [] : ["Checking what this machine can run…"]), ...silent];
    list.replaceChildren(...entries, ...notes.map((note) => element("small", {}, note)));
  }
}

export async function pinModel(node) {
  requireOwnModel(node);
  if (document.querySelector(".rllm-dialog")) return;
  const options = node.getInputNode(node.findInputSlot("model_options"));
  const typed = widgetOf(node, "model").value;
  const onModal = Boolean(widgetOf(node, "run_on_modal").value);
  const chosen = options?.comfyClass === "ResidentLLMModelOptions" ? options.widgets.map(({ name, value }) => [name, value]) : [];
  const { model } = await route("pin", { ...Object.fromEntries(chosen), model: typed, run_on_modal: onModal });
  if (model.startsWith("local:")) throw new Error("A local model has no commit to pin.");
  const notes = [`The workflow will name exactly ${model}`];
  if (!typed.includes("/")) notes.push(`This ties ${typed} to one build, the one for ${onModal ? "Modal" : "this machine"}. It may not run anywhere else.`);
  if (await confirm("Pin this model?", notes, "Pin")) setWidget(node, "model", model);
}
