// A node's warnings and errors. Where the node is too small for them, a button shows them in full.

import { button, buttonRow, element, openDialog } from "./common.js";
import { t, translated } from "./language.js";

export class Notices {
  texts = [];

  constructor(className) {
    this.list = element("div", { className, tabIndex: 0 });
    this.list.dataset.captureWheel = "true";
    this.more = Object.assign(
      button(t`Read all`, () => this.open()),
      { hidden: true },
    );
    this.root = element("div", { className: "rllm-notices", hidden: true }, this.list, this.more);
  }

  show(texts) {
    if (texts.join("\n") !== this.texts.join("\n")) this.list.replaceChildren(...paragraphs(texts));
    this.texts = texts;
    this.root.hidden = !texts.length;
    this.more.hidden = this.root.hidden || this.list.scrollHeight <= this.list.clientHeight + 1;
  }

  open() {
    const close = button(t`Close`, () => dialog.close());
    const footer = buttonRow(close);
    const dialog = openDialog(
      "Resident LLM",
      element("div", { className: "rllm-whole" }, ...paragraphs(this.texts)),
      footer,
    );
  }
}

const paragraphs = (texts) => texts.map((text) => element("p", {}, translated(text)));
