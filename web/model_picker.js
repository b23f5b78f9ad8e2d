// Choosing a model from a searchable list, and pinning it to a commit.

import { button, buttonRow, confirm, element, openDialog, route, shortName, size } from "./common.js";
import { setValue } from "./graph_changes.js";
import { t, translated } from "./language.js";
import { placeOf, sourceOf, TRANSCRIBE } from "./places.js";

function modelSource(node) {
  const source = sourceOf(placeOf(node), "model");
  if (!source.widget) throw new Error(t`This node's model comes from another node. Change it there.`);
  return source;
}

const asListed = ({ name, bytes, sends_to }) => ({
  name,
  bytes,
  kind: "endpoint",
  about: "",
  fits: true,
  runs: sends_to ? t`sends to ${sends_to}` : t`on this machine`,
});

function withItsSight(model) {
  if (model.sees == null || model.speciality) return model;
  const sight = model.sees ? t`Sees pictures` : t`Text only`;
  return { ...model, about: [sight, translated(model.about)].filter(Boolean).join(" · ") };
}

// What fits there, and how large its build is, only that machine can tell.
const onAMachine = (host, { name, about }) => ({
  name: `ssh:${host.name}/${name}`,
  kind: "ssh",
  about: about.replace(" (downloaded)", ""),
  fits: true,
  runs: t`runs on ${host.name}`,
});

export async function pickModel(node) {
  const source = modelSource(node);
  await chooseModel(
    source.widget.value,
    (name) => setValue(source, name),
    node.comfyClass === TRANSCRIBE ? "speech" : "",
  );
}

export async function chooseModel(current, use, wanted = "") {
  if (document.querySelector(".rllm-list")) return; // a double click
  let models = null; // the first time, each engine is started to see what it can do
  let areAllListed = false;
  let isEntered = false; // Enter waits for the lists, or it would take half a name for a whole one
  const list = element("div", { className: "rllm-list" });
  const search = element("input", { placeholder: t`Search, or type any owner/repo or link` });
  search.oninput = () => {
    isEntered = false;
    draw();
  };
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    isEntered = true;
    draw();
  });
  const close = buttonRow(button(t`Cancel`, () => dialog.close()));
  const dialog = openDialog(t`Choose a model`, search, list, close);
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
      .then(
        (reply) => served.push(...reply.models.map(asListed)),
        (error) => silent.push(error.message),
      )
      .then(draw);
  const serving = route("endpoints").then(
    ({ endpoints }) => Promise.all(wanted ? [] : endpoints.map(addServed)),
    () => {},
  );
  draw();
  ({ models } = await route("models").catch((error) => {
    dialog.close();
    throw error;
  }));
  models = models.filter(({ same_as, speciality }) => !same_as && speciality === wanted).map(withItsSight);
  models.sort((a, b) => Number(b.kind === "local") - Number(a.kind === "local")); // the user's own files first
  draw();
  const { hosts } = await route("hosts");
  served.push(...hosts.flatMap((host) => models.map((model) => onAMachine(host, model))));
  await serving;
  areAllListed = true;
  draw();

  function entry(name, detail, note, className = "") {
    const choose = () => {
      use(name);
      dialog.close();
    };
    const ariaCurrent = name === current ? "true" : null;
    const words = element("span", {}, element("b", {}, shortName(name)), element("small", {}, detail));
    return element(
      "button",
      { type: "button", className: "rllm-entry", value: name, ariaCurrent, onclick: choose },
      words,
      element("small", { className }, note),
    );
  }

  function draw() {
    const typed = search.value.trim();
    const words = typed.toLowerCase().split(/\s+/);
    const found = [...(models ?? []), ...served].filter(({ name, about, kind }) =>
      words.every((word) => `${name} ${about} ${kind}`.toLowerCase().includes(word)),
    );
    const isExact = ({ name }) => name.toLowerCase() === typed.toLowerCase();
    found.sort((a, b) => Number(isExact(b)) - Number(isExact(a))); // Enter takes the first
    const entries = found.map(({ name, about, kind, bytes, download, fits, runs }) =>
      entry(
        name,
        translated(about || kind),
        `${sizeInWords(download, bytes)}\n${translated(runs)}`,
        fits ? "" : "rllm-alert",
      ),
    );
    if (typed && !found.some(isExact)) entries.push(entry(typed, t`Use this name as typed`, ""));
    const notes = [...(models ? [] : [t`Checking what this machine can run…`]), ...silent];
    if (models && !areAllListed) notes.push(t`Asking your servers…`);
    const focused = list.querySelector(":focus")?.value;
    list.replaceChildren(...entries, ...notes.map((note) => element("small", {}, note)));
    // A list that arrives late must not take the keys away from the entry that they have reached.
    if (focused) (entries.find(({ value }) => value === focused) ?? search).focus();
    const isSettled = areAllListed || (models && found.length > 0);
    if (isEntered && isSettled && dialog.open) entries[0]?.click();
  }
}

export async function pinModel(node) {
  const source = modelSource(node);
  if (document.querySelector(".rllm-dialog")) return;
  const typed = source.widget.value;
  const onModal = Boolean(sourceOf(placeOf(node), "run_on_modal").widget?.value);
  const options = sourceOf(placeOf(node), "model_options");
  const optionWidgets = options.node.comfyClass === "ResidentLLMModelOptions" ? options.node.widgets : [];
  const chosen = optionWidgets.map(({ name, value }) => [name, sourceOf(options, name).widget?.value ?? value]);
  const { model } = await route("pin", { ...Object.fromEntries(chosen), model: typed, run_on_modal: onModal });
  if (/^(ssh:[\w-]+\/)?local:/.test(model)) throw new Error(t`A local model has no commit to pin.`);
  const notes = [t`The workflow will name exactly ${model}`];
  if (!typed.includes("/"))
    notes.push(
      t`This ties ${typed} to one build, the one for ${onModal ? "Modal" : t`this machine`}. It may not run anywhere else.`,
    );
  if (await confirm(t`Pin this model?`, notes, t`Pin`)) setValue(source, model);
}

function sizeInWords(download, bytes) {
  if (download) return t`about ${size(download)} to download`;
  return bytes ? size(bytes) : "";
}
