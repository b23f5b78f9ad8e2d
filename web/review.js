// The review of a dataset: a grid of thumbnails and captions, a page at a time.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, executionId, route } from "./common.js";
import { t, translated } from "./language.js";
import { ReviewCard } from "./review_card.js";
import { GridDialog, line, openOnce } from "./review_grid.js";
import { chooseStep } from "./review_history.js";
import { askToSave } from "./review_rewording.js";
import { Terms } from "./review_terms.js";

const PLACE = ["folder", "output_folder", "extension", "recursive", "control_folder", "trigger_word"];
const NO_TRIGGER = "no trigger";
const RECOUNT_MS = 500;
const FAULTS = [
  "doubtful",
  "avoided word",
  "cut off",
  "looping",
  "refusal",
  "made-up speech",
  "speech not heard",
  "failed",
  "duplicate",
  "unknown tag",
  NO_TRIGGER,
];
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

export function openReview(node, lastPlace) {
  return openOnce(node, PLACE, lastPlace, async (place) => new Review(node, place, await route("captions", place)));
}

class Review extends GridDialog {
  selected = new Set();
  cards = new Map(); // those that are shown, and any that hold an unsaved edit
  saving = new Set();
  isActing = false;
  rewording = null; // the change whose sentences the node is working on

  constructor(node, place, listing) {
    super(FILTERS);
    this.node = node;
    this.place = place;
    const refilter = () => this.refilter();
    this.terms = new Terms({ refilter, replace: this.press((term, text) => this.replaceTerm(term, text)) });
    this.search = element("input", { placeholder: t`Search captions and names`, oninput: refilter });
    this.replacement = element("input", { placeholder: t`Replace with` });
    this.replace = button(
      t`Replace…`,
      this.act(() => this.replaceAll()),
      t`In every caption that the search finds`,
    );
    this.selectAll = button(t`Select all`, () => this.toggleAll(), t`All that the filter and the search find`);
    this.redo = button(
      t`Redo`,
      this.act(() => this.redoSelected()),
      t`Captions these again, with the node's settings`,
    );
    this.undo = button(
      t`Undo…`,
      this.act(() => this.undoStep()),
      t`Takes back a run, an edit, a replacement or an undo`,
    );
    this.addTrigger = button(
      t`Add trigger`,
      this.press(() => this.mendTriggers()),
      t`Puts “${place.trigger_word}” into each caption that lacks it, in place of an earlier one`,
    );
    this.progress = element("span", { className: "rllm-status" });
    const above = [line(this.filter, this.search, this.replacement, this.replace), this.terms.root];
    this.open(listing.folder, above, [this.selectAll, this.redo, this.addTrigger, this.undo, this.progress]);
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
        if (isOurs(detail.node) && detail.status) this.progress.textContent = translated(detail.status);
      },
      executed: ({ detail }) => {
        if (!isOurs(detail.node)) return;
        const {
          resident_llm: [{ response, has_failures }],
          resident_llm_rewording: [sentences] = [],
        } = detail.output;
        if (sentences) this.act(() => this.offerRewording(detail.prompt_id, sentences))();
        else this.say(response, has_failures);
      },
      execution_success: this.act(ended),
      execution_interrupted: ({ detail }) => {
        if (isOurs(detail.node_id)) this.say(t`Stopped.`);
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

  // The second half of a double click would act on captions that the first has changed.
  press(action) {
    return async (...parameters) => {
      if (this.isActing) return;
      this.isActing = true;
      await this.act(() => action(...parameters))();
      this.isActing = false;
    };
  }

  // An edit is saved when its box is left, which a press of any button does first.
  act(action) {
    return () =>
      Promise.all(this.saving)
        .then(action)
        .catch((error) => this.say(error.message, true));
  }

  async reload() {
    this.show(await route("captions", this.place));
  }

  show({ entries, terms }) {
    this.entries = entries;
    this.terms.show(terms);
    const names = new Set(entries.map(({ name }) => name));
    this.selected = new Set([...this.selected].filter((name) => names.has(name)));
    this.draw();
  }

  found() {
    const wanted = this.search.value.toLowerCase();
    return this.entries
      .filter(FILTERS[this.filter.value])
      .filter(({ name }) => this.terms.has(name))
      .filter(({ name, text }) => `${name}\n${text}`.toLowerCase().includes(wanted));
  }

  // A tick that the search or the filter hides does not count.
  ticked() {
    return this.found()
      .map(({ name }) => name)
      .filter((name) => this.selected.has(name));
  }

  draw() {
    const shown = this.paged(this.found());
    const names = new Set(shown.map(({ name }) => name));
    for (const [name, card] of this.cards) if (!names.has(name) && !card.isUnsaved) this.cards.delete(name);
    const parts = shown.map((entry) => {
      if (!this.cards.has(entry.name)) this.cards.set(entry.name, new ReviewCard(entry, this));
      return this.cards.get(entry.name).show(entry);
    });
    this.fill(parts);
    this.drawControls();
  }

  drawControls() {
    this.countInFilter(this.entries);
    const ticked = this.ticked().length;
    this.selectAll.textContent = ticked ? t`Select none` : t`Select all`;
    this.redo.textContent = t`Redo selected (${ticked})`;
    this.redo.disabled = !ticked;
    this.replace.disabled = !this.search.value;
    this.addTrigger.textContent = t`Add trigger (${this.withoutTrigger.length})`;
    this.addTrigger.hidden = !this.withoutTrigger.length;
  }

  get withoutTrigger() {
    return this.entries.filter(({ flags }) => flags.includes(NO_TRIGGER));
  }

  mendTriggers() {
    return this.replaceIn(this.withoutTrigger, {}, "captions_trigger");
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
    const at = this.entries.findIndex(({ name }) => name === entry.name);
    this.entries[at] = { ...entry, controls: this.entries[at].controls };
    this.flagDuplicates();
    clearTimeout(this.recounting);
    this.recounting = setTimeout(
      this.act(async () => this.terms.show((await route("captions", this.place)).terms)),
      RECOUNT_MS,
    );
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
    if (!holding.length) return this.say(t`No caption that can be edited holds “${old}”.`, true);
    const change = replacement ? t`“${old}” becomes “${replacement}”` : t`“${old}” is removed`;
    const effect = t`${change}, also in capitals and inside longer words. You can undo this.`;
    if (!(await confirm(t`Change ${captions(holding.length)}?`, [effect], t`Replace`))) return;
    this.search.value = "";
    await this.replaceIn(holding, { old, new: replacement });
  }

  // A tag needs no grammar, so only a word goes to the node's model first.
  async replaceTerm({ text, is_tag, has }, replacement) {
    const holding = this.entries.filter(({ name }) => has.has(name));
    if (is_tag) return this.replaceIn(holding, { old: text, new: replacement, whole: "tag" });
    const prompt = await this.promptWith({ reword: `${text}\n${replacement}` });
    this.say(t`Rewording the sentences with “${text}”. You see them before they are saved.`);
    this.rewording = { holding, change: { old: text, new: replacement, whole: "word" }, queued: this.queue(prompt) };
    await this.rewording.queued;
  }

  async offerRewording(promptId, sentences) {
    const { holding, change, queued } = this.rewording ?? {};
    if ((await queued)?.prompt_id !== promptId) return;
    const title = change.new ? t`Rename “${change.old}” to “${change.new}”` : t`Remove “${change.old}”`;
    const agreed = await askToSave(title, sentences);
    if (!agreed) return this.say(t`Nothing was changed.`);
    const { left } = await this.replaceIn(holding, { ...change, sentences: agreed });
    if (!left.length) return;
    this.search.value = change.old; // shows the captions that still have it
    this.refilter();
  }

  async replaceIn(entries, change, routeName = "captions_replace") {
    const versions = Object.fromEntries(entries.map(({ name, version }) => [name, version]));
    const request = { ...this.place, ...change, names: Object.keys(versions), versions };
    const replaced = await route(routeName, request);
    const { changed, notes } = replaced;
    await this.reload();
    this.say([t`Changed ${captions(changed)}. Undo… takes it back.`, ...notes].join("\n"), notes.length > 0);
    return replaced;
  }

  async promptWith(inputs) {
    const prompt = await app.graphToPrompt();
    const node = prompt.output[executionId(this.node)];
    if (!node) throw new Error(t`The node is muted or bypassed. Switch it on, since this needs its model.`);
    // A linked input may lead to another folder by now, so the run is given the one that is shown.
    Object.assign(node.inputs, this.place, inputs);
    return prompt;
  }

  queue(prompt) {
    return api.queuePrompt(0, prompt, { partialExecutionTargets: [executionId(this.node)] });
  }

  async redoSelected() {
    const names = this.ticked();
    const only = names.join("\n");
    const prompt = await this.promptWith({ only, limit: 0 });
    await route("captions_redo", { ...this.place, names, only });
    this.say(t`Queued ${captions(names.length)}.`);
    await this.queue(prompt);
    for (const name of names) this.selected.delete(name);
    this.draw();
  }

  async undoStep() {
    const { steps } = await route("captions_history", this.place);
    if (!steps.length) return this.say(t`There is nothing to undo.`);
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
      (await confirm(t`Close without saving?`, [t`Your edit is not saved for ${unsaved.join(", ")}.`], t`Close anyway`))
    )
      this.dialog.close();
  }
}

function captions(count) {
  return count === 1 ? t`1 caption` : t`${count} captions`;
}
