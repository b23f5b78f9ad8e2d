// What one node of one workflow has said so far. It outlives the node, which a switch of tab or an undo builds anew.
import { t } from "./language.js";
export class Answer {
  items = [];
  names = []; // of a dataset's files, by item
  notices = []; // warnings of the run so far; a finished item has its own
  shown = 0;
  status = ""; // once nothing is running
  running = null;
  finished = false;
  hasFailed = false;
  hasTurned = false;
  place = null; // which captions a dataset's run was about
  invitation = ""; // to install the fast engine
  round = null; // the items as takes, unless they were kept ones
  isNew = false; // to the record of the node's texts
  isOfKeptText = false;
  revision = null; // that is not among the node's versions yet

  start() {
    Object.assign(this, new Answer(), { running: t`Starting`, place: this.place });
  }

  warn({ warning }) {
    if (this.notices.length < 20) this.notices.push(warning);
  }

  invite({ text }) {
    this.invitation = text;
  }

  name({ item, name }) {
    this.names[item] = name;
  }

  // How far a dataset had got when its run ended early, or what Review has done since.
  standing({ report }) {
    Object.assign(this, { items: [{ response: report }], names: [], shown: 0 });
  }

  progress({ status, deltas }) {
    this.running = status;
    for (const { item, text, reasoning, restart } of deltas) {
      if (restart || !this.items[item]) this.items[item] = { response: "", reasoning: "" };
      this.items[item].response += text;
      this.items[item].reasoning += reasoning;
    }
    const hasMovedOn = this.names.length && deltas.length && !deltas.some(({ item }) => item === this.shown);
    if (hasMovedOn && !this.hasTurned) this.shown = deltas[0].item;
  }

  end({ status = t`Did not finish` } = {}) {
    Object.assign(this, { running: null, status });
  }

  // The page has missed a part of the text, so what it has must not pass for the answer, nor be added to.
  lose({ status }) {
    if (this.finished) return;
    Object.assign(this, { items: [], shown: 0 });
    this.end({ status });
  }

  fail({ message }) {
    if (this.finished) Object.assign(this, new Answer()); // an earlier run's answer would mislead
    const earlier = this.hasFailed ? [] : this.notices;
    Object.assign(this, { shown: 0, notices: [...earlier, message], hasFailed: true });
    this.end();
  }

  finish(output) {
    const { resident_llm: items, resident_llm_round: [round = null] = [] } = output;
    const failed = items.findIndex(({ metadata }) => metadata?.error);
    const shown = failed >= 0 ? failed : Math.max(0, Math.min(this.shown, items.length - 1));
    const invitation = this.finished ? "" : this.invitation;
    const place = items[0]?.place;
    Object.assign(this, new Answer(), { items, shown, finished: true, place, invitation, round, isNew: true });
    this.isOfKeptText = output.resident_llm_round?.length === 0;
    this.revision = output.resident_llm_revision?.[0] ?? null;
  }

  turn(step) {
    this.hasTurned = true;
    this.shown = (this.shown + step + this.items.length) % this.items.length;
  }
}
