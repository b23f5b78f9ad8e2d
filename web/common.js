// Small helpers. All text goes in as text nodes, so nothing that a model or a file name says can become markup.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { t, translated } from "./language.js";
import { askForOwnerCode, ownerHeaders } from "./owner.js";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export function button(label, onclick, title = "") {
  return element("button", { type: "button", className: "rllm-button", onclick, title }, label);
}

// A row whose buttons stand at its right end, as at the foot of a dialog.
export function buttonRow(...parts) {
  return element("div", { className: "rllm-row rllm-end" }, ...parts);
}

export function field(label, properties) {
  return element("label", {}, label, element("input", { type: "text", autocomplete: "off", ...properties }));
}

export function toast(detail, severity = "error") {
  app.extensionManager.toast.add({ severity, summary: "Resident LLM", detail: translated(detail), life: 12000 });
}

export const reporting = (action) => () => action().catch((error) => toast(error.message));

export function size(bytes) {
  return bytes >= 2 ** 29 ? `${(bytes / 2 ** 30).toFixed(1)} GiB` : `${Math.round(bytes / 2 ** 20)} MiB`;
}

export function shortName(name) {
  return name.replace(/(@[0-9a-f]{7})[0-9a-f]{33}/, "$1");
}

// With `signal`, the request can be broken off, and ComfyUI then stops working on it.
export async function route(name, body, { signal = undefined, hasTypedCode = false } = {}) {
  const headers = { "Content-Type": "application/json", ...ownerHeaders() };
  const options = body && { method: "POST", headers, signal, body: JSON.stringify(body) };
  const response = await api.fetchApi(`/resident_llm/${name}`, options);
  const reply = await response.json().catch(() => ({}));
  if (reply.needs_owner_code && (await askForOwnerCode(hasTypedCode)))
    return route(name, body, { signal, hasTypedCode: true });
  if (!response.ok) throw new Error(translated(reply.error) ?? t`ComfyUI answered ${response.status}.`);
  return reply;
}

export function openDialog(title, ...content) {
  const dialog = element("dialog", { className: "rllm rllm-dialog" }, element("h3", {}, title), ...content);
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("keydown", (event) => event.stopPropagation()); // typing must not trigger canvas shortcuts
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// A dialog's line for progress and for what went wrong.
export function say(note, text, isProblem = false) {
  Object.assign(note, { textContent: translated(text), className: isProblem ? "rllm-alert" : "" });
}

// `submit` gets the fields, a way to tell of its progress, and the signal of Cancel. Unless it gives `false`, the
// dialog then closes. It stays open while something fails, so that nothing has to be typed again.
export function openForm(title, fields, label, submit) {
  const note = element("p");
  const done = element("button", { className: "rllm-button" }, label);
  const cancel = button(t`Cancel`, () => dialog.close());
  const actions = buttonRow(cancel, done);
  const form = element("form", { className: "rllm-form" }, ...fields, note, actions);
  const dialog = openDialog(title, form);
  const cancelling = new AbortController();
  dialog.addEventListener("close", () => cancelling.abort());
  form.onsubmit = async (event) => {
    event.preventDefault();
    done.disabled = true;
    try {
      const isDone = (await submit(new FormData(form), (text) => say(note, text), cancelling.signal)) !== false;
      say(note, "");
      if (isDone) dialog.close();
    } catch (error) {
      say(note, error.message, true);
    }
    done.disabled = false;
  };
}

// `answer` gives the label that was pressed, or "" for Escape.
export function openQuestion(title, paragraphs, labels) {
  const choices = labels.map((label) => button(label, () => dialog.close(label)));
  const text = paragraphs.map((paragraph) => element("p", {}, paragraph));
  const dialog = openDialog(title, ...text, buttonRow(...choices));
  return {
    dialog,
    answer: new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue))),
  };
}

export async function confirm(title, paragraphs, yes) {
  return (await openQuestion(title, paragraphs, [t`Cancel`, yes]).answer) === yes;
}

export function row(name, detail, action) {
  return element(
    "div",
    { className: "rllm-entry" },
    element("span", {}, element("b", {}, shortName(name)), element("small", {}, detail)),
    action,
  );
}

export function widgetOf(node, name) {
  return node?.widgets?.find((widget) => widget.name === name);
}

export function setWidget(node, name, value) {
  const widget = widgetOf(node, name);
  app.canvas.emitBeforeChange(); // a step of its own for Undo
  widget.value = value;
  widget.callback?.(value);
  app.canvas.emitAfterChange();
  node.graph?.change();
}

export function isLinked(node, name) {
  return node.inputs.find((input) => input.name === name)?.link != null;
}

// Inside subgraphs, it is a path such as "12:3".
export function executionId(wanted, graph = app.graph) {
  if (graph.nodes.includes(wanted)) return String(wanted.id);
  for (const { id, subgraph } of graph.nodes) {
    const inner = subgraph && executionId(wanted, subgraph);
    if (inner) return `${id}:${inner}`;
  }
}
