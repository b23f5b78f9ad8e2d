// One file in the review of a dataset. An edit is saved when its box is left.

import { button, element, route } from "./common.js";
import { t, translated } from "./language.js";
import { thumbnailUrl } from "./review_grid.js";
import { tagCompletion } from "./tag_completion.js";

export class ReviewCard {
  constructor(entry, review) {
    this.entry = entry;
    this.review = review;
    const { name } = entry;
    this.tick = element("input", {
      type: "checkbox",
      ariaLabel: t`Select ${name}`,
      onchange: () => review.select(name, this.tick.checked),
    });
    this.picture = element("img", { loading: "lazy", alt: "", onclick: () => this.tick.click() });
    this.box = element("textarea", {
      value: entry.text,
      ariaLabel: t`Caption of ${name}`,
      placeholder: t`No caption`,
      onblur: () => this.save(),
    });
    this.box.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.save();
    };
    this.box.oninput = () => this.drawNotes(t`Enter saves`);
    this.notes = element("div", { className: "rllm-notes" });
    const title = element("label", { className: "rllm-row", title: name }, this.tick, element("b", {}, name));
    const controls = entry.controls.map((control) => {
      const src = thumbnailUrl(review.place.control_folder, control);
      return element("img", { loading: "lazy", alt: "", src, title: t`Before: ${control}` });
    });
    const pictures = element("div", { className: "rllm-pictures" }, ...controls, this.picture);
    this.root = element(
      "div",
      { className: "rllm-file" },
      pictures,
      title,
      this.box,
      tagCompletion(this.box),
      this.notes,
    );
  }

  // A text box turns every kind of line break into one.
  get isUnsaved() {
    return this.box.value.trim() !== this.entry.text.replace(/\r\n?/g, "\n");
  }

  show(entry) {
    if (this.isUnsaved) this.onDisk = entry.version === this.entry.version ? null : entry;
    else this.take(entry);
    const source = thumbnailUrl(this.review.place.folder, entry.name, entry.stamp);
    if (this.picture.getAttribute("src") !== source) this.picture.src = source;
    this.tick.checked = this.review.selected.has(entry.name);
    this.drawNotes();
    return this.root;
  }

  take(entry) {
    this.entry = entry;
    this.onDisk = null;
    if (this.isUnsaved) this.box.value = entry.text;
    this.box.readOnly = !entry.is_editable;
  }

  // One at a time, since each must quote the version that the last one left.
  save() {
    const saving = Promise.resolve(this.saving)
      .then(() => this.send())
      .catch((error) => this.drawNotes("", error.message));
    this.saving = saving;
    this.review.saving.add(saving);
    saving.finally(() => this.review.saving.delete(saving));
  }

  async send() {
    if (!this.isUnsaved || this.onDisk) return;
    const { name, version } = this.entry;
    const { saved, entry, notes } = await route("captions_save", {
      ...this.review.place,
      name,
      version,
      text: this.box.value,
    });
    if (saved) this.entry = entry;
    else this.onDisk = entry;
    this.review.saved(entry, notes);
    this.drawNotes(saved ? t`Saved` : "");
  }

  // A click selects those words in the box, so that typing replaces them.
  mark(words, title) {
    const onclick = () => {
      const at = this.box.value.indexOf(words);
      this.box.focus();
      if (at >= 0) this.box.setSelectionRange(at, at + words.length);
    };
    return element("button", { type: "button", className: "rllm-mark", title, onclick }, words);
  }

  drawNotes(state = "", error = "") {
    const { flags, problem, is_corrected, earlier, doubtful, avoided, unknown } = this.entry;
    const alert = (text) => text && element("small", { className: "rllm-alert" }, translated(text));
    const mine = () => {
      this.entry = this.onDisk;
      this.onDisk = null;
      this.drawNotes();
      this.save();
    };
    const theirs = () => {
      this.take(this.onDisk);
      this.drawNotes();
    };
    const parts = [
      ...flags.map((flag) => element("span", { className: "rllm-flag" }, translated(flag))),
      ...doubtful.map((words) => this.mark(words, t`The model does not see this in the picture`)),
      ...avoided.map((words) => this.mark(words, t`This was to be avoided`)),
      ...unknown.map((tag) => this.mark(tag, t`This is no real tag`)),
      (state || is_corrected) && element("small", {}, state || t`Corrected by hand`),
      alert(error || problem),
      this.onDisk && alert(t`Not saved: the file has changed meanwhile. It now reads: ${this.onDisk.text}`),
      this.onDisk &&
        element("div", { className: "rllm-row" }, button(t`Save mine`, mine), button(t`Keep the file's`, theirs)),
      earlier && element("details", {}, element("summary", {}, t`Before`), earlier),
    ];
    this.notes.replaceChildren(...parts.filter(Boolean));
  }
}
