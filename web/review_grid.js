// What the reviews of captions and of a sorting share: a dialog with a grid, a page at a time, and a message.

import { api } from "../../scripts/api.js";
import { button, element, openDialog } from "./common.js";
import { t, translated } from "./language.js";
import { placeOf, sourceOf } from "./places.js";

const PAGE = 48;
let isOpening = false;

// `open` gets the node's values for those inputs. One that is only known in a run has the value of the last.
export async function openOnce(node, inputs, lastPlace, open) {
  if (isOpening || document.querySelector(".rllm-review")) return; // the second half of a double click
  const values = inputs.map((name) => [name, knownValue(placeOf(node), name) ?? lastPlace?.[name]]);
  const [unknown] = values.find(([name, value]) => value === undefined && name !== "trigger_word") ?? [];
  if (unknown) throw new Error(t`${unknown} comes from another node. Run the workflow once, then review.`);
  isOpening = true;
  try {
    await open(Object.fromEntries(values));
  } finally {
    isOpening = false;
  }
}

// LLM Sort Folder passes its own folder on.
function knownValue(place, name) {
  const source = sourceOf(place, name);
  if (source.widget) return source.widget.value;
  return source.node.comfyClass === "ResidentLLMSortFolder" ? knownValue(source, "folder") : undefined;
}

export function thumbnailUrl(folder, name, stamp = "") {
  return api.apiURL(`/resident_llm/captions_thumbnail?${new URLSearchParams({ folder, name, stamp })}`);
}

export const line = (...parts) => element("div", { className: "rllm-row" }, ...parts);

export class GridDialog {
  page = 0;
  message = element("div", { className: "rllm-message", role: "status" });
  position = element("span", { className: "rllm-position" });
  grid = element("div", { className: "rllm-grid" });

  // `filters` are tests of an entry, by their labels.
  constructor(filters) {
    this.filters = filters;
    const options = Object.keys(filters).map((value) => element("option", { value }));
    this.filter = element("select", { ariaLabel: t`Show`, onchange: () => this.refilter() }, ...options);
  }

  open(title, above, buttons) {
    const footer = line(
      ...buttons,
      button("‹", () => this.turn(-1), t`Previous page`),
      this.position,
      button("›", () => this.turn(1), t`Next page`),
      button(t`Close`, () => this.close()),
    );
    this.dialog = openDialog(title, ...above, this.grid, this.message, footer);
    this.dialog.classList.add("rllm-review");
    this.dialog.addEventListener("cancel", (event) => {
      event.preventDefault();
      this.close();
    });
  }

  draw() {}

  close() {
    this.dialog.close();
  }

  say(text, isError = false) {
    this.message.textContent = translated(text);
    this.message.classList.toggle("rllm-alert", isError);
  }

  refilter() {
    this.page = 0;
    this.draw();
  }

  turn(step) {
    this.page += step;
    this.draw();
    this.grid.scrollTop = 0;
  }

  countInFilter(entries) {
    for (const option of this.filter.options) {
      const label = translated(option.value.toLowerCase()); // the table has each as its flag is spelt
      const count = entries.filter(this.filters[option.value]).length;
      option.textContent = `${label[0].toUpperCase()}${label.slice(1)} (${count})`;
    }
  }

  // Those of `found` that are on the page.
  paged(found) {
    this.page = Math.max(0, Math.min(this.page, Math.ceil(found.length / PAGE) - 1));
    const first = this.page * PAGE;
    const shown = found.slice(first, first + PAGE);
    this.position.textContent = found.length ? t`${first + 1}–${first + shown.length} of ${found.length}` : "0";
    return shown;
  }

  // Putting back the same cards would take the cursor out of the one that is being edited.
  fill(parts) {
    if (!parts.length) this.grid.replaceChildren(element("small", {}, t`Nothing to show.`));
    else if (parts.length !== this.grid.children.length || parts.some((part, at) => part !== this.grid.children[at]))
      this.grid.replaceChildren(...parts);
  }
}
