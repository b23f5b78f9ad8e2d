// Ties an answer to its node. An id will not do: ComfyUI gives it out again, and changes it in and out of subgraphs.
import { changeWithoutAStep } from "./graph_changes.js";
import { places } from "./places.js";

const TOKEN = "resident_llm_node";
const newToken = () => Math.random().toString(36).slice(2, 12);

export function giveIdentity(node) {
  node.properties[TOKEN] = newToken();
  const onConfigure = node.onConfigure;
  node.onConfigure = function (saved, ...more) {
    // A workflow that was saved without tokens gets the same ones each time it is opened.
    if (!saved.properties?.[TOKEN]) node.properties[TOKEN] = `node ${node.id}`;
    return onConfigure?.call(this, saved, ...more);
  };
}

// All places, each with the `key` of its answer.
export function keyedPlaces() {
  const all = places();
  const nodes = [...new Set(all.map(({ node }) => node))].sort((a, b) => Number(a.id) - Number(b.id));
  const isCopy = (node, index) => nodes.findIndex((other) => tokenOf(other) === tokenOf(node)) < index;
  const copies = nodes.filter(isCopy);
  if (copies.length)
    changeWithoutAStep(() => {
      for (const node of copies) node.properties[TOKEN] = newToken();
    });
  return all.map((place) => {
    const isFirstUse = all.find(({ node }) => node === place.node) === place;
    return { ...place, key: isFirstUse ? tokenOf(place.node) : `${tokenOf(place.node)} ${place.id}` };
  });
}

const tokenOf = (node) => node.properties[TOKEN];
