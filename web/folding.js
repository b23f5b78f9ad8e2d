// Folds a node's advanced widgets away, so that it fits a laptop's screen. ComfyUI does that only for Vue nodes.

import { app } from "../../scripts/app.js";
import { button, isLinked } from "./common.js";
import { t } from "./language.js";

export class Folding {
  marked = new Map(); // what each widget was last told, which frontend 1.62 does not give back

  constructor(node) {
    this.node = node;
    this.widgets = node.widgets.filter(({ options }) => options?.advanced);
    const defaults = this.widgets.map(({ value }) => value);
    this.changedCount = () => this.widgets.filter(({ value }, index) => value !== defaults[index]).length;
    this.button = button(t`More`, () => this.toggle(), t`Show or hide the advanced settings`);
    node.getLayoutWidgets = () => this.layoutWidgets();
    // Frontend 1.62 goes by these, and would show the folded text boxes and keep room for them.
    for (const name of ["isWidgetVisible", "isWidgetRowVisible"]) {
      node[name] = (widget) => !this.isFolded(widget) && LGraphNode.prototype[name].call(node, widget);
    }
    node.showAdvanced = false;
    const onConfigure = node.onConfigure;
    node.onConfigure = function (saved, ...more) {
      node.showAdvanced = saved.showAdvanced ?? true; // a node that was saved with nothing folded opens as it was left
      return onConfigure?.call(this, saved, ...more);
    };
    this.show();
  }

  // ComfyUI would leave a gap for each folded widget.
  layoutWidgets() {
    const isFolded = (widget) => this.isFolded(widget) && !LiteGraph.vueNodesMode;
    const all = LGraphNode.prototype.getLayoutWidgets.call(this.node);
    for (const widget of all.filter(isFolded)) widget.y = 0; // or its socket would lie over another's
    return all.filter((widget) => !isFolded(widget));
  }

  isFolded(widget) {
    return widget.advanced && !this.node.showAdvanced && !isLinked(this.node, widget.name);
  }

  toggle() {
    const { node } = this;
    const spare = node.size[1] - node.computeSize()[1];
    node.showAdvanced = !node.showAdvanced;
    node.setSize([node.size[0], node.computeSize()[1] + Math.max(spare, 0)]);
    app.canvas.setDirty(true, true);
    this.show();
  }

  show() {
    for (const widget of this.widgets) {
      const isAdvanced = !isLinked(this.node, widget.name); // a link needs its socket
      if (this.marked.get(widget) === isAdvanced) continue;
      this.marked.set(widget, isAdvanced);
      for (const one of [widget, ...(widget.linkedWidgets ?? [])]) one.advanced = isAdvanced;
      if (!isAdvanced) this.node.expandToFitContent();
      app.canvas.setDirty(true, true);
    }
    const count = this.changedCount();
    const more = count ? t`More (${count} set)` : t`More`;
    const label = this.node.showAdvanced ? t`Less` : more;
    if (this.button.textContent !== label) this.button.textContent = label;
    this.button.hidden = !this.widgets.length || Boolean(LiteGraph.vueNodesMode);
  }
}
