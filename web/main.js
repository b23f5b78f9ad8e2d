// Registers the pack's page with ComfyUI.
import { app } from "../../scripts/app.js";
import { announceBatches } from "./batches.js";
import { element, route, toast } from "./common.js";
import { answerRuntimeQuestions } from "./fast_engine.js";
import { keyedPlaces } from "./identity.js";
import { tableLoaded } from "./language.js";
import { drawOutsides } from "./outside.js";
import { addAnswer, addToolChooser, addUpload, drawPanels } from "./panels.js";
import { keepPictureInputsInPlace } from "./picture_inputs.js";
import { ANSWERING, CAST, WRITE_PROMPT } from "./places.js";
import { holdRunsForRevisions } from "./revisions.js";
import { adoptOutputs, followRuns } from "./runs.js";
import { renderSidebar } from "./sidebar.js";
import { commands, offerInTextBoxes, settings } from "./text_box_control.js";
import { translateExampleNotes, translateNode } from "./translated_nodes.js";

// Linked now rather than in setup, so that no panel is ever drawn without them.
for (const sheet of ["style.css", "review.css", "sidebar.css", "storyboard.css", "text_box.css"]) {
  document.head.append(element("link", { rel: "stylesheet", href: new URL(sheet, import.meta.url) }));
}

// Tabs, undo, subgraphs, links and promoted widgets all change what a panel shows, and few of them tell.
const REDRAW_MS = 250;

function draw() {
  if (app.configuringGraph) return;
  const places = keyedPlaces();
  drawPanels(places);
  drawOutsides(places);
}

app.registerExtension({
  name: "ResidentLLM",
  settings,
  commands,

  setup() {
    const tab = { id: "resident-llm", icon: "pi pi-comment", title: "LLM", tooltip: "Resident LLM", type: "custom" };
    app.extensionManager.registerSidebarTab({ ...tab, render: renderSidebar });
    answerRuntimeQuestions((error) => toast(error.message));
    followRuns(draw);
    announceBatches();
    holdRunsForRevisions(draw);
    setInterval(draw, REDRAW_MS);
    offerInTextBoxes();
  },

  // An example's photo or clip has to be in the input folder before its loader looks for it.
  async beforeConfigureGraph(workflow) {
    await tableLoaded;
    translateExampleNotes(workflow);
    const loaders = (workflow.nodes ?? []).filter(({ type }) => ["LoadImage", "LoadVideo"].includes(type));
    const isMissing = ({ type, widgets_values: [name] = [] }) =>
      /^resident-llm-/.test(name) &&
      !JSON.stringify(LiteGraph.registered_node_types[type]?.nodeData?.input ?? "").includes(name);
    if (loaders.filter(({ widgets_values }) => Array.isArray(widgets_values)).some(isMissing))
      await route("samples", {}).then(() => app.refreshComboInNodes());
  },

  nodeCreated(node) {
    if (node.comfyClass?.startsWith("ResidentLLM")) translateNode(node);
    if (ANSWERING.includes(node.comfyClass)) addAnswer(node);
    if ([WRITE_PROMPT, CAST].includes(node.comfyClass)) keepPictureInputsInPlace(node);
    if (node.comfyClass === "ResidentLLMFiles") addUpload(node);
    if (node.comfyClass === "ResidentLLMTools") addToolChooser(node);
  },

  onNodeOutputsUpdated: () => setTimeout(() => adoptOutputs(app.nodeOutputs), REDRAW_MS), // once its tab is the active one
});
