// The answer inside a node: it streams in, stays afterwards, and pages through a batch.
import { card } from "./cards.js";
import { button, element } from "./common.js";

export class AnswerView {
  items = [];
  names = []; // of a dataset's files, by item
  shown = 0;
  notices = []; // warnings of the run so far; a finished item has its own

  constructor() {
    this.status = element("span", { className: "rllm-status" });
    this.position = element("span", { className: "rllm-position" });
    const steps = [button("‹", () => this.turn(-1), "Previous item"), button("›", () => this.turn(1), "Next item")];
    this.pager = element("span", { className: "rllm-row" }, steps[0], this.position, steps[1]);
    this.copy = button("Copy", () => this.copyAnswer(), "Copy the answer");
    this.warnings = element("div", { className: "rllm-warnings" });
    this.thought = element("div");
    this.reasoning = element("details", { className: "rllm-reasoning" }, element("summary", {}, "Reasoning"), this.thought);
    this.title = element("div", { className: "rllm-name" });
    this.answer = element("div", { className: "rllm-answer" });
    this.cards = element("div", { className: "rllm-cards" });
    this.scroller = element("div", { className: "rllm-scroller", tabIndex: 0 }, this.warnings, this.title, this.reasoning, this.answer, this.cards);
    this.scroller.dataset.captureWheel = "true";
    this.parts = [this.scroller, element("div", { className: "rllm-row" }, this.status, this.pager, this.copy)];
    this.draw();
  }

  start() {
    this.items = [];
    this.names = [];
    this.shown = 0;
    this.hasTurned = false;
    this.notices = [];
    this.finished = false;
    this.running = "Starting";
    this.draw();
  }

  warn({ warning }) {
    if (this.notices.length < 20) this.notices.push(warning);
    this.draw();
  }

  name({ item, name }) {
    this.names[item] = name;
  }

  // How far a dataset had got when its run ended early.
  standing({ report }) {
    this.items = [{ response: report }];
    this.names = [];
    this.shown = 0;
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
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    this.draw();
    if (scrollHeight - scrollTop - clientHeight < 24) this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  end() {
    this.running = null;
    this.draw("Did not finish");
  }

  fail(message) {
    if (this.finished) this.items = []; // an earlier run's answer would mislead
    this.shown = this.scroller.scrollTop = 0;
    this.notices = [message, ...(this.finished ? [] : this.notices)];
    this.finished = true;
    this.end();
  }

  finish(items) {
    this.finished = true;
    this.items = items;
    this.names = [];
    this.place = items[0]?.place;
    this.notices = [];
    this.running = null;
    this.shown = Math.max(0, Math.min(this.shown, items.length - 1));
    this.draw();
  }

  turn(step) {
    this.hasTurned = true;
    this.shown = (this.shown + step + this.items.length) % this.items.length;
    this.draw();
  }

  async copyAnswer() {
    // The clipboard API is missing on a page that is served over plain HTTP from another machine.
    if (navigator.clipboard) await navigator.clipboard.writeText(this.answer.textContent);
    else {
      getSelection().selectAllChildren(this.answer);
      document.execCommand("copy");
    }
    this.copy.textContent = "Copied";
    setTimeout(() => (this.copy.textContent = "Copy"), 1200);
  }

  draw(otherwise = "") {
    const { response = "", reasoning = "", cards = [], metadata } = this.items[this.shown] ?? {};
    if (this.answer.textContent !== response) this.answer.textContent = response;
    this.title.textContent = this.names[this.shown] ?? "";
    this.cards.replaceChildren(...cards.map(card));
    this.thought.textContent = reasoning;
    this.reasoning.hidden = !reasoning;
    this.warnings.replaceChildren(...(metadata?.warnings ?? this.notices).map((warning) => element("p", {}, warning)));
    this.status.textContent = this.status.title = this.running ?? (metadata ? summary(metadata) : otherwise);
    this.position.textContent = `${this.shown + 1} / ${this.items.length}`;
    this.pager.hidden = this.items.length < 2;
    this.copy.hidden = !response;
  }
}

function summary({ engine, device, modal_gpu, output_tokens, tokens_per_second }) {
  const where = modal_gpu ? ` on Modal ${modal_gpu}` : device ? ` on ${device}` : "";
  return `${engine}${where}` + (output_tokens ? `, ${output_tokens} tokens` : "") + (tokens_per_second ? `, ${tokens_per_second.toFixed(1)}/s` : "");
}
