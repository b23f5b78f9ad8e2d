// One panel in each of our nodes, after its own widgets, so that saved values keep their places.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { AnswerView } from "./answer_view.js";
import { button, element, executionId, reporting, setWidget, widgetOf } from "./common.js";
import { KeptAnswer } from "./kept_answer.js";
import { leavingSign, showWhereTo } from "./leaving.js";
import { pickModel, pinModel } from "./model_picker.js";
import { openReview } from "./review.js";
import { boardOf } from "./runs.js";

const WITH_PICTURES = ["ResidentLLMJudge", "ResidentLLMLocate"];
export const ANSWERING = ["ResidentLLMGenerate", "ResidentLLMCaptionFolder", "ResidentLLMChoose", ...WITH_PICTURES];
const drawers = new WeakMap();

export function drawPanels() {
  for (const node of new Set([...(app.graph?.nodes ?? []), ...(app.canvas?.graph?.nodes ?? [])])) drawers.get(node)?.();
}

function addPanel(node, heights, ...content) {
  const panel = element("div", { className: "rllm rllm-panel" }, ...content);
  panel.style.minHeight = `${heights.getMinHeight() - 20}px`;
  node.addDOMWidget("resident_llm", "resident_llm", panel, { serialize: false, ...heights }).serialize = false;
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
  const kept = widgetOf(node, "kept_answer") && new KeptAnswer(node, () => view.text.textContent, drawPanels);
  const [view, sign] = [new AnswerView(kept?.keep), leavingSign()];
  const tools = [button("Choose model…", reporting(() => pickModel(node))), button("Pin", reporting(() => pinModel(node)), "Write the exact commit into the workflow")];
  if (node.comfyClass === "ResidentLLMCaptionFolder") tools.push(button("Review…", reporting(() => openReview(node, view.answer.place)), "See, correct, redo and undo the captions"));
  addPanel(node, { getMinHeight: () => (WITH_PICTURES.includes(node.comfyClass) ? 320 : 200) }, element("div", { className: "rllm-row" }, ...tools, sign), view.root, kept?.root);
  const draw = () => {
    view.show(boardOf().get(executionId(node)));
    kept?.show(view.answer);
    view.root.hidden = Boolean(kept?.isKept);
    showWhereTo(sign, [node]);
  };
  drawers.set(node, draw);
  if (kept) kept.root.hidden = kept.keep.hidden = true;
  node.setSize([Math.max(node.size[0], 400), node.computeSize()[1] + 20]);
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
      if (!response.ok) throw new Error(`${file.name} could not be uploaded (${response.status}). Copy it into ComfyUI's input folder.`);
      const lines = [...widgetOf(node, "paths").value.split("\n"), (await response.json()).name];
      setWidget(node, "paths", [...new Set(lines.filter((line) => line.trim()))].join("\n"));
    }
  });
  addPanel(node, { getMinHeight: () => 46, getMaxHeight: () => 46 }, button("Upload documents…", () => chooser.click()), chooser);
}
