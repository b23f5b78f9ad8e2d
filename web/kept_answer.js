// Answers that are edited and kept. They live in the hidden widget `kept_answer`, and so in the workflow and its PNGs.
import { button, confirm, element, widgetOf } from "./common.js";
import { setValue } from "./graph_changes.js";
import { Pager } from "./pager.js";
import { placeOf, sourceOf } from "./places.js";

const SEVERAL = "resident_llm_kept_answers"; // comfyui/saved/kept.py reads it
export const VERSIONS = "resident_llm_versions"; // a property of the node; see versions.js

function decoded(value) {
  const text = String(value ?? "");
  try {
    const answers = JSON.parse(text)[SEVERAL];
    if (Array.isArray(answers) && answers.every((answer) => typeof answer === "string")) return answers;
  } catch {
    // one answer, stored as it is
  }
  return text.trim() ? [text] : [];
}

function encoded(answers) {
  return answers.length > 1 ? JSON.stringify({ [SEVERAL]: answers }) : (answers[0] ?? "");
}

// Those that a run would get.
export const keptAnswers = (place) => decoded(sourceOf(place, "kept_answer").widget?.value);

export class KeptAnswer {
  shown = 0;
  offered = []; // what "Edit and keep" would keep
  offeredAt = 0;

  constructor(node, changed) {
    this.node = node;
    this.changed = changed;
    this.keep = button("Edit and keep", () => this.begin(), "From then on this text flows on, and no model runs");
    this.box = element("textarea", { className: "rllm-scroller", ariaLabel: "Kept answer", spellcheck: false });
    this.box.dataset.captureWheel = "true";
    this.box.oninput = () => this.type();
    this.box.onchange = () => this.write(this.answers);
    this.box.onblur = changed;
    this.pager = new Pager((step) => this.turn(step));
    const sign = element("span", { className: "rllm-kept-sign" }, "Kept: no model runs");
    const release = button("Let the model write", () => this.release());
    const tools = element("div", { className: "rllm-row" }, sign, this.pager.root, release);
    this.root = element("div", { className: "rllm-view rllm-kept", hidden: true }, this.box, tools);
    this.keep.hidden = true;
  }

  // In a subgraph, this may be the promoted widget on its outside.
  get source() {
    return sourceOf(placeOf(this.node), "kept_answer");
  }

  get answers() {
    return decoded(this.source.widget?.value);
  }

  type() {
    const answers = this.answers;
    answers[this.shown] = this.box.value;
    this.source.widget.value = encoded(answers);
  }

  write(answers, alongside) {
    // The node's own widget follows, since it counts again when it is no longer promoted.
    const source = this.source;
    const own = widgetOf(this.node, "kept_answer");
    if (source.widget !== own) own.value = encoded(answers);
    setValue(source, encoded(answers), alongside);
    this.changed();
  }

  turn(step) {
    this.shown = (this.shown + step + this.answers.length) % this.answers.length;
    this.changed();
  }

  begin() {
    this.keepOffered();
    this.box.focus();
  }

  keepOffered() {
    this.changed(); // the page may have been turned since the last drawing
    this.shown = this.offeredAt;
    this.original = encoded(this.offered);
    this.write(this.offered);
  }

  async release() {
    const hasVersions = VERSIONS in this.node.properties;
    const isEdited = hasVersions || (this.answers.length > 0 && encoded(this.answers) !== this.original);
    const what = hasVersions ? "kept text, with all its versions," : "kept text";
    const notice = `The ${what} is removed from the workflow. Undo brings it back.`;
    if (isEdited && !(await confirm("Let the model write again?", [notice], "Remove it"))) return;
    this.write([], () => delete this.node.properties[VERSIONS]);
  }

  show(place, answer) {
    const { widget } = sourceOf(place, "kept_answer");
    const answers = decoded(widget?.value);
    // While its box is emptied to be typed afresh, it stays open.
    this.root.hidden = answers.length === 0 && document.activeElement !== this.box;
    this.shown = Math.max(0, Math.min(this.shown, answers.length - 1));
    this.pager.show(this.shown, answers.length);
    const text = answers[this.shown] ?? widget?.value ?? "";
    if (this.box.value !== text) this.box.value = text;
    this.offer(answer);
    this.keep.hidden = !widget || !this.offered.some((offered) => offered.trim());
  }

  // The variation that is shown, of every item. With no answer, text that a promoted widget has put out of use.
  offer({ items, shown, finished, variations }) {
    const unused = decoded(widgetOf(this.node, "kept_answer").value);
    const chosen = finished ? items.filter((_, index) => index % variations === shown % variations) : [];
    this.offered = unused.length && !chosen.length ? unused : chosen.map(({ response }) => response);
    this.offeredAt = Math.floor(shown / variations);
  }
}
