// What one node of one workflow has said so far. It outlives the node, which a switch of tab or an undo builds anew.
export class Answer {
  items = [];
  names = []; // of a dataset's files, by item
  notices = []; // warnings of the run so far; a finished item has its own
  shown = 0;
  status = ""; // once nothing is running
  running = null;

  start() {
    Object.assign(this, new Answer(), { running: "Starting", hasTurned: false, finished: false });
  }

  warn({ warning }) {
    if (this.notices.length < 20) this.notices.push(warning);
  }

  name({ item, name }) {
    this.names[item] = name;
  }

  // How far a dataset had got when its run ended early.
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

  end({ status = "Did not finish" } = {}) {
    Object.assign(this, { running: null, status });
  }

  fail({ message }) {
    if (this.finished) this.items = []; // an earlier run's answer would mislead
    Object.assign(this, { shown: 0, notices: [message, ...(this.finished ? [] : this.notices)], finished: true });
    this.end();
  }

  finish({ items }) {
    const shown = Math.max(0, Math.min(this.shown, items.length - 1));
    Object.assign(this, new Answer(), { items, shown, finished: true, place: items[0]?.place });
  }

  turn(step) {
    this.hasTurned = true;
    this.shown = (this.shown + step + this.items.length) % this.items.length;
  }
}
