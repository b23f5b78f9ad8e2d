// What ComfyUI's own translation of nodes leaves in English.
import { hasTranslations, translated } from "./language.js";

const EXAMPLE_NOTE = "resident_llm_example"; // a property of the notes in our examples

// Only the label changes, so that a workflow stores the same values in every language.
export function translateChoices(node) {
  if (!hasTranslations()) return;
  const combos = (node.widgets ?? []).filter(({ type, name }) => type === "combo" && !name.startsWith("control_"));
  for (const widget of combos) widget.options.getOptionLabel = translated;
}

export function translateExampleNotes(workflow) {
  const notes = (workflow.nodes ?? []).filter(({ properties }) => properties?.[EXAMPLE_NOTE]);
  for (const note of notes) note.widgets_values = note.widgets_values.map(translated);
}
