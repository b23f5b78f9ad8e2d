// ‹ 2 / 5 ›, for a list of answers.

import { button, element } from "./common.js";
import { t } from "./language.js";

export class Pager {
  constructor(turn, [back, forward] = [t`Previous item`, t`Next item`], label = (position) => position) {
    this.label = label;
    this.position = element("span", { className: "rllm-position" });
    const previous = button("‹", () => turn(-1), back);
    const next = button("›", () => turn(1), forward);
    this.root = element("span", { className: "rllm-row", hidden: true }, previous, this.position, next);
  }

  show(index, count) {
    const text = count > 1 ? this.label(`${index + 1} / ${count}`) : "";
    if (this.position.textContent !== text) this.position.textContent = text;
    this.root.hidden = !text;
  }
}
