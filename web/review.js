// The review of a dataset: a grid of thumbnails and captions, a page at a time.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, executionId, isLinked, openDialog, route, widgetOf } from "./common.js";
import { ReviewCard } from "./review_card.js";
import { chooseStep } from "./review_history.js";

const PAGE = 48;
const PLACE = ["folder", "output_folder", "extension", "recursive"];
const FAULTS = ["cut off", "looping", "refusal", "failed", "duplicate"];
const FILTERS = {
  All: () => true,
  Flagged: ({ flags }) => flags.some((flag) => FAULTS.includes(flag)),
  ...Object.fromEntries(
    [...FAULTS, "no caption"].map((flag) => [
      flag[0].toUpperCase() + flag.slice(1),
      ({ flags }) => flags.includes(flag),
    ]),
  ),
};

let isOpening = false;

export async function openReview(node, lastPlace) {
  if (isOpening || document.querySelector(".rllm-review")) return; // the second half of a double click
  const linked = PLACE.filter((name) => isLinked(node, name));
  if (linked.length && !lastPlace)
    throw new Error(`${linked[0]} comes from another node. Run the workflow once, then review.`);
  const place = Object.fromEntries(
    PLACE.map((name) => [name, linked.includes(name) ? lastPlace[name] : widgetOf(node, name).value]),
  );
  isOpening = true;
  try {
    new Review(node, place, await route("captions", place));
  } finally {
    isOpening = false;
  }
}

class Review {
  page = 0;
  selected = new Set();
  cards = new Map(); // those that are shown, and any that hold an unsaved edit
  saving = new Set();

  constructor(node, place, listing) {
    this.node = node;
    this.place = place;
    const refilter = () => {
      this.page = 0;
      this.draw();
    };
    this.filter = element(
      "select",
      { ariaLabel: "Show", onchange: refilter },
      ...Object.keys(FILTERS).map((value) => element("option", { value })),
    );
    this.search = element("input", { placeholder: "Search captions and names", oninput: refilter });
    this.replacement = element("input", { placeholder: "Replace with" });
    this.replace = button(
      "Replace…",
      this.act(() => this.replaceAll()),
      "In every caption that the search finds",
    );
    this.selectAll = button("Select all", () => this.toggleAll(), "All that the filter and the search find");
    this.redo = button(
      "Redo",
      this.act(() => this.redoSelected()),
      "Captions these again, with the node's settings",
    );
    this.undo = button(
      "Undo…",
      this.act(() => this.undoStep()),
      "Takes back a run, an edit, a replacement or an undo",
    );
    this.message = element("div", { className: "rllm-message", role: "status" });
    this.progress = element("span", { className: "rllm-status" });
    this.position = element("span", { className: "rllm-position" });
    this.grid = element("div", { className: "rllm-grid" });
    const row = (...parts) => element("div", { className: "rllm-row" }, ...parts);
    const pager = [
      button("‹", () => this.turn(-1), "Previous page"),
      this.position,
      button("›", () => this.turn(1), "Next page"),
    ];
    this.dialog = openDialog(
      listing.folder,
      row(this.filter, this.search, this.replacement, this.replace),
      this.grid,
      this.message,
      row(
        this.selectAll,
        this.redo,
        this.undo,
        this.progress,
        ...pager,
        button("Close", () => this.close()),
      ),
    );
    this.dialog.classList.add("rllm-review");
    this.dialog.addEventListener("cancel", (event) => {
      event.preventDefault();
      this.close();
    });
    this.listen();
    this.show(listing);
    this.say(listing.left_out.join("\n"));
  }

  listen() {
    const isOurs = (id) => id === executionId(this.node);
    const ended = () => {
      this.progress.textContent = "";
      return this.reload();
    };
    const listeners = {
      resident_llm: ({ detail }) => {
        if (isOurs(detail.node) && detail.status) this.progress.textContent = detail.status;
      },
      executed: ({ detail }) => {
        if (isOurs(detail.node))
          this.say(detail.output.resident_llm[0].response, detail.output.resident_llm[0].has_failures);
      },
      execution_success: this.act(ended),
      execution_interrupted: ({ detail }) => {
        if (isOurs(detail.node_id)) this.say("Stopped.");
        this.act(ended)();
      },
      execution_error: ({ detail }) => {
        this.say(detail.exception_message, true);
        this.act(ended)();
      },
    };
    for (const [name, listener] of Object.entries(listeners)) {
      api.addEventListener(name, listener);
      this.dialog.addEventListener("close", () => api.removeEventListener(name, listener));
    }
  }

  // An edit is saved when its box is left, which a press of any button does first.
  act(action) {
    return () =>
      Promise.all(this.saving)
        .then(action)
        .catch((error) => this.say(error.message, true));
  }

  say(text, isError = false) {
    this.message.textContent = text;
    this.message.classList.toggle("rllm-alert", isError);
  }

  async reload() {
    this.show(await route("captions", this.place));
  }

  show({ entries }) {
    this.entries = entries;
    const names = new Set(entries.map(({ name }) => name));
    this.selected = new Set([...this.selected].filter((name) => names.has(name)));
    this.draw();
  }

  found() {
    const wanted = this.search.value.toLowerCase();
    return this.entries
      .filter(FILTERS[this.filter.value])
      .filter(({ name, text }) => `${name}\n${text}`.toLowerCase().includes(wanted));
  }

  // A tick that the search or the filter hides does not count.
  ticked() {
    return this.found()
      .map(({ name }) => name)
      .filter((name) => this.selected.has(name));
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
    else if (parts.length !== this.grid.children.length || parts.some((part, at) => part !== this.grid.children[at]))
      this.grid.replaceChildren(...parts);
    this.position.textContent = found.length
      ? `${this.page * PAGE + 1}–${this.page * PAGE + shown.length} of ${found.length}`
      : "0";
    this.drawControls();
  }

  drawControls() {
    for (const option of this.filter.options)
      option.textContent = `${option.value} (${this.entries.filter(FILTERS[option.value]).length})`;
    const ticked = this.ticked().length;
    this.selectAll.textContent = ticked ? "Select none" : "Select all";
    this.redo.textContent = `Redo selected (${ticked})`;
    this.redo.disabled = !ticked;
    this.replace.disabled = !this.search.value;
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
    this.selected = new Set(this.ticked().length ? [] : this.found().map(({ name }) => name));
    this.draw();
  }

  saved(entry, notes) {
    this.entries[this.entries.findIndex(({ name }) => name === entry.name)] = entry;
    this.flagDuplicates();
    if (notes.length) this.say(notes.join("\n"), true);
    this.drawControls();
  }

  // An edit can make or end a duplicate in another card, which stays in view until the next draw.
  flagDuplicates() {
    const counts = new Map();
    for (const { text } of this.entries) counts.set(text.toLowerCase(), (counts.get(text.toLowerCase()) ?? 0) + 1);
    for (const entry of this.entries) {
      const isDuplicate = Boolean(entry.text) && counts.get(entry.text.toLowerCase()) > 1;
      if (isDuplicate === entry.flags.includes("duplicate")) continue;
      entry.flags = isDuplicate ? [...entry.flags, "duplicate"] : entry.flags.filter((flag) => flag !== "duplicate");
      this.cards.get(entry.name)?.drawNotes();
    }
  }

  async replaceAll() {
    const old = this.search.value;
    const replacement = this.replacement.value;
    const holding = this.found().filter(
      ({ text, is_editable }) => is_editable && text.toLowerCase().includes(old.toLowerCase()),
    );
    if (!holding.length) return this.say(`No caption that can be edited holds “${old}”.`, true);
    const change = replacement ? `“${old}” becomes “${replacement}”` : `“${old}” is removed`;
    const effect = `${change}, also in capitals and inside longer words. You can undo this.`;
    if (!(await confirm(`Change ${captions(holding.length)}?`, [effect], "Replace"))) return;
    const versions = Object.fromEntries(holding.map(({ name, version }) => [name, version]));
    const { changed, notes } = await route("captions_replace", {
      ...this.place,
      names: Object.keys(versions),
      versions,
      old,
      new: replacement,
    });
    this.search.value = "";
    await this.reload();
    this.say([`Changed ${captions(changed)}.`, ...notes].join("\n"), notes.length > 0);
  }

  async redoSelected() {
    const names = this.ticked();
    const only = names.join("\n");
    const id = executionId(this.node);
    const prompt = await app.graphToPrompt();
    if (!prompt.output[id]) throw new Error("The node is muted or bypassed. Switch it on to redo captions.");
    await route("captions_redo", { ...this.place, names, only });
    // A linked input may lead to another folder by now, so the run is given the one that is shown.
    Object.assign(prompt.output[id].inputs, this.place, { only, limit: 0 });
    this.say(`Queued ${captions(names.length)}.`);
    await api.queuePrompt(0, prompt, { partialExecutionTargets: [id] });
    for (const name of names) this.selected.delete(name);
    this.draw();
  }

  async undoStep() {
    const { steps } = await route("captions_history", this.place);
    if (!steps.length) return this.say("There is nothing to undo.");
    const chosen = await chooseStep(steps);
    if (!chosen) return;
    const { report, is_whole } = await route("captions_undo", { ...this.place, step: chosen.step }).finally(() =>
      this.reload(),
    );
    this.say(report, !is_whole);
  }

  async close() {
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    await Promise.all(this.saving);
    const unsaved = [...this.cards].filter(([, card]) => card.isUnsaved).map(([name]) => name);
    if (
      !unsaved.length ||
      (await confirm("Close without saving?", [`Your edit is not saved for ${unsaved.join(", ")}.`], "Close anyway"))
    )
      this.dialog.close();
  }
}

function captions(count) {
  return `${count} ${count === 1 ? "caption" : "captions"}`;
}
