// One panel in each of our nodes, after its own widgets, so that saved values keep their places.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { AnswerView, keepKeysFromTheCanvas, setText } from "./answer_view.js";
import { boardOf, tell } from "./boards.js";
import { saveCast } from "./cast.js";
import { button, element, isLinked, reporting, setWidget, shortName, widgetOf } from "./common.js";
import { Folding } from "./folding.js";
import { giveIdentity, keyedPlaces } from "./identity.js";
import { KeptAnswer } from "./kept_answer.js";
import { t } from "./language.js";
import { leavingSign, showWhereTo } from "./leaving.js";
import { Mending } from "./mending.js";
import { pickModel, pinModel } from "./model_picker.js";
import { CAST, JUDGE, sourceOf, TRANSCRIBE, WITH_PICTURES, WRITE_PROMPT, WRITE_STORY } from "./places.js";
import { openReview } from "./review.js";
import { openSortingReview } from "./review_sorting.js";
import { followTheRecord } from "./stored_rounds.js";
import { Storyboard } from "./storyboard.js";
import { chooseTools } from "./tools.js";
import { Versions } from "./versions.js";

const REVIEWS = {
  ResidentLLMCaptionFolder: [openReview, () => t`See, correct, redo and undo the captions`],
  ResidentLLMSortFolder: [
    openSortingReview,
    () => t`See and overrule the verdicts, move the dropped, or bring them back`,
  ],
};
const ONE_BUTTON = { getMinHeight: () => 46, getMaxHeight: () => 46 };
const HEIGHTS = { [WRITE_PROMPT]: 230, [WRITE_STORY]: 320, [CAST]: 150 };
const drawers = new WeakMap();

export function drawPanels(places = keyedPlaces()) {
  for (const place of places) followTheRecord(place, places);
  for (const node of new Set(places.map((place) => place.node))) {
    const uses = places.filter((place) => place.node === node);
    drawers.get(node)?.(uses);
  }
}

function addPanel(node, heights, ...content) {
  const panel = element("div", { className: "rllm rllm-panel" }, ...content);
  panel.style.minHeight = `${heights.getMinHeight() - 20}px`;
  keepKeysFromTheCanvas(panel);
  const options = { serialize: false, hideInPanel: true, ...heights };
  const widget = node.addDOMWidget("resident_llm", "resident_llm", panel, options);
  widget.serialize = false;
  // A side panel that lists the widget gives it its own width, which would then hold on the canvas too.
  Object.defineProperty(widget, "width", { get: () => undefined, set: () => {}, configurable: true });
  // Undo or another tab rebuilds the node, but in Vue mode the page goes on showing the old one's panel.
  const takeOver = () => {
    if (panel.isConnected || node.graph !== app.canvas.graph) return;
    document.querySelector(`[data-node-id="${CSS.escape(node.id)}"] .rllm-panel`)?.replaceWith(panel);
  };
  const onConfigure = node.onConfigure;
  node.onConfigure = function (...parameters) {
    setTimeout(takeOver);
    return onConfigure?.apply(this, parameters);
  };
}

export function addAnswer(node) {
  giveIdentity(node);
  const kept = widgetOf(node, "kept_answer") && new KeptAnswer(node, () => drawPanels());
  const view = new AnswerView(kept?.keep);
  const versions = kept && new Versions(node, kept, () => drawPanels());
  const storyboard = node.comfyClass === WRITE_STORY ? new Storyboard(node, kept) : null;
  const sign = leavingSign();
  const folding = new Folding(node);
  const choose = reporting(() => pickModel(node));
  const pin = reporting(() => pinModel(node));
  const tools = [];
  if (widgetOf(node, "model")) tools.push(button(t`Choose model…`, choose));
  // The catalogue's speech models are pinned already.
  if (tools.length && node.comfyClass !== TRANSCRIBE)
    tools.push(button(t`Pin`, pin, t`Write the exact commit into the workflow`));
  const modelName = element("span", { className: "rllm-model" });
  if (node.comfyClass in REVIEWS) {
    const [open, about] = REVIEWS[node.comfyClass];
    const showReport = (report) => {
      const { key } = keyedPlaces().find((place) => place.node === node);
      tell(boardOf(), key, "standing", { report });
    };
    const review = reporting(() => open(node, view.answer.place, showReport));
    tools.push(button(t`Review…`, review, about()));
    view.showsReports = true;
  }
  if (node.comfyClass === TRANSCRIBE) {
    const save = reporting(async () => saveSubtitles(view.answer));
    tools.push(button(t`Save subtitles`, save, t`Downloads an .srt file`));
  }
  if (node.comfyClass === CAST) {
    const save = reporting(async () => saveCast(node, view.answer));
    tools.push(button(t`Save…`, save, t`Keep it as a file, to choose in any workflow`));
  }
  const mending = node.comfyClass === JUDGE ? new Mending() : null;
  const toolbar = element(
    "div",
    { className: "rllm-row rllm-toolbar" },
    ...tools,
    mending?.button,
    folding.button,
    modelName,
    sign,
  );
  const height = WITH_PICTURES.includes(node.comfyClass) ? 320 : (HEIGHTS[node.comfyClass] ?? 190);
  addPanel(node, { getMinHeight: () => height }, toolbar, storyboard?.root, view.root, kept?.root, versions?.root);
  drawers.set(node, (uses) => {
    view.show(boardOf().get(uses[0].key));
    kept?.show(uses[0], view.answer);
    versions?.takeIn(view.answer);
    versions?.show(uses[0], view.answer);
    storyboard?.show(uses[0], view.answer);
    view.root.hidden = Boolean(kept) && !kept.root.hidden;
    showWhereTo(sign, uses);
    mending?.show(uses[0], view.answer);
    folding.show();
    showModel(modelName, uses[0]);
  });
  node.setSize([Math.max(node.size[0], storyboard ? 820 : 420), node.computeSize()[1] + 20]);
}

// The model's own widget says it, unless that is folded away or a text encoder takes its place.
function showModel(label, place) {
  const { node } = place;
  const isFolded = widgetOf(node, "model")?.options.advanced && !node.showAdvanced;
  const chosen = isFolded ? shortName(String(sourceOf(place, "model").widget?.value ?? "")) : "";
  label.title = isLinked(node, "clip") ? t`The text encoder writes` : chosen;
  setText(label, label.title);
  label.hidden = !label.title;
}

// Core's Save Text cannot give a file that extension.
function saveSubtitles({ items, shown }) {
  const srt = items[shown]?.srt;
  if (!srt) throw new Error(t`There are no subtitles yet. Run the node on something in which somebody speaks.`);
  const href = URL.createObjectURL(new Blob([srt]));
  element("a", { href, download: items.length > 1 ? `subtitles-${shown + 1}.srt` : "subtitles.srt" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function addToolChooser(node) {
  const choose = reporting(() => chooseTools(node));
  addPanel(node, ONE_BUTTON, button(t`Choose tools…`, choose));
}

export function addUpload(node) {
  const chooser = element("input", { type: "file", multiple: true, hidden: true });
  chooser.onchange = reporting(async () => {
    const files = [...chooser.files];
    chooser.value = "";
    for (const file of files) {
      const body = new FormData();
      body.append("image", file); // ComfyUI's upload route takes any file under this name
      const response = await api.fetchApi("/upload/image", { method: "POST", body });
      if (!response.ok)
        throw new Error(
          t`${file.name} could not be uploaded (${response.status}). Copy it into ComfyUI's input folder.`,
        );
      const lines = [...widgetOf(node, "paths").value.split("\n"), (await response.json()).name];
      setWidget(node, "paths", [...new Set(lines.filter((line) => line.trim()))].join("\n"));
    }
  });
  addPanel(
    node,
    ONE_BUTTON,
    button(t`Upload documents…`, () => chooser.click()),
    chooser,
  );
}
