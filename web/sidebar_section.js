// One section of the sidebar. What goes wrong in it is shown there, until it is dismissed or the next try begins.

import { button, element } from "./common.js";
import { t, translated } from "./language.js";
import { manualLink } from "./manual.js";

const unfolded = new Set(); // the sections' titles, since the sidebar is built anew each time that it is shown

export class Section {
  rows = element("div");
  problem = element("div", { className: "rllm-problem", role: "alert" });

  constructor({ title, refresh }) {
    this.refresh = refresh;
    this.root = element("section", { ariaLabel: title }, element("h3", {}, title), this.problem, this.rows);
  }

  // Makes a button's handler of an action.
  act = (action) => async () => {
    this.problem.replaceChildren();
    try {
      await action();
    } catch (error) {
      return this.report(error);
    }
    await this.refresh();
    this.reload();
  };

  reload() {}

  report({ message }) {
    const dismiss = button("×", () => this.problem.replaceChildren(), t`Dismiss`);
    this.problem.replaceChildren(element("span", { className: "rllm-alert" }, translated(message)), dismiss);
    this.problem.scrollIntoView({ block: "nearest" });
  }

  fill(rows) {
    const next = element("div", {}, ...rows);
    // Redrawing an unchanged section could swallow a click.
    if (next.textContent !== this.rows.textContent) this.rows.replaceChildren(...next.childNodes);
  }
}

export class FoldedSection extends Section {
  badge = element("span", { className: "rllm-badge" });
  loads = 0;

  // `page` is the manual's page about it.
  constructor({ page, title, about, refresh }) {
    super({ title, refresh });
    const explanation = element("small", {}, about, " ", manualLink(page));
    const summary = element("summary", {}, element("b", {}, title), this.badge, explanation);
    this.details = element("details", { open: unfolded.has(title) }, summary, this.problem, this.rows);
    this.details.ontoggle = () => {
      unfolded[this.details.open ? "add" : "delete"](title);
      this.problem.replaceChildren();
      this.reload();
    };
    this.root.replaceChildren(this.details);
  }

  append(part) {
    this.details.append(part);
  }

  fill(rows, badge = undefined) {
    super.fill(rows);
    this.badge.textContent = badge || "";
  }

  // For rows that are slow to get, which are asked for only while they can be seen.
  fillWhenOpen(load) {
    this.load = load;
    this.fill([element("small", {}, t`Checking…`)]);
  }

  reloadIfChanged(state) {
    if ("state" in this && this.state !== state) this.reload();
    this.state = state;
  }

  async reload() {
    if (!this.load || !this.details.open) return;
    const load = ++this.loads;
    try {
      const rows = await this.load();
      if (load === this.loads) this.fill(rows); // a later one may have answered first
    } catch (error) {
      this.report(error);
    }
  }
}
