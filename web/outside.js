// What our nodes say, on the outside of the subgraph that holds them.
// It floats under the node: a widget there would shift the saved values of the promoted ones.

import { app } from "../../scripts/app.js";
import { AnswerView, keepKeysFromTheCanvas } from "./answer_view.js";
import { boardOf } from "./boards.js";
import { button, element } from "./common.js";
import { keptAnswers } from "./kept_answer.js";
import { t } from "./language.js";
import { leavingSign, showWhereTo } from "./leaving.js";
import { Mending } from "./mending.js";
import { versionsOf } from "./versions.js";

const cards = new Map(); // by the subgraph's node
const layer = element("div", { className: "rllm rllm-layer" });
keepKeysFromTheCanvas(layer);

export function drawOutsides(places) {
  const inside = (node) => places.filter(({ holders }) => holders.includes(node));
  const holders = (app.canvas?.graph?.nodes ?? []).filter((node) => node.subgraph && inside(node).length);
  for (const [node, { root }] of cards) if (!holders.includes(node) && cards.delete(node)) root.remove();
  for (const node of holders) {
    if (!cards.has(node)) addCard(node);
    const card = cards.get(node);
    const { view, sign, keptSign, mending } = card;
    const asking = inside(node).filter((place) => !keptAnswers(place).length);
    const [shownKey, answer] = [...boardOf()].findLast(([key]) => asking.some((place) => place.key === key)) ?? [];
    view.show(answer);
    view.root.hidden = !answer || Boolean(node.flags.collapsed);
    card.kept = inside(node).filter((place) => !asking.includes(place));
    keptSign.hidden = !card.kept.length;
    mending.show(
      asking.find(({ key }) => key === shownKey),
      view.answer,
    );
    showWhereTo(sign, asking);
  }
}

function addCard(node) {
  const mending = new Mending();
  const view = new AnswerView(mending.button);
  const sign = leavingSign();
  const release = () => {
    for (const place of cards.get(node).kept) versionsOf(place.node).kept.stopKeeping();
  };
  const keptSign = element(
    "div",
    { className: "rllm-row", hidden: true },
    element("span", { className: "rllm-kept-sign", title: t`A new idea is not used` }, t`Kept: no model runs`),
    button(t`Let the model write`, release, t`Your texts stay, inside the subgraph`),
  );
  const root = element("div", { className: "rllm-outside" }, sign, keptSign, view.root);
  if (!layer.isConnected) app.canvas.canvas.after(layer);
  layer.append(root);
  cards.set(node, { view, sign, keptSign, mending, root });
  const follow = () => {
    if (!root.isConnected) return;
    const { scale, offset } = app.canvas.ds;
    const x = node.pos[0] + offset[0];
    const y = node.pos[1] + offset[1] + (node.flags.collapsed ? 0 : node.size[1]) + 12;
    root.style.width = `${Math.max(node.size[0], 300)}px`;
    root.style.transform = `scale(${scale}) translate(${x}px, ${y}px)`;
    requestAnimationFrame(follow);
  };
  follow();
}
