// Adds one panel to each of our nodes, after its own widgets, so that saved values keep their places.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { AnswerView } from "./answer_view.js";
import { button, element, isLinked, setWidget, widgetOf } from "./common.js";
import { answerRuntimeQuestions } from "./fast_engine.js";
import { askConsent } from "./modal_consent.js";
import { pickModel, pinModel } from "./model_picker.js";
import { openReview } from "./review.js";
import { renderSidebar } from "./sidebar.js";

// Linked now rather than in setup, so that no panel is ever drawn without it.
document.head.append(element("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) }));

const WITH_PICTURES = ["ResidentLLMJudge", "ResidentLLMLocate"];
const ANSWERING = ["ResidentLLMGenerate", "ResidentLLMCaptionFolder", "ResidentLLMChoose", ...WITH_PICTURES];
const views = new WeakMap();

const toast = (detail) => app.extensionManager.toast.add({ severity: "error", summary: "Resident LLM", detail, life: 12000 });
const reporting = (action) => () => action().catch((error) => toast(error.message));

function after(object, method, extra) {
  const original = object[method];
  object[method] = function (...parameters) {
    const result = original?.apply(this, parameters);
    extra(...parameters);
    return result;
  };
}

function addPanel(node, heights, ...content) {
  const panel = element("div", { className: "rllm rllm-panel" }, ...content);
  panel.style.minHeight = `${heights.getMinHeight() - 20}px`;
  node.addDOMWidget("resident_llm", "resident_llm", panel, { serialize: false, ...heights }).serialize = false;
  // Undo rebuilds the node, but in Vue mode the page goes on showing the old one's panel.
  const takeOver = () => {
    if (panel.isConnected || node.graph !== app.canvas.graph) return;
    document.querySelector(`[data-node-id="${CSS.escape(node.id)}"] .rllm-panel`)?.replaceWith(panel);
  };
  after(node, "onConfigure", () => setTimeout(takeOver));
}

function addAnswer(node) {
  const view = new AnswerView();
  const sign = element("span", { className: "rllm-modal-sign" }, "Runs on Modal, billed");
  const toggle = widgetOf(node, "run_on_modal");
  // A toggle that another node drives may be on, whatever it shows.
  const showSign = () => (sign.hidden = !toggle.value && !isLinked(node, toggle.name));
  const tools = [button("Choose model…", reporting(() => pickModel(node))), button("Pin", reporting(() => pinModel(node)), "Write the exact commit into the workflow")];
  if (node.comfyClass === "ResidentLLMCaptionFolder") tools.push(button("Review…", reporting(() => openReview(node, view.place)), "See, correct, redo and undo the captions"));
  addPanel(node, { getMinHeight: () => (WITH_PICTURES.includes(node.comfyClass) ? 320 : 180) }, element("div", { className: "rllm-row" }, ...tools, sign), ...view.parts);
  views.set(node, view);
  after(toggle, "callback", showSign);
  after(node, "onConfigure", showSign);
  after(node, "onConnectionsChange", showSign);
  after(node, "onExecuted", (output) => output?.resident_llm && view.finish(output.resident_llm));
  showSign();
  node.setSize([Math.max(node.size[0], 400), node.computeSize()[1] + 20]);
}

function addUpload(node) {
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

// Inside subgraphs, an id is a path such as "12:3".
function viewOf(id) {
  const node = String(id).split(":").reduce((found, step, depth) => (depth ? found?.subgraph : app.graph)?.getNodeById(step), null);
  return node && views.get(node);
}

app.registerExtension({
  name: "ResidentLLM",

  setup() {
    const tab = { id: "resident-llm", icon: "pi pi-comment", title: "LLM", tooltip: "Resident LLM", type: "custom" };
    app.extensionManager.registerSidebarTab({ ...tab, render: renderSidebar });
    answerRuntimeQuestions((error) => toast(error.message));
    api.addEventListener("resident_llm", ({ detail }) => {
      if (detail.kind === "consent") reporting(async () => (await askConsent("Agree and run")) && app.queuePrompt(0, 1))();
      else viewOf(detail.node)?.[detail.kind](detail);
    });
    // ComfyUI shows an error's words only behind a button, above a traceback.
    api.addEventListener("execution_error", ({ detail: { node_id, node_type, exception_message } }) => {
      if (viewOf(node_id)) viewOf(node_id).fail(exception_message.trim());
      else if (node_type?.startsWith("ResidentLLM")) toast(exception_message.trim());
    });
  },

  nodeCreated(node) {
    if (ANSWERING.includes(node.comfyClass)) addAnswer(node);
    if (node.comfyClass === "ResidentLLMFiles") addUpload(node);
  },

  // After a switch of workflow tab, or a load from the queue's history.
  onNodeOutputsUpdated(outputs) {
    for (const [id, output] of Object.entries(outputs)) {
      if (output?.resident_llm && !viewOf(id)?.running) viewOf(id)?.finish(output.resident_llm);
    }
  },
});
