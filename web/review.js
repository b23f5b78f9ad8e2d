// The review of a dataset: a grid of thumbnails and captions, a page at a time.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, executionId, isLinked, openDialog, route, widgetOf } from "./common.js";
import { ReviewCard } from "./review_card.js";

const PAGE = 48;
const PLACE = ["folder", "output_folder", "extension", "recursive"];
const FAULTS = ["cut off", "looping", "failed", "duplicate"];
const FILTERS = {
  All: () => true,
  Flagged: ({ flags }) => flags.some((flag) => FAULTS.includes(flag)),
  ...Object.fromEntries([...FAULTS, "no caption"].map((flag) => [flag[0].toUpperCase() + flag.slice(1), ({ flags }) => flags.includes(flag)])),
};

export async function openReview(node, lastPlace) {
  const linked = PLACE.filter((name) => isLinked(node, name));
  if (linked.length && !lastPlace) throw new Error(`${linked[0]} comes from another node. Run the workflow once, then review.`);
  const place = Object.fromEntries(PLACE.map((name) => [name, linked.includes(name) ? lastPlace[name] : widgetOf(node, name).value]));
  new Review(node, place, await route("captions", place));
}

class Review {
  page = 0;
  selected = new Set();
  cards = new Map(); // those that are shown, and any that hold an unsaved edit
  saving = new Set();

  constructor(node, place, listing) {
    Object.assign(this, { node, place });
    const refilter = () => ((this.page = 0), this.draw());
    this.filter = element("select", { ariaLabel: "Show", onchange: refilter }, ...Object.keys(FILTERS).map((value) => element("option", { value })));
    this.search = element("input", { placeholder: "Search captions and names", oninput: refilter });
    this.replacement = element("input", { placeholder: "Replace with" });
    this.replace = button("Replace…", this.act(() => this.replaceAll()), "In every caption that the search finds");
    this.selectAll = button("Select all", () => this.toggleAll(), "All that the filter and the search find");
    this.redo = button("Redo", this.act(() => this.redoSelected()), "Captions these again, with the node's settings");
    this.undo = button("Undo last run…", this.act(() => this.undoLast()));
    this.message = element("span", { className: "rllm-status", role: "status" });
    this.position = element("span", { className: "rllm-position" });
    this.grid = element("div", { className: "rllm-grid" });
    const row = (...parts) => element("div", { className: "rllm-row" }, ...parts);
    const pager = [button("‹", () => this.turn(-1), "Previous page"), this.position, button("›", () => this.turn(1), "Next page")];
    this.dialog = openDialog(
      listing.folder,
      row(this.filter, this.search, this.replacement, this.replace),
      this.grid,
      row(this.selectAll, this.redo, this.undo, this.message, ...pager, button("Close", () => this.close())),
    );
    this.dialog.classList.add("rllm-review");
    this.dialog.addEventListener("cancel", (event) => (event.preventDefault(), this.close()));
    this.listen();
    this.show(listing);
  }

  listen() {
    const listeners = {
      resident_llm: ({ detail }) => detail.node === executionId(this.node) && detail.status && this.say(detail.status),
      executed: ({ detail }) => detail.node === executionId(this.node) && this.say(detail.output.resident_llm[0].response),
      execution_success: this.act(() => this.reload()),
      execution_interrupted: this.act(() => this.reload("Stopped.")),
      execution_error: ({ detail }) => this.act(() => this.reload(detail.exception_message))(),
    };
    for (const [name, listener] of Object.entries(listeners)) {
      api.addEventListener(name, listener);
      this.dialog.addEventListener("close", () => api.removeEventListener(name, listener));
    }
  }

  // An edit is saved when its box is left, which a press of any button does first.
  act(action) {
    return () => Promise.all(this.saving).then(action).catch((error) => this.say(error.message, true));
  }

  say(text, isError = false) {
    this.message.textContent = this.message.title = text;
    this.message.classList.toggle("rllm-alert", isError);
  }

  async reload(message) {
    this.show(await route("captions", this.place));
    if (message) this.say(message);
  }

  show({ entries, undo }) {
    this.entries = entries;
    this.lastStep = undo;
    const names = new Set(entries.map(({ name }) => name));
    this.selected = new Set([...this.selected].filter((name) => names.has(name)));
    this.draw();
  }

  found() {
    const wanted = this.search.value.toLowerCase();
    return this.entries.filter(FILTERS[this.filter.value]).filter(({ name, text }) => `${name}\n${text}`.toLowerCase().includes(wanted));
  }

  draw() {
    const found = this.found();
    this.page = Math.max(0, Math.min(this.page, Math.ceil(found.length / PAGE) - 1));
    const shown = found.slice(this.page * PAGE, (this.page + 1) * PAGE);
    const names = new Set(shown.map(({ name }) => name));
    for (const [name, card] of this.cards) if (!names.has(name) && !card.isUnsaved) this.cards.delete(name);
    const parts = shown.map((entry) => {
      if (!this.cards.has(entry.name)) this.cards.set(entry.name, new ReviewCard(entry, this));
      return this.cards.get(entry.name).show(entry);
    });
    // Putting back the same cards would take the cursor out of the one that is being edited.
    if (!parts.length) this.grid.replaceChildren(element("small", {}, "Nothing to show."));
    else if (parts.length !== this.grid.children.length || parts.some((part, at) => part !== this.grid.children[at])) this.grid.replaceChildren(...parts);
    this.position.textContent = found.length ? `${this.page * PAGE + 1}–${this.page * PAGE + shown.length} of ${found.length}` : "0";
    this.drawControls();
  }

  drawControls() {
    for (const option of this.filter.options) option.textContent = `${option.value} (${this.entries.filter(FILTERS[option.value]).length})`;
    this.selectAll.textContent = this.selected.size ? "Select none" : "Select all";
    this.redo.textContent = `Redo selected (${this.selected.size})`;
    this.redo.disabled = !this.selected.size;
    this.replace.disabled = !this.search.value;
    this.undo.textContent = `Undo last ${this.lastStep?.kind === "replace" ? "replacement" : "run"}…`;
    this.undo.disabled = !this.lastStep;
  }

  turn(step) {
    this.page += step;
    this.draw();
    this.grid.scrollTop = 0;
  }

  select(name, isSelected) {
    this.selected[isSelected ? "add" : "delete"](name);
    this.drawControls();
  }

  toggleAll() {
    this.selected = new Set(this.selected.size ? [] : this.found().map(({ name }) => name));
    this.draw();
  }

  saved(entry) {
    this.entries[this.entries.findIndex(({ name }) => name === entry.name)] = entry;
    this.drawControls();
  }

  async replaceAll() {
    const [old, replacement] = [this.search.value, this.replacement.value];
    const names = this.found().filter(({ text, is_editable }) => is_editable && text.includes(old)).map(({ name }) => name);
    if (!names.length) return this.say(`No caption holds “${old}” with exactly these capitals.`);
    const change = replacement ? `“${old}” becomes “${replacement}”` : `“${old}” is removed`;
    if (!(await confirm(`Change ${captions(names.length)}?`, [`${change}, also inside longer words. You can undo this.`], "Replace"))) return;
    const { changed } = await route("captions_replace", { ...this.place, names, old, new: replacement });
    this.search.value = "";
    await this.reload(`Changed ${captions(changed)}.`);
  }

  async redoSelected() {
    const [names, id, prompt] = [[...this.selected], executionId(this.node), await app.graphToPrompt()];
    if (!prompt.output[id]) throw new Error("The node is muted or bypassed. Switch it on to redo captions.");
    await route("captions_redo", { ...this.place, names });
    Object.assign(prompt.output[id].inputs, { only: names.join("\n"), limit: 0 });
    await api.queuePrompt(0, prompt, { partialExecutionTargets: [id] });
    this.selected.clear();
    this.draw();
    this.say(`Queued ${captions(names.length)}.`);
  }

  async undoLast() {
    const { what, files } = this.lastStep;
    const effect = `It wrote ${files} ${files === 1 ? "file" : "files"}. Each goes back to what it was before, unless it has been edited since.`;
    if (!(await confirm(`Undo ${what}?`, [effect], "Undo"))) return;
    await this.reload((await route("captions_undo", this.place)).report);
  }

  async close() {
    document.activeElement.blur();
    await Promise.all(this.saving);
    const unsaved = [...this.cards].filter(([, card]) => card.isUnsaved).map(([name]) => name);
    if (!unsaved.length || (await confirm("Close without saving?", [`Your edit is not saved for ${unsaved.join(", ")}.`], "Close anyway"))) this.dialog.close();
  }
}

function captions(count) {
  return `${count} ${count === 1 ? "caption" : "captions"}`;
}
