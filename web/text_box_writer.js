// Has a model write into a text box. The text streams over the box, and replaces the user's only once it is whole.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, route, toast } from "./common.js";

const agreedModels = new Set(); // on other machines, until the page is closed
const earlier = new WeakMap(); // by box: the text before, and what we put there
const busy = new WeakSet();

export const isBusy = (box) => busy.has(box);
export const canUndo = (box) => earlier.get(box)?.at(-1)?.written === box.value;

export function undo(box) {
  if (canUndo(box)) put(box, earlier.get(box).pop().before);
}

// As if typed, so that the widget hears of it and Ctrl+Z works.
function put(box, text) {
  box.focus();
  box.select();
  if (!document.execCommand(text ? "insertText" : "delete", false, text) || box.value !== text) {
    box.value = text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }
  app.canvas.emitBeforeChange();
  app.canvas.emitAfterChange();
}

export async function write(box, request) {
  if (busy.has(box)) return;
  const [id, before, workflow] = [`${api.clientId} ${performance.now()}`, box.value, app.extensionManager.workflow.activeWorkflow];
  const isStillThere = () => box.isConnected && workflow === app.extensionManager.workflow.activeWorkflow;
  let isStopped = false;
  const stop = () => ((isStopped = true), route("write_stop", { id }));
  const cover = new Cover(box, before, stop, isStillThere);
  const listener = ({ detail }) => detail.id === id && (isStopped ? stop() : cover.show(detail));
  const send = () => route("write", { ...request, id, client_id: api.clientId, agreed: agreedModels.has(request.model) });
  busy.add(box);
  api.addEventListener("resident_llm_text", listener);
  try {
    let reply = await send();
    if (reply.sends_to) {
      const notice = `${request.model} runs at ${reply.sends_to}. Your text or image is sent there, and its owner may charge for it.`;
      if (!(await confirm("Send it to another machine?", [notice], "Send"))) return;
      agreedModels.add(request.model);
      reply = await send();
    }
    if (isStopped) return;
    for (const warning of reply.warnings) toast(warning, "warn");
    if (!reply.text) return;
    if (!isStillThere() || box.value !== before) return toast(`The box has changed, so this was not put in: ${reply.text}`, "warn");
    put(box, reply.text);
    earlier.set(box, [...(earlier.get(box) ?? []), { before, written: box.value }]);
  } catch (error) {
    if (!isStopped) toast(error.message);
  } finally {
    api.removeEventListener("resident_llm_text", listener);
    cover.root.remove();
    busy.delete(box);
  }
}

class Cover {
  constructor(box, text, stop, isStillThere) {
    this.text = element("div", { className: "rllm-cover-text" }, text);
    this.status = element("span", { className: "rllm-status" }, "Starting");
    this.root = element("div", { className: "rllm rllm-cover" }, this.text, element("div", { className: "rllm-row" }, this.status, button("Stop", stop)));
    document.body.append(this.root);
    const follow = () => {
      if (!this.root.isConnected) return;
      if (!isStillThere()) return this.root.remove(), stop();
      const { left, top, width, height } = box.getBoundingClientRect();
      Object.assign(this.root.style, { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` });
      this.root.hidden = !width;
      requestAnimationFrame(follow);
    };
    follow();
  }

  show({ status, text }) {
    this.status.textContent = this.status.title = status;
    if (text) this.text.textContent = text;
    this.text.scrollTop = this.text.scrollHeight;
  }
}
