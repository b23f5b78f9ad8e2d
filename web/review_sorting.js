// The review of a sorted folder: each image's verdict, which the user can overrule before anything moves.

import { button, confirm, element, route } from "./common.js";
import { t, translated } from "./language.js";
import { GridDialog, line, openOnce, thumbnailUrl } from "./review_grid.js";

const NO_VERDICT = "no verdict";
const FILTERS = {
  Flagged: ({ is_dropped, reason, isMoved }) => !isMoved && (is_dropped || reason), // with those overruled
  Kept: ({ is_dropped, isMoved }) => !isMoved && !is_dropped,
  Moved: ({ isMoved }) => isMoved,
  All: () => true,
};

// `onMoved` gets the report of each move.
export function openSortingReview(node, lastPlace, onMoved) {
  const open = async (place) => new SortingReview(place, await route("sort", place), onMoved);
  return openOnce(node, ["folder", "recursive"], lastPlace, open);
}

class SortingReview extends GridDialog {
  working = Promise.resolve();

  constructor(place, listing, onMoved) {
    super(FILTERS);
    this.onMoved = onMoved;
    this.place = place;
    this.move = button(t`Move`, () => this.act(() => this.moveDropped()), t`With their captions and masks`);
    this.undo = button(t`Undo`, () => this.act(() => route("sort_undo", place)), t`Brings back all that was moved`);
    this.summary = element("span", { className: "rllm-status" });
    this.open(listing.folder, [line(this.filter)], [this.move, this.undo, this.summary]);
    this.take(listing);
    this.filter.value = ["Flagged", "Moved"].find((label) => this.entries.some(FILTERS[label])) ?? "All";
    this.draw();
    this.say(this.refusal, true);
  }

  take({ entries, moved, unjudged, refusal, rejected_folder }) {
    this.rejectedFolder = rejected_folder;
    this.refusal = refusal;
    const faulty = Object.entries(unjudged).map(([name, detail]) => ({ name, reason: NO_VERDICT, detail }));
    this.entries = [...faulty, ...entries, ...moved.map((name) => ({ name, isMoved: true }))];
  }

  // One at a time, since each takes the folder's lock.
  act(action) {
    this.working = this.working
      .then(async () => {
        const reply = await action();
        this.take(await route("sort", this.place));
        this.draw();
        if (reply) this.say(reply.report, !reply.is_whole);
        if (reply?.report) this.onMoved(reply.report);
      })
      .catch((error) => this.say(error.message, true));
  }

  get dropped() {
    return this.entries.filter(({ is_dropped }) => is_dropped).map(({ name }) => name);
  }

  draw() {
    this.fill(this.paged(this.entries.filter(FILTERS[this.filter.value])).map((entry) => this.card(entry)));
    this.countInFilter(this.entries);
    const moved = this.entries.filter(FILTERS.Moved).length;
    this.move.textContent = t`Move dropped (${this.dropped.length})…`;
    this.move.disabled = !this.dropped.length || Boolean(this.refusal);
    this.undo.textContent = t`Bring all back (${moved})`;
    this.undo.disabled = !moved;
    this.summary.textContent = t`${this.entries.filter(FILTERS.Kept).length} stay`;
  }

  card({ name, stamp, width, height, reason, detail, twin, ruling, is_dropped, isMoved }) {
    const folder = isMoved ? this.rejectedFolder : this.place.folder;
    const own = () => element("img", { loading: "lazy", alt: "", src: thumbnailUrl(folder, name, stamp) });
    const pictures = reason === NO_VERDICT ? [] : [own()];
    if (twin) {
      const src = thumbnailUrl(folder, twin, this.entries.find((entry) => entry.name === twin)?.stamp);
      pictures.push(element("img", { loading: "lazy", alt: "", src, title: t`${twin}, which stays` }));
    }
    const isOut = is_dropped || isMoved;
    const opposite = isOut ? t`Keep` : t`Drop`;
    const label = isMoved ? t`Bring back` : opposite;
    const overrule = () => route("sort_overrule", { ...this.place, name, ruling: isOut ? "keep" : "drop" });
    const toggle = Object.assign(
      button(label, () => this.act(overrule)),
      { ariaLabel: `${label} ${name}`, hidden: reason === NO_VERDICT },
    );
    const found = isOut ? t`Dropped` : t`Kept`;
    const ruled = isOut ? t`Dropped by you` : t`Kept by you`;
    const verdict = ruling ? ruled : found;
    const notes = [
      element("b", {}, isMoved ? t`Moved` : verdict),
      width && element("small", {}, `${width} × ${height}`),
      reason && element("span", { className: "rllm-flag" }, translated(reason)),
      detail && element("small", {}, translated(detail)),
    ];
    return element(
      "div",
      { className: isOut ? "rllm-file rllm-dropped" : "rllm-file" },
      element("div", { className: "rllm-pictures" }, ...pictures),
      element("div", { className: "rllm-row rllm-title", title: name }, element("b", {}, name), toggle),
      element("div", { className: "rllm-notes" }, ...notes.filter(Boolean)),
    );
  }

  async moveDropped() {
    const names = this.dropped;
    const effect = t`They go to ${this.rejectedFolder}, with their captions and masks. You can bring them back.`;
    if (!names.length || !(await confirm(t`Move ${names.length} of the images?`, [effect], t`Move`))) return null;
    const reply = await route("sort_apply", { ...this.place, names });
    this.filter.value = "Kept";
    return reply;
  }
}
