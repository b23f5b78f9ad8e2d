// An answer that is edited and kept. It lives in the hidden widget `kept_answer`, and so in the workflow and its PNGs.
import { button, confirm, element, setWidget, widgetOf } from "./common.js";

export class KeptAnswer {
  constructor(node, currentText, changed) {
    Object.assign(this, { node, changed, widget: widgetOf(node, "kept_answer") });
    this.keep = button("Edit and keep", () => this.begin(currentText()), "From then on this text is the response, and no model runs");
    this.box = element("textarea", { className: "rllm-scroller", ariaLabel: "Kept answer", spellcheck: false });
    this.box.dataset.captureWheel = "true";
    this.box.oninput = () => (this.widget.value = this.box.value);
    this.box.onchange = () => setWidget(node, "kept_answer", this.box.value);
    this.box.onblur = changed;
    const sign = element("span", { className: "rllm-kept-sign" }, "Kept: no model runs");
    this.root = element("div", { className: "rllm-view rllm-kept" }, this.box, element("div", { className: "rllm-row" }, sign, button("Let the model write", () => this.release())));
  }

  // While its box is emptied to be typed afresh, it stays open.
  get isKept() {
    return Boolean(String(this.widget.value ?? "").trim()) || document.activeElement === this.box;
  }

  begin(text) {
    setWidget(this.node, "kept_answer", (this.original = text));
    this.changed();
    this.box.focus();
  }

  async release() {
    const isEdited = this.widget.value.trim() && this.widget.value !== this.original;
    if (isEdited && !(await confirm("Let the model write again?", ["The kept text is removed from the workflow. Undo brings it back."], "Remove it"))) return;
    setWidget(this.node, "kept_answer", "");
    this.changed();
  }

  show({ items, shown, running }) {
    this.root.hidden = !this.isKept;
    this.keep.hidden = Boolean(running) || !items[shown]?.response;
    if (this.box.value !== this.widget.value) this.box.value = this.widget.value ?? "";
  }
}
