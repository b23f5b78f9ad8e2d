// Draws an answer: it streams in, stays afterwards, and pages through a batch.
import { Answer } from "./answer.js";
import { card } from "./cards.js";
import { button, element } from "./common.js";

export class AnswerView {
  answer = new Answer();

  constructor(...tools) {
    this.status = element("span", { className: "rllm-status" });
    this.position = element("span", { className: "rllm-position" });
    const steps = [button("‹", () => this.turn(-1), "Previous item"), button("›", () => this.turn(1), "Next item")];
    this.pager = element("span", { className: "rllm-row" }, steps[0], this.position, steps[1]);
    this.copy = button("Copy", () => this.copyAnswer(), "Copy the answer");
    this.warnings = element("div", { className: "rllm-warnings", tabIndex: 0 });
    this.thought = element("div");
    this.reasoning = element("details", { className: "rllm-reasoning" }, element("summary", {}, "Reasoning"), this.thought);
    this.title = element("div", { className: "rllm-name" });
    this.text = element("div", { className: "rllm-answer" });
    this.cards = element("div", { className: "rllm-cards" });
    this.scroller = element("div", { className: "rllm-scroller", tabIndex: 0 }, this.title, this.reasoning, this.text, this.cards);
    this.scroller.dataset.captureWheel = this.warnings.dataset.captureWheel = "true";
    this.root = element("div", { className: "rllm-view" }, this.warnings, this.scroller, element("div", { className: "rllm-row" }, this.status, this.pager, ...tools, this.copy));
    this.show();
  }

  turn(step) {
    this.answer.turn(step);
    this.show(this.answer);
  }

  async copyAnswer() {
    // The clipboard API is missing on a page that is served over plain HTTP from another machine.
    if (navigator.clipboard) await navigator.clipboard.writeText(this.text.textContent);
    else {
      getSelection().selectAllChildren(this.text);
      document.execCommand("copy");
    }
    this.copy.textContent = "Copied";
    setTimeout(() => (this.copy.textContent = "Copy"), 1200);
  }

  // Only what has changed is drawn again, so that a selection or a click survives.
  show(answer = new Answer()) {
    this.answer = answer;
    const { items, names, shown, notices, running, status } = answer;
    const { response = "", reasoning = "", cards, metadata } = items[shown] ?? {};
    const warnings = metadata?.warnings ?? notices;
    if (this.text.textContent !== response || this.thought.textContent !== reasoning) {
      const { scrollHeight, scrollTop, clientHeight } = this.scroller;
      this.text.textContent = response;
      this.thought.textContent = reasoning;
      if (running && scrollHeight - scrollTop - clientHeight < 24) this.scroller.scrollTop = this.scroller.scrollHeight;
    }
    if (this.shownCards !== cards) this.cards.replaceChildren(...((this.shownCards = cards) ?? []).map(card));
    if (this.warnings.textContent !== warnings.join("")) this.warnings.replaceChildren(...warnings.map((warning) => element("p", {}, warning)));
    setText(this.title, names[shown] ?? "");
    setText(this.status, (this.status.title = running ?? (metadata ? summary(metadata) : status)));
    setText(this.position, `${shown + 1} / ${items.length}`);
    this.reasoning.hidden = !reasoning;
    this.pager.hidden = items.length < 2;
    this.copy.hidden = !response;
  }
}

function setText(part, text) {
  if (part.textContent !== text) part.textContent = text;
}

function summary({ engine, device, modal_gpu, output_tokens, tokens_per_second, kept }) {
  if (kept) return "The kept answer";
  const where = modal_gpu ? ` on Modal ${modal_gpu}` : device ? ` on ${device}` : "";
  return `${engine}${where}` + (output_tokens ? `, ${output_tokens} tokens` : "") + (tokens_per_second ? `, ${tokens_per_second.toFixed(1)}/s` : "");
}
