// LLM Judge's button that has the writer revise the prompt of the best picture.

import { app } from "../../scripts/app.js";
import { button, reporting, toast } from "./common.js";
import { t } from "./language.js";
import { placeWithId } from "./outlets.js";
import { WRITE_PROMPT } from "./places.js";
import { versionsOf } from "./versions.js";

export class Mending {
  constructor() {
    const send = reporting(() => this.send());
    this.button = button(t`Send to the writer`, send);
    this.button.hidden = true;
  }

  show(place, answer) {
    this.place = place;
    this.mending = answer.running ? undefined : answer.items[0]?.mending;
    this.button.hidden = !this.mending?.change;
    this.button.title = t`Has it revise the best picture's prompt. ${this.mending?.change}`;
  }

  async send() {
    const { change, best, of } = this.mending;
    const { output } = await app.graphToPrompt();
    const id = nearestWriter(output, this.place.id);
    if (!id) throw new Error(t`No LLM Write Prompt leads to these images. Connect change to an edit model instead.`);
    const versions = versionsOf(placeWithId(id).node);
    await versions.askFor(change, best / of);
    if (versions.change.value) throw new Error(t`The prompt was not revised. LLM Write Prompt says why.`);
    toast(t`The prompt is revised and kept. Run again to see its picture.`, "success");
  }
}

function nearestWriter(graph, judge) {
  const sources = (inputs) => inputs.filter(Array.isArray).map(([id]) => id);
  const reached = new Set(sources([graph[judge]?.inputs.images]));
  for (const id of reached) {
    if (graph[id]?.class_type === WRITE_PROMPT) return id;
    for (const source of sources(Object.values(graph[id]?.inputs ?? {}))) reached.add(source);
  }
}
