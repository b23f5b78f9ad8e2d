// Answers that are edited and kept. Those that flow on are in the hidden widget `kept_answer`, and all others in the
// record of the node's texts.

import { app } from "../../scripts/app.js";
import { setText } from "./answer_view.js";
import { boardOf } from "./boards.js";
import { button, element, reporting, widgetOf } from "./common.js";
import { setValue } from "./graph_changes.js";
import { t } from "./language.js";
import { Pager } from "./pager.js";
import { sourceOf } from "./places.js";
import { chosenIn, Texts, wordsOf } from "./texts.js";
import { labelOf } from "./translated_nodes.js";

const SEVERAL = "resident_llm_kept_answers"; // comfyui/saved/kept.py reads it

// In a batch, null holds the place of an item that failed.
function decoded(value) {
  const text = String(value ?? "");
  try {
    const answers = JSON.parse(text)[SEVERAL];
    if (Array.isArray(answers) && answers.every((answer) => answer === null || typeof answer === "string"))
      return answers;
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
  shown = 0; // the item of a batch
  place = null; // where the node is, and what it shows, as last drawn
  answer = null;

  constructor(node, changed) {
    this.node = node;
    this.changed = changed;
    this.keep = button(t`Edit and keep`, () => this.begin(), t`From then on this text flows on, and no model runs`);
    this.box = element("textarea", { className: "rllm-scroller", ariaLabel: t`Kept answer`, spellcheck: false });
    this.box.dataset.captureWheel = "true";
    this.box.onfocus = () => this.remember();
    this.box.oninput = () => this.type();
    this.box.onchange = () => this.write(this.answers);
    this.box.onblur = changed;
    this.items = new Pager((step) => this.turnItem(step));
    this.takes = new Pager(
      (step) => this.turnTake(step),
      [t`Previous take`, t`Next take`],
      (position) => t`Take ${position}`,
    );
    const sign = element("span", { className: "rllm-kept-sign" }, t`Kept: no model runs`);
    this.release = button(t`Let the model write`, () => this.stopKeeping(), t`Your texts stay, under Edit and keep`);
    this.changes = element("span", { className: "rllm-changes rllm-alert" });
    const write = reporting(() => this.writeAnew());
    this.notice = element("div", { className: "rllm-row" }, this.changes, button(t`Write for it`, write));
    const tools = element("div", { className: "rllm-row" }, sign, this.items.root, this.takes.root, this.release);
    this.root = element("div", { className: "rllm-view rllm-kept", hidden: true }, this.notice, this.box, tools);
    this.keep.hidden = true;
  }

  // In a subgraph, this may be the promoted widget on its outside.
  get source() {
    return sourceOf(this.place, "kept_answer");
  }

  get answers() {
    return decoded(this.source.widget?.value);
  }

  type() {
    const answers = this.answers;
    answers[this.shown] = this.box.value;
    this.source.widget.value = encoded(answers);
  }

  // `change` edits the record, in the same step for Undo.
  write(answers, change = (_texts) => {}) {
    const source = this.source;
    setValue(source, encoded(answers), () => {
      Texts.edit(this.node, change, { isAStep: true });
      widgetOf(this.node, "kept_answer").value = encoded(answers); // it counts again when it is no longer promoted
    });
    this.changed();
  }

  // So that text which was typed is not lost when another takes its place.
  remember() {
    const answers = this.answers;
    if (answers.length) Texts.edit(this.node, (texts) => texts.remember(answers));
  }

  // `pick` gets the record, and gives the take whose chosen version is to flow on.
  keepTake(pick) {
    this.remember();
    const trial = new Texts(this.node);
    trial.rounds = JSON.parse(JSON.stringify(trial.rounds)); // frontend 1.62 gives proxies, which structuredClone refuses
    this.write(wordsOf(chosenIn(pick(trial))), (texts) => texts.keep(pick(texts)));
  }

  turnItem(step) {
    this.shown = (this.shown + step + this.answers.length) % this.answers.length;
    this.changed();
  }

  turnTake(step) {
    this.keepTake(({ takes, keptTake }) => takes.at((takes.indexOf(keptTake) + step) % takes.length));
  }

  begin() {
    this.keepShown();
    this.box.focus();
  }

  // The variation that is shown, of every item. With no answer, the text that was kept last.
  keepShown() {
    this.changed(); // the page may have been turned since the last drawing
    const { round, shown } = this.answer;
    const unused = decoded(widgetOf(this.node, "kept_answer").value); // a promoted widget has put it out of use
    if (!round && unused.length) return this.write(unused);
    if (!round) return this.keepTake((texts) => texts.keptTake ?? texts.takes.at(-1));
    const at = shown % round.takes.length;
    const words = wordsOf(chosenIn(round.takes[at]));
    this.shown = Math.floor(shown / round.takes.length);
    this.write(words, (texts) => {
      texts.keep(texts.addRound(round).takes[at]);
      texts.remember(words);
    });
  }

  stopKeeping() {
    this.remember();
    boardOf().delete(this.place.key);
    this.write([]);
  }

  async writeAnew() {
    const { id } = this.place;
    this.stopKeeping();
    await app.queuePrompt(0, 1, [id]);
  }

  show(place, answer) {
    Object.assign(this, { place, answer });
    const { widget } = this.source;
    const answers = this.answers;
    const texts = new Texts(this.node);
    // While its box is emptied to be typed afresh, it stays open.
    this.root.hidden = answers.length === 0 && document.activeElement !== this.box;
    this.shown = Math.max(0, Math.min(this.shown, answers.length - 1));
    this.items.show(this.shown, answers.length);
    const text = answers.length ? (answers[this.shown] ?? "") : (widget?.value ?? "");
    if (this.box.value !== text) this.box.value = text;
    this.box.placeholder = answers[this.shown] === null ? t`This item failed. Type its text, or it is left out.` : "";
    this.showTake(texts);
    const hasEarlier = texts.takes.length > 0 || Boolean(widgetOf(this.node, "kept_answer").value);
    this.keep.hidden = !widget || Boolean(answer.running) || !(answer.round || hasEarlier);
  }

  showTake(texts) {
    const { takes, keptTake } = texts;
    const round = texts.roundWith(keptTake);
    const changed = Object.entries(round?.typed ?? {}).filter(([name, value]) => this.hasChanged(name, value));
    const names = changed.map(([name]) => labelOf(this.node, name)).join(t` and `);
    setText(this.changes, t`${names} changed since this was written`);
    this.changes.title = changed
      .map(([name, value]) => t`It was written for ${labelOf(this.node, name)}: ${value}`)
      .join("\n");
    this.notice.hidden = !names;
    this.takes.show(takes.indexOf(keptTake), keptTake ? takes.length : 0);
    const allFlowAgain = !names && round?.takes === texts.recalled && round.takes.length > 1;
    setText(this.release, allFlowAgain ? t`Use all ${round.takes.length}` : t`Let the model write`);
  }

  // A run gets the generator that auto has found.
  hasChanged(name, value) {
    const now = sourceOf(this.place, name).widget?.value;
    return now !== undefined && now !== value && !(name === "generator" && now === "auto");
  }
}
