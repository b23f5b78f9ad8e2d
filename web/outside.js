// What our nodes say, on the outside of the subgraph that holds them.
// It floats under the node: a widget there would shift the saved values of the promoted ones.
import { app } from "../../scripts/app.js";
import { AnswerView } from "./answer_view.js";
import { element, executionId } from "./common.js";
import { leavingSign, showWhereTo } from "./leaving.js";
import { ANSWERING } from "./panels.js";
import { boardOf } from "./runs.js";

const cards = new Map(); // by the subgraph's node
const layer = element("div", { className: "rllm rllm-layer" });

function oursIn(node, depth = 0) {
  if (!node.subgraph || depth > 20) return ANSWERING.includes(node.comfyClass) ? [node] : [];
  return node.subgraph.nodes.flatMap((inner) => oursIn(inner, depth + 1));
}

export function drawOutsides() {
  const holders = (app.canvas?.graph?.nodes ?? []).filter((node) => node.subgraph && oursIn(node).length);
  for (const [node, { root }] of cards) if (!holders.includes(node) && cards.delete(node)) root.remove();
  for (const node of holders) {
    if (!cards.has(node)) addCard(node);
    const { view, sign } = cards.get(node);
    const [, answer] = [...boardOf()].findLast(([id]) => id.startsWith(`${executionId(node)}:`)) ?? [];
    view.show(answer);
    view.root.hidden = !answer || Boolean(node.flags.collapsed);
    showWhereTo(sign, oursIn(node));
  }
}

function addCard(node) {
  const [view, sign] = [new AnswerView(), leavingSign()];
  const root = element("div", { className: "rllm-outside" }, sign, view.root);
  if (!layer.isConnected) app.canvas.canvas.after(layer);
  layer.append(root);
  cards.set(node, { view, sign, root });
  const follow = () => {
    if (!root.isConnected) return;
    const { scale, offset } = app.canvas.ds;
    const [x, y] = [node.pos[0] + offset[0], node.pos[1] + offset[1] + (node.flags.collapsed ? 0 : node.size[1]) + 12];
    Object.assign(root.style, { width: `${Math.max(node.size[0], 300)}px`, transform: `scale(${scale}) translate(${x}px, ${y}px)` });
    requestAnimationFrame(follow);
  };
  follow();
}
