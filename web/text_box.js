// A node's text box, by its workflow, node and widget. Its element will not do: ComfyUI hides, rebuilds and reuses it.
import { app } from "../../scripts/app.js";
import { widgetOf } from "./common.js";
import { activeWorkflow, setValue } from "./graph_changes.js";

const known = new WeakMap(); // by workflow, then by the box's name

// Undefined for a textarea that is not a widget's.
export function textBoxOf(textarea) {
  const workflow = activeWorkflow();
  const { node, widget } = ownerOf(textarea) ?? {};
  if (!workflow || !widget) return undefined;
  if (!known.has(workflow)) known.set(workflow, new Map());
  const boxes = known.get(workflow);
  const name = JSON.stringify([subgraphIdOf(node), node.id, node.type, widget.name]);
  if (!boxes.has(name)) boxes.set(name, new TextBox(workflow, node, widget));
  return boxes.get(name);
}

const subgraphIdOf = ({ graph }) => (graph.isRootGraph ? null : graph.id);
const labelOf = (textarea) => textarea.labels[0]?.textContent.trim();

function ownerOf(textarea) {
  const { graph } = app.canvas;
  const vueNode = textarea.closest("[data-node-id]");
  for (const node of graph.nodes) {
    const widget = node.widgets?.find(({ element, value }) => element?.contains(textarea) && value === textarea.value);
    if (widget) return { node, widget };
  }
  const node = vueNode && graph.getNodeById(vueNode.dataset.nodeId);
  return node && { node, widget: vueWidgetOf(textarea, node, vueNode) };
}

// Frontend 1.47 does not name a row's widget, so there it is known by its label and its text.
function vueWidgetOf(textarea, node, vueNode) {
  const name = textarea.closest("[data-widget-name]")?.dataset.widgetName;
  if (name) return widgetOf(node, name);
  const label = labelOf(textarea);
  const hasLabel = (widget) => !label || (widget.label || widget.name) === label;
  const widgets = node.widgets.filter((widget) => hasLabel(widget) && widget.value === textarea.value);
  const twins = [...vueNode.querySelectorAll("textarea")].filter(
    (other) => labelOf(other) === label && other.value === textarea.value,
  );
  return widgets[twins.indexOf(textarea)];
}

class TextBox {
  isBusy = false;
  #done = []; // each with the text `before` and `after`
  #undone = [];

  constructor(workflow, node, widget) {
    this.workflow = workflow;
    this.subgraphId = subgraphIdOf(node);
    this.nodeId = node.id;
    this.nodeType = node.type;
    this.name = widget.name;
  }

  // Undefined while its workflow is not the open one, and once its node is gone.
  get source() {
    if (this.workflow !== activeWorkflow()) return undefined;
    const graph = this.subgraphId ? app.rootGraph.subgraphs.get(this.subgraphId) : app.rootGraph;
    const node = graph?.getNodeById(this.nodeId);
    const widget = node?.type === this.nodeType && widgetOf(node, this.name);
    return widget ? { node, widget } : undefined;
  }

  get text() {
    return this.source?.widget.value;
  }

  // Where it is on the screen, if it is.
  get bounds() {
    const { node, widget } = this.source ?? {};
    if (node?.graph !== app.canvas.graph) return undefined;
    const inVueNode = [...document.querySelectorAll(`[data-node-id="${CSS.escape(this.nodeId)}"] textarea`)];
    const shown = inVueNode.find((textarea) => textBoxOf(textarea) === this) ?? widget.element;
    const bounds = shown?.getBoundingClientRect();
    return bounds?.width ? bounds : undefined;
  }

  get canUndo() {
    return this.#done.length > 0 && this.#done.at(-1).after === this.text;
  }

  get canRedo() {
    return this.#wasUndoneByComfy || (this.#undone.length > 0 && this.#undone.at(-1).before === this.text);
  }

  // With Vue nodes, Ctrl+Z on the canvas leaves the cursor in the box, where ComfyUI does not see Ctrl+Y.
  get #wasUndoneByComfy() {
    return this.#done.length > 0 && this.#done.at(-1).before === this.text && !this.canUndo;
  }

  // Through the widget, so that the cursor stays where it is and no other box can get the text.
  replace(text) {
    this.#done.push({ before: this.text, after: text });
    this.#undone = [];
    setValue(this.source, text);
  }

  undo() {
    if (!this.canUndo) return;
    this.#undone.push(this.#done.pop());
    setValue(this.source, this.#undone.at(-1).before);
  }

  redo() {
    if (!this.canRedo) return;
    if (!this.#wasUndoneByComfy) this.#done.push(this.#undone.pop());
    setValue(this.source, this.#done.at(-1).after);
  }
}
