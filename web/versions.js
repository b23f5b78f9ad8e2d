// The versions of a kept text: paging through them, and on LLM Write Prompt asking for a new one.

import { setText } from "./answer_view.js";
import { markedText } from "./cards.js";
import { button, buttonRow, confirm, element, reporting } from "./common.js";
import { t } from "./language.js";
import { Notices } from "./notices.js";
import { Pager } from "./pager.js";
import { WRITE_PROMPT } from "./places.js";
import { isRevising, revise } from "./revisions.js";
import { chosenIn, isSame, Texts, wordsOf } from "./texts.js";

const ofNodes = new WeakMap();

export const versionsOf = (node) => ofNodes.get(node);

export class Versions {
  constructor(node, kept, changed) {
    ofNodes.set(node, this);
    this.node = node;
    this.kept = kept;
    this.changed = changed;
    this.canRevise = node.comfyClass === WRITE_PROMPT;
    const ask = reporting(() => this.ask());
    this.change = element("input", { ariaLabel: t`Change`, placeholder: t`Change it: darker, remove the hat` });
    this.change.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing && !event.ctrlKey && !event.metaKey) ask();
    };
    this.button = button(t`Revise`, ask, t`Have the model make this change`);
    this.pager = new Pager((step) => this.turn(step), [t`Previous version`, t`Next version`]);
    const forget = reporting(() => this.forgetTheRest());
    this.forget = button(t`Forget…`, forget, t`Remove all other texts, before you share the workflow or its pictures`);
    this.failure = new Notices("rllm-failure");
    const asking = this.canRevise ? [this.change, this.button] : [];
    const row = buttonRow(...asking, this.pager.root, this.forget);
    this.root = element("div", { className: "rllm-versions", hidden: true }, this.failure.root, row);
    this.marked = element("div", { className: "rllm-scroller rllm-marked", title: t`Click to edit`, hidden: true });
    this.marked.dataset.captureWheel = "true";
    this.marked.onclick = () => this.edit();
    kept.box.before(this.marked);
  }

  turn(step) {
    this.kept.keepTake(({ keptTake }) => {
      const { length } = keptTake.versions;
      return Object.assign(keptTake, { chosen: (keptTake.chosen + step + length) % length });
    });
  }

  edit() {
    if (!getSelection().isCollapsed) return;
    this.kept.box.hidden = false;
    this.kept.box.focus();
    this.changed();
  }

  // `share` is where the picture that needs the change stands among all, from 0 to 1, which tells its take.
  async askFor(change, share) {
    const { answer } = this.kept;
    if (!this.kept.answers.length && answer.items.length) answer.shown = Math.floor(share * answer.items.length);
    this.change.value = change;
    await this.ask();
  }

  // The box is emptied at once, so that a second Enter asks for nothing. A change that fails comes back into it.
  async ask() {
    const { kept } = this;
    const change = this.change.value.trim();
    if (!change) return this.change.focus();
    this.change.value = "";
    if (!kept.answers.length) kept.keepShown();
    kept.remember();
    // By this change's turn, the user may have paged on.
    const item = kept.shown;
    const [first] = new Texts(this.node).keptTake?.versions ?? [];
    const latest = () => {
      kept.remember();
      const take = new Texts(this.node).takes.find(({ versions }) => isSame(versions[0], first));
      return take && chosenIn(take);
    };
    try {
      await revise(this.node, change, () => latest()?.answers[item]?.response);
    } finally {
      if (latest()?.change !== change) this.change.value ||= change;
    }
  }

  // The revision joins the take that it was asked of, which may no longer be the one that is shown.
  takeIn(answer) {
    if (!answer.revision) return;
    const { kept } = this;
    const { id, before, change, marks, text } = answer.revision;
    answer.revision = null;
    kept.remember();
    const hasIt = (version) => wordsOf(version).includes(before);
    const words = Texts.edit(this.node, (texts) => {
      if (texts.takes.some(({ versions }) => versions.some((version) => version.id === id))) return null;
      const takes = [texts.keptTake, ...texts.takes.toReversed()];
      const take = takes.find((one) => one?.versions.some(hasIt)) ?? texts.remember([before]);
      const old = [chosenIn(take), ...take.versions.toReversed()].find(hasIt);
      const at = wordsOf(old)[kept.shown] === before ? kept.shown : wordsOf(old).indexOf(before);
      texts.addVersion(take, { answers: old.answers.with(at, text), change, marks, id });
      return take === texts.keptTake ? wordsOf(chosenIn(take)) : null;
    });
    if (words && kept.answers.length) kept.write(words);
  }

  async forgetTheRest() {
    const { kept } = this;
    const notice = t`All other takes and versions are removed from the workflow, and from pictures saved from now on.`;
    if (!(await confirm(t`Leave only what flows on?`, [notice, t`Undo brings them back.`], t`Remove them`))) return;
    const answers = kept.answers;
    kept.write(answers, (texts) => texts.keepOnly(answers.length ? [] : texts.recalled));
  }

  show(place, answer) {
    const { kept } = this;
    const texts = new Texts(this.node);
    const isKept = !kept.root.hidden;
    const isUnderWay = isRevising(place);
    if (isUnderWay && answer.running) kept.root.hidden = true; // the model's progress takes its place
    setText(this.button, isUnderWay ? t`Revising…` : t`Revise`);
    const versions = isKept ? (texts.keptTake?.versions ?? []) : [];
    const isShown = (version) => isSame(wordsOf(version), kept.answers);
    const chosen = texts.keptTake?.chosen;
    const at = versions.length && isShown(versions[chosen]) ? chosen : versions.findLastIndex(isShown);
    const current = versions[at]; // none after an edit by hand
    const doubts = current?.change ? (current.answers[kept.shown]?.warnings ?? []) : [];
    this.failure.show(isKept ? [].concat(answer.hasFailed ? answer.notices : doubts) : []);
    const count = versions.length + (current ? 0 : 1);
    this.pager.show(current ? at : versions.length, count);
    this.pager.position.title = String(current?.change ?? "");
    const flowing = isKept ? 1 : texts.recalled.length;
    this.forget.hidden = texts.takes.flatMap((take) => take.versions).length <= flowing && count < 2;
    const canAsk = this.canRevise && (isKept || !kept.keep.hidden || isUnderWay);
    this.root.hidden = !canAsk && this.forget.hidden;
    this.showMarks(current?.marks);
  }

  showMarks(marks) {
    const { box } = this.kept;
    const stretches = Array.isArray(marks) ? marks.filter(Array.isArray) : [];
    const text = stretches.map(([kind, words]) => (kind === "removed" ? "" : words)).join("");
    this.marked.hidden = !text || text !== box.value || document.activeElement === box;
    box.hidden = !this.marked.hidden;
    if (this.marked.hidden || isSame(stretches, this.shownMarks)) return;
    this.shownMarks = stretches;
    const parts = markedText(stretches);
    this.marked.replaceChildren(...parts);
    const first = parts.find((part) => part.localName !== "span");
    this.marked.scrollTop = (first?.offsetTop ?? 0) - this.marked.clientHeight / 3;
  }
}
