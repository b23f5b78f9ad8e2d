// Has a model write into a text box. The text streams over the box, and replaces the user's only once it is whole.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, confirm, element, route, shortName, size, toast } from "./common.js";
import { t, translated } from "./language.js";

const agreedModels = new Set(); // on other machines, until the page is closed

export async function write(box, request) {
  if (box.isBusy || !box.source) return;
  const id = `${api.clientId} ${performance.now()}`;
  const before = box.text;
  let isStopped = false;
  const stop = () => {
    isStopped = true;
    route("write_stop", { id }).catch(() => {}); // a server that is gone writes nothing
  };
  const cover = new Cover(box, stop);
  const listener = ({ detail }) => detail.id === id && (isStopped ? stop() : cover.show(detail));
  box.isBusy = true;
  api.addEventListener("resident_llm_text", listener);
  try {
    const reply = await writeOnceAgreed({ ...request, id, client_id: api.clientId });
    if (isStopped || !reply?.text) return;
    for (const warning of reply.warnings) toast(warning, "warn");
    if (box.text === before) box.replace(reply.text);
    else toast(t`The box has changed, so this was not put in: ${reply.text}`, "warn");
  } catch (error) {
    if (!isStopped) toast(error.message);
  } finally {
    api.removeEventListener("resident_llm_text", listener);
    cover.root.remove();
    box.isBusy = false;
  }
}

// Undefined if the user declines.
async function writeOnceAgreed(request) {
  const { model } = request;
  const reply = await route("write", { ...request, agreed: agreedModels.has(model), announce_download: true });
  if (reply.sends_to) {
    const notice = t`${model} runs at ${reply.sends_to}. Your text or image is sent there, and its owner may charge.`;
    if (!(await confirm(t`Send it to another machine?`, [notice], t`Send`))) return undefined;
    agreedModels.add(model);
    return writeOnceAgreed(request);
  }
  if (reply.download) {
    const notes = [
      t`The ✦ button writes with ${shortName(model)}, which is a download of ${size(reply.download)}. It is needed once.`,
      t`To use a model that you have already, cancel, and choose Model in the ✦ menu.`,
    ];
    return (await confirm(t`Download the model?`, notes, t`Download`)) ? route("write", request) : undefined;
  }
  return reply;
}

class Cover {
  constructor(box, stop) {
    this.text = element("div", { className: "rllm-cover-text" }, box.text);
    this.status = element("span", { className: "rllm-status" }, t`Starting`);
    const footer = element("div", { className: "rllm-row" }, this.status, button(t`Stop`, stop));
    this.root = element("div", { className: "rllm rllm-cover" }, this.text, footer);
    document.body.append(this.root);
    const follow = () => {
      if (!this.root.isConnected) return;
      // Undo builds the nodes anew, and the box is back afterwards.
      const isGone = !box.source && !box.workflow.changeTracker?._restoringState && !app.configuringGraph;
      if (isGone) {
        this.root.remove();
        return stop();
      }
      const { bounds } = box;
      this.root.hidden = !bounds;
      for (const side of bounds ? ["left", "top", "width", "height"] : []) this.root.style[side] = `${bounds[side]}px`;
      requestAnimationFrame(follow);
    };
    follow();
  }

  show({ status, text }) {
    this.status.textContent = this.status.title = translated(status);
    if (text) this.text.textContent = text;
    this.text.scrollTop = this.text.scrollHeight;
  }
}
