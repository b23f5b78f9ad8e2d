// A node's variations, in its properties. comfyui/saved/variations.py reads them there.
import { changeWithoutAStep } from "./graph_changes.js";

const PROPERTY = "resident_llm_variations";

// Only for the open workflow, so a run in another tab is stored when the user comes back to it.
export function storeVariations(place, answer, allPlaces) {
  if (!answer?.unstored) return;
  const [record] = answer.unstored;
  answer.unstored = null;
  const { properties } = place.node;
  const otherUses = allPlaces.filter(({ node, id }) => node === place.node && id !== place.id).map(({ id }) => id);
  const entries = Object.entries(properties[PROPERTY] ?? {}).filter(([id]) => otherUses.includes(id));
  if (record) entries.push([place.id, record]);
  const records = entries.length ? Object.fromEntries(entries) : undefined;
  if (JSON.stringify(records) === JSON.stringify(properties[PROPERTY])) return;
  changeWithoutAStep(() => {
    if (records) properties[PROPERTY] = records;
    else delete properties[PROPERTY];
  });
}

// As a run would show them. A workflow can hold anything, so each is made text.
export function storedOutput({ node, id }) {
  const records = node.properties[PROPERTY] ?? {};
  const record = records[id] ?? Object.values(records)[0];
  if (!Array.isArray(record?.answers)) return undefined;
  const items = record.answers.map((answer) => ({
    response: String(answer?.response ?? ""),
    reasoning: String(answer?.reasoning ?? ""),
    metadata: { kept: true, warnings: Array.isArray(answer?.warnings) ? answer.warnings.map(String) : [] },
  }));
  return { resident_llm: items, resident_llm_count: [Number(record.count) || 1] };
}
