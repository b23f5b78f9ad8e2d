// The words and tags that recur in a dataset's captions. A trait that every caption names is not learnt.

import { button, buttonRow, element, openDialog } from "./common.js";
import { t } from "./language.js";

export class Terms {
  root = element("div", { className: "rllm-terms", ariaLabel: t`Frequent words` });
  chosen = null; // the term that the grid is filtered by

  // `replace` gets a term and its new text, which is empty to remove it.
  constructor({ refilter, replace }) {
    this.refilter = refilter;
    this.replace = replace;
  }

  has(name) {
    return !this.chosen || this.chosen.has.has(name);
  }

  show(terms) {
    this.terms = terms.map((term) => ({ ...term, has: new Set(term.names) }));
    const { text, is_tag } = this.chosen ?? {};
    this.chosen = this.terms.find((term) => term.text === text && term.is_tag === is_tag) ?? null;
    this.draw();
  }

  draw() {
    const heading = this.terms.length ? [element("small", {}, t`Most frequent`)] : [];
    this.root.replaceChildren(...heading, ...this.terms.map((term) => this.chip(term)));
  }

  chip(term) {
    const toggle = () => {
      this.chosen = this.chosen === term ? null : term;
      this.draw();
      this.refilter();
    };
    const rename = async () => {
      const text = await askForNewName(term.text);
      if (text) this.replace(term, text);
    };
    const filter = button(`${term.text} ${term.names.length}`, toggle, t`Show only the captions that have it`);
    filter.ariaPressed = String(this.chosen === term);
    // By the second half of a double click, another word may have moved under the pointer.
    const once = (action) => (event) => event.detail < 2 && action();
    const tool = (sign, label, action) => Object.assign(button(sign, once(action), label), { ariaLabel: label });
    return element(
      "span",
      { className: "rllm-term" },
      filter,
      tool("✎", t`Rename “${term.text}”`, rename),
      tool("×", t`Remove “${term.text}”`, () => this.replace(term, "")),
    );
  }
}

function askForNewName(old) {
  const field = element("input", { value: old, ariaLabel: t`New wording` });
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    dialog.close(t`Rename`);
  };
  const answers = [t`Cancel`, t`Rename`].map((label) => button(label, () => dialog.close(label)));
  const footer = buttonRow(...answers);
  const dialog = openDialog(t`Rename “${old}” in every caption`, field, footer);
  field.select();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === t`Rename` ? field.value.trim() : ""));
  });
}
