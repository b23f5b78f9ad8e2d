// What ComfyUI's own translation of nodes leaves in English.
import { hasTranslations, translated } from "./language.js";

const EXAMPLE_NOTE = "resident_llm_example"; // a property of the notes in our examples

export function translateNode(node) {
  if (!hasTranslations()) return;
  translateChoices(node);
  translatePlaceholders(node);
}

// The name of an input or output, as its node shows it.
export function labelOf(node, name) {
  if (!hasTranslations()) return name;
  const slot = [...node.inputs, ...node.outputs].find((one) => one.name === name);
  return slot?.label ?? slot?.localized_name ?? name;
}

function translatePlaceholders(node) {
  for (const widget of (node.widgets ?? []).filter(({ element }) => element?.placeholder)) {
    const { placeholder } = widget.element;
    const text = placeholder === widget.name ? widget.label : translated(placeholder);
    widget.element.placeholder = widget.options.placeholder = text;
  }
}

// Only the label changes, so that a workflow stores the same values in every language.
function translateChoices(node) {
  const combos = (node.widgets ?? []).filter(({ type, name }) => type === "combo" && !name.startsWith("control_"));
  for (const widget of combos) widget.options.getOptionLabel = translated;
}

export function translateExampleNotes(workflow) {
  const notes = (workflow.nodes ?? []).filter(({ properties }) => properties?.[EXAMPLE_NOTE]);
  for (const note of notes) note.widgets_values = note.widgets_values.map(translated);
}
