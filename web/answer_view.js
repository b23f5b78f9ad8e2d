// Draws an answer: it streams in, stays afterwards, and pages through a batch.

import { Answer } from "./answer.js";
import { card } from "./cards.js";
import { button, element, reporting } from "./common.js";
import { offerRuntime } from "./fast_engine.js";
import { t, translated } from "./language.js";
import { Notices } from "./notices.js";
import { Pager } from "./pager.js";

export class AnswerView {
  answer = new Answer();
  showsReports = false; // whether a finished answer is the pack's own report, and not a model's text

  constructor(...tools) {
    this.status = element("span", { className: "rllm-status" });
    this.pager = new Pager((step) => this.turn(step));
    this.copy = button(t`Copy`, () => this.copyAnswer(), t`Copy the answer`);
    this.copy.classList.add("rllm-copy");
    this.warnings = new Notices("rllm-warnings");
    this.invitationText = element("span", { className: "rllm-invitation-text" });
    const install = button(
      t`Install…`,
      reporting(() => this.acceptInvitation()),
    );
    this.invitation = element("div", { className: "rllm-row rllm-invitation" }, this.invitationText, install);
    this.thought = element("div");
    const heading = element("summary", {}, t`Reasoning`);
    this.reasoning = element("details", { className: "rllm-reasoning" }, heading, this.thought);
    this.title = element("div", { className: "rllm-name" });
    this.text = element("div", { className: "rllm-answer" });
    this.text.dataset.placeholder = t`The answer appears here.`;
    this.cards = element("div", { className: "rllm-cards" });
    this.report = element("div");
    this.verdict = element("summary", { title: t`What was checked` });
    this.checks = element("details", { className: "rllm-checks" }, this.verdict, this.report);
    this.calls = element("div");
    const content = [this.title, this.reasoning, this.calls, this.text, this.cards];
    this.scroller = element("div", { className: "rllm-scroller", tabIndex: 0 }, ...content);
    this.scroller.dataset.captureWheel = this.checks.dataset.captureWheel = "true";
    const footer = element("div", { className: "rllm-row" }, this.status, this.pager.root, ...tools, this.copy);
    this.root = element(
      "div",
      { className: "rllm-view" },
      this.warnings.root,
      this.scroller,
      this.checks,
      this.invitation,
      footer,
    );
    this.show();
  }

  turn(step) {
    this.answer.turn(step);
    this.show(this.answer);
  }

  async acceptInvitation() {
    const { answer } = this;
    if (await offerRuntime()) answer.invitation = "";
  }

  async copyAnswer() {
    // The clipboard API is missing on a page that is served over plain HTTP from another machine.
    if (navigator.clipboard) await navigator.clipboard.writeText(this.text.textContent);
    else {
      getSelection().selectAllChildren(this.text);
      document.execCommand("copy");
    }
    this.copy.textContent = t`Copied`;
    setTimeout(() => (this.copy.textContent = t`Copy`), 1200);
  }

  // Only what has changed is drawn again, so that a selection or a click survives.
  show(answer = new Answer()) {
    this.answer = answer;
    const { items, names, shown, notices, running, status, invitation } = answer;
    const { response: written = "", reasoning = "", cards, metadata } = items[shown] ?? {};
    const response = this.showsReports && !names.length ? translated(written) : written;
    // The last are about this very answer, and only the first few lines are in view.
    const errors = items.map((item) => item.metadata?.error).filter(Boolean);
    const warnings = [...new Set([...summaryOf(errors), ...[...(metadata?.warnings ?? notices)].reverse()])];
    if (this.text.textContent !== response || this.thought.textContent !== reasoning) {
      const { scrollHeight, scrollTop, clientHeight } = this.scroller;
      this.text.textContent = response;
      this.thought.textContent = reasoning;
      if (running && scrollHeight - scrollTop - clientHeight < 24) this.scroller.scrollTop = this.scroller.scrollHeight;
    }
    if (this.shownCards !== cards) {
      this.shownCards = cards;
      this.cards.replaceChildren(...(cards ?? []).map(card));
    }
    if (this.shownCalls !== metadata?.tool_calls) {
      this.shownCalls = metadata?.tool_calls;
      this.calls.replaceChildren(...(this.shownCalls ?? []).map(callRow));
    }
    this.scroller.hidden = answer.hasFailed && !response && !reasoning; // the error takes its room
    this.warnings.show(warnings);
    this.status.title = translated(running ?? (metadata ? summary(metadata) : status));
    setText(this.status, this.status.title);
    setText(this.title, names[shown] ?? "");
    const [verdict = "", ...checks] = (metadata?.report ?? []).map(translated);
    setText(this.verdict, verdict);
    setText(this.report, checks.join("\n"));
    this.checks.hidden = !metadata?.report;
    setText(this.invitationText, translated(invitation));
    this.status.classList.toggle("rllm-alert", !running && !metadata && Boolean(status));
    this.pager.show(shown, items.length);
    this.invitation.hidden = !invitation;
    this.reasoning.hidden = !reasoning;
    this.copy.hidden = !response;
  }
}

// ComfyUI takes a key for a shortcut anywhere but in a text box, so Backspace on an answer would delete its node.
export function keepKeysFromTheCanvas(root) {
  root.addEventListener("keydown", (event) => {
    const isCommand = event.ctrlKey || event.metaKey; // Run, Save and Undo still work
    if (!isCommand && event.key !== "Escape") event.stopPropagation();
    const answer = event.target.querySelector(":scope > .rllm-answer");
    if (isCommand && event.key === "a" && answer) {
      event.preventDefault();
      event.stopPropagation();
      getSelection().selectAllChildren(answer);
    }
  });
}

export function setText(part, text) {
  if (part.textContent !== text) part.textContent = text;
}

function summaryOf(errors) {
  if (!errors.length) return [];
  return [
    t`${errors.length} failed. The others flow on, and the next Run redoes only what failed.`,
    ...errors.slice(0, 20),
  ];
}

function callRow({ name, arguments: given, result, is_error }) {
  const values = Object.entries(given).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const call = `${name}(${values.join(", ")})`;
  const heading = element("summary", {}, is_error ? t`Failed: ${call}` : t`Called ${call}`);
  return element("details", { className: "rllm-reasoning rllm-call" }, heading, element("div", {}, result));
}

function summary({ engine, device, modal_gpu, output_tokens, tokens_per_second, kept, written_ahead, error }) {
  if (error) return t`Failed`;
  if (kept) return t`From the workflow`;
  if (written_ahead) return t`Written ahead, with an earlier run`;
  if (!engine) return t`No model was needed`;
  const machine = modal_gpu ? `Modal ${modal_gpu}` : device;
  const where = machine ? t`${engine} on ${machine}` : translated(engine);
  const length = output_tokens && t`${output_tokens} tokens`;
  const speed = tokens_per_second && `${tokens_per_second.toFixed(1)}/s`;
  return [where, length, speed].filter(Boolean).join(", ");
}
