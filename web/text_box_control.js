// A small button in the corner of whichever text box has the cursor, with its menu, commands and settings.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, element, reporting, route, shortName, widgetOf } from "./common.js";
import { insertionFor } from "./insertion.js";
import { t, translated } from "./language.js";
import { chooseModel } from "./model_picker.js";
import { textBoxOf } from "./text_box.js";
import { write } from "./text_box_writer.js";

const [SHOWN, MODEL, PRESET] = ["Button", "Model", "Preset"].map((name) => `ResidentLLM.TextBoxes.${name}`);
const BOXES = "textarea.comfy-multiline-input, [data-node-id] textarea";
const IMAGE_SIDE = 1024;
const setting = (id) => app.extensionManager.setting.get(id);
const category = (name) => ["Resident LLM", "Text boxes", name];
let textarea = null; // that had the cursor last
let box = null; // which that was showing then
let imageNode = null; // that was selected last

export const settings = [
  {
    id: SHOWN,
    category: category("Button"),
    name: "Show the writing button in text boxes",
    type: "boolean",
    defaultValue: true,
  },
  { id: MODEL, category: category("Model"), name: "Model", type: "text", defaultValue: "qwen3.5-4b" },
  { id: PRESET, category: category("Preset"), name: "Preset for Expand", type: "text", defaultValue: "prompt-flux" },
];

const ACTIONS = {
  Expand: (target) => ask(target, { preset: setting(PRESET), text: target.text }),
  Translate: (target) => ask(target, { preset: "translate", text: target.text }),
  "Describe the selected image": async (target) =>
    ask(target, { preset: "caption-detailed", text: "", image: await selectedImage() }),
  Undo: async (target) => target.undo(),
};

export const commands = Object.entries(ACTIONS).map(([label, action]) => ({
  id: `ResidentLLM.TextBox.${label.split(" ")[0]}`,
  label: `LLM text box: ${label}`,
  function: reporting(async () => {
    if (!box?.source) throw new Error(t`Click in a node's text box first.`);
    await action(box);
  }),
}));

async function ask(target, request) {
  if (!request.image && !request.text.trim()) throw new Error(t`Write an idea in the box first.`);
  await write(target, { ...request, model: setting(MODEL) });
}

function imageUrl(node) {
  const [saved] = app.nodeOutputs[node.id]?.images ?? [];
  const name = node.comfyClass === "LoadImage" && widgetOf(node, "image")?.value;
  const query = name
    ? { filename: name.split("/").pop(), subfolder: name.split("/").slice(0, -1).join("/"), type: "input" }
    : saved;
  return node.imgs?.[node.imageIndex ?? 0]?.src ?? (query && api.apiURL(`/view?${new URLSearchParams(query)}`));
}

// Clicking in the box may have selected its own node, so the image is the one that was selected before.
async function selectedImage() {
  const withImages = app.canvas.graph.nodes.filter(imageUrl);
  const node = withImages.length === 1 ? withImages[0] : withImages.find((other) => other === imageNode);
  if (!node) throw new Error(t`Select a node that shows an image, and then click in the text box.`);
  const picture = await createImageBitmap(await (await fetch(imageUrl(node))).blob());
  const scale = Math.min(IMAGE_SIDE / Math.max(picture.width, picture.height), 1);
  const canvas = element("canvas", {
    width: Math.ceil(picture.width * scale),
    height: Math.ceil(picture.height * scale),
  });
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png").split(",")[1];
}

async function openMenu(menu) {
  const [{ presets }, insertion] = await Promise.all([route("presets"), insertionFor(box)]);
  const offered = presets.filter((name) => !/^(caption-|ocr$|video-description$|transcribe$|translate$)/.test(name));
  const choice = element(
    "select",
    { ariaLabel: t`Preset`, onchange: () => app.extensionManager.setting.set(PRESET, choice.value) },
    ...offered.map((name) => element("option", {}, name)),
  );
  choice.value = setting(PRESET);
  const item = (label, action) =>
    button(
      label,
      reporting(async () => {
        menu.replaceChildren();
        await action(box);
      }),
    );
  const chooseAnother = () => chooseModel(setting(MODEL), (name) => app.extensionManager.setting.set(MODEL, name));
  const items = [
    item(t`Translate`, ACTIONS.Translate),
    item(t`Describe the selected image`, ACTIONS["Describe the selected image"]),
    box.canUndo && item(t`Undo`, ACTIONS.Undo),
    item(t`Model: ${shortName(setting(MODEL))}…`, chooseAnother),
  ];
  const writers = insertion
    ? [
        item(t`Write this with LLM Write Prompt`, () => insertion.carryOut()),
        ...insertion.plan.offers.map((offer) =>
          item(t`… and ${translated(offer.label)}`, () => insertion.carryOut(offer)),
        ),
        element("hr"),
      ]
    : [];
  const expand = element("div", { className: "rllm-row" }, item(t`Expand`, ACTIONS.Expand), choice);
  menu.replaceChildren(...writers, expand, ...items.filter(Boolean));
}

function isWritable(target) {
  return target.matches?.(BOXES) && !target.readOnly && !target.closest(".rllm") && Boolean(textBoxOf(target));
}

// The browser's own history of a box holds only what was typed.
function undoOrRedo(event) {
  const key = event.key?.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || event.altKey || !["z", "y"].includes(key)) return;
  if (!isWritable(event.target)) return;
  const target = textBoxOf(event.target);
  const isRedo = key === "y" || event.shiftKey;
  if (!(isRedo ? target.canRedo : target.canUndo)) return;
  event.preventDefault();
  if (isRedo) target.redo();
  else target.undo();
}

// While a model writes, its text covers the box, and a key would change the user's own text unseen.
function refuseUnseenEdits(event) {
  if (isWritable(event.target) && textBoxOf(event.target).isBusy) event.preventDefault();
}

export function offerInTextBoxes() {
  const menu = element("div", { className: "rllm-menu" });
  const opener = button(
    "✦",
    reporting(async () => (menu.firstChild ? menu.replaceChildren() : openMenu(menu))),
    t`Write with a model`,
  );
  const control = element("div", { className: "rllm rllm-control", hidden: true }, opener, menu);
  control.onmousedown = (event) => {
    event.stopPropagation(); // ComfyUI takes the cursor out of a box at any press outside it
    if (!event.target.matches("select, option")) event.preventDefault();
  };
  control.onkeydown = (event) => {
    event.stopPropagation();
    if (event.key === "Escape") textarea.focus();
  };
  document.body.append(control);

  const follow = () => {
    const hasCursor = document.activeElement === textarea || control.contains(document.activeElement);
    const { right, bottom, width } = textarea.getBoundingClientRect();
    control.hidden = !hasCursor || !width || box.isBusy || !setting(SHOWN);
    control.classList.toggle("rllm-upwards", bottom > innerHeight - 300);
    Object.assign(control.style, { left: `${right}px`, top: `${bottom}px` });
    if (control.hidden) menu.replaceChildren();
    following = hasCursor;
    if (following) requestAnimationFrame(follow);
  };
  let following = false;
  document.addEventListener("focusin", ({ target }) => {
    if (!isWritable(target)) return;
    textarea = target;
    box = textBoxOf(target);
    menu.replaceChildren();
    if (!following) follow();
  });
  document.addEventListener("keydown", undoOrRedo, true);
  document.addEventListener("beforeinput", refuseUnseenEdits, true);
  const noteSelection = () => (imageNode = Object.values(app.canvas.selected_nodes).find(imageUrl) ?? imageNode);
  document.addEventListener("pointerdown", noteSelection, true); // before the click changes it
  document.addEventListener("pointerup", () => setTimeout(noteSelection), true);
}
