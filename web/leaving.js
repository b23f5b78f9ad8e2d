// The sign on a node whose data leaves this machine. It goes by the values that a run would get.

import { element, widgetOf } from "./common.js";
import { destinationOf } from "./endpoints.js";
import { keptAnswers } from "./kept_answer.js";
import { t } from "./language.js";
import { isSkipped, sourceOf, WRITE_PROMPT, WRITE_STORY } from "./places.js";

export const leavingSign = () => element("span", { className: "rllm-modal-sign", hidden: true });

export function showWhereTo(sign, places) {
  const text = [...new Set(places.map(whereTo).filter(Boolean))].join(". ");
  if (sign.textContent !== text) sign.textContent = sign.title = text;
  sign.hidden = !text;
}

function whereTo(place) {
  if (isSkipped(place)) return "";
  const models = ["model", "tagger"].filter((name) => widgetOf(place.node, name));
  const text = models.map((name) => whereItsModelIs(place, name)).find(Boolean) ?? "";
  if (!text || !keptAnswers(place).length) return text;
  const canRevise = [WRITE_PROMPT, WRITE_STORY].includes(place.node.comfyClass);
  return canRevise ? t`To revise: ${text[0].toLowerCase()}${text.slice(1)}` : "";
}

function whereItsModelIs(place, name) {
  const toggle = sourceOf(place, "run_on_modal").widget;
  if (!toggle) return t`May run on Modal, billed`; // another node decides
  if (toggle.value) return t`Runs on Modal, billed`;
  // A node of another pack that gives a model's name most likely has it in a widget.
  const { node, widget } = sourceOf(place, name);
  const names = widget ? [widget] : (node.widgets ?? []);
  const host = names.map(({ value }) => destinationOf(String(value))).find(Boolean);
  if (!host) return "";
  return widget ? t`Sends to ${host}` : t`May send to ${host}`;
}
