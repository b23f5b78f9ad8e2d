// The sign on a node whose data leaves this machine.
import { element, isLinked, widgetOf } from "./common.js";
import { destinationOf } from "./endpoints.js";

export const leavingSign = () => element("span", { className: "rllm-modal-sign", hidden: true });

export function showWhereTo(sign, nodes) {
  const text = [...new Set(nodes.map(whereTo).filter(Boolean))].join(". ");
  if (sign.textContent !== text) sign.textContent = sign.title = text;
  sign.hidden = !text;
}

function whereTo(node) {
  if (String(widgetOf(node, "kept_answer")?.value ?? "").trim()) return "";
  // A toggle that another node drives may be on, whatever it shows.
  if (widgetOf(node, "run_on_modal").value || isLinked(node, "run_on_modal")) return "Runs on Modal, billed";
  const source = isLinked(node, "model") && node.getInputNode(node.findInputSlot("model"));
  const host = destinationOf(String((source?.widgets?.[0] ?? widgetOf(node, "model")).value));
  return host && `Sends to ${host}`;
}
