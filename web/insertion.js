// Puts LLM Write Prompt in the place of a prompt's text box, by the plan that comfyui/graph/insertion.py makes.

import { app } from "../../scripts/app.js";
import { confirm, route, shortName, size, toast, widgetOf } from "./common.js";
import { inOneStep } from "./graph_changes.js";
import { t, translated } from "./language.js";
import { connect, outletIn, placeWithId, share, socketOf } from "./outlets.js";
import { sourceOf, WRITE_PROMPT } from "./places.js";
import { bringIntoView, placeBeside } from "./placing.js";
import { labelOf } from "./translated_nodes.js";

const BYPASSED = 4; // a node's mode
const ROOM_FOR_THE_IDEA = 120;
const widgetAt = (/** @type {string[]} */ [id, name]) => sourceOf(placeWithId(id), name).widget;

// Undefined for a box that holds no generator's prompt.
export async function insertionFor(box) {
  const { output } = await app.graphToPrompt();
  const { widget } = box.source;
  const texts = Object.entries(output).flatMap(([id, { inputs }]) =>
    Object.keys(inputs)
      .filter((name) => typeof inputs[name] === "string")
      .map((name) => [id, name]),
  );
  const inputs = texts.filter((at) => widgetAt(at) === widget);
  const { plan } = await route("insertion", { graph: output, box: inputs });
  return plan ? new Insertion(box, inputs, plan, output) : undefined;
}

class Insertion {
  done = []; // sentences for the user

  constructor(box, inputs, plan, queued) {
    this.box = box;
    this.inputs = inputs; // of the queued graph, that get the box's text
    this.plan = plan;
    this.queued = queued;
    this.graph = box.source.node.graph;
  }

  // `offer` is one of the plan's, or none for the node's own model.
  async carryOut(offer) {
    if (offer?.download && !(await agreesTo(offer.download))) return;
    const { node } = this.box.source;
    await inOneStep(() => {
      this.writer = this.add(WRITE_PROMPT);
      this.writer.setSize([this.writer.size[0], this.writer.size[1] + ROOM_FOR_THE_IDEA]);
      this.takeTheText();
      this.wirePictures();
      const helpers = [this.wireDuration(), offer && this.useOffer(offer)].filter(Boolean);
      this.wireFurtherTexts();
      this.switchEnhancersOff();
      placeBeside(node, [this.writer, ...helpers]);
      if (node.type === "PrimitiveNode") this.graph.remove(node);
      this.graph.updateExecutionOrder(); // done later, it would be a further step for Undo
      app.canvas.selectItems([this.writer]);
      bringIntoView(this.writer);
    });
    toast([...this.done, t`Ctrl+Z takes it all back.`].join(" "), "success");
  }

  add(kind, values = {}) {
    const node = LiteGraph.createNode(kind);
    this.graph.add(node);
    setValues(node, values);
    return node;
  }

  takeTheText() {
    const { node, widget } = this.box.source;
    const { generator } = this.plan;
    setValues(this.writer, { idea: widget.value });
    const targets = node.type === "PrimitiveNode" ? targetsOf(node) : [{ node, input: node.getSlotFromWidget(widget) }];
    // ComfyUI falls back on these when the writer is bypassed, and they may still hold a template's sample.
    for (const [id, name] of this.inputs) setValues(placeWithId(id).node, { [name]: widget.value });
    for (const target of targets) connect(this.writer, 0, target);
    this.done.push(
      generator
        ? t`Your text is now the idea of LLM Write Prompt, which writes for ${generator}.`
        : t`Your text is now the idea of LLM Write Prompt. Choose its generator, since the graph does not tell.`,
    );
  }

  wirePictures() {
    const wired = [];
    for (const [name, inputs] of Object.entries(this.plan.pictures)) {
      const outlet = inputs.map((at) => outletIn(this.graph, at)).find(Boolean);
      const label = labelOf(this.writer, name);
      if (outlet && share(outlet, socketOf(this.writer, name))) wired.push(label);
      else this.done.push(t`Connect ${label} yourself, since a subgraph makes it from your pictures.`);
    }
    if (this.plan.has_unseen_pictures) this.done.push(t`It does not see the template's pictures, so describe them.`);
    if (wired.length) this.done.push(t`It sees ${wired.join(t` and `)}.`);
  }

  // A widget cannot be a link's source, so its number moves to a new node that feeds both.
  wireDuration() {
    if (!this.plan.duration) return undefined;
    const [seconds, at] = this.plan.duration;
    const own = socketOf(this.writer, "seconds");
    const outlet = at && outletIn(this.graph, at);
    setValues(this.writer, { seconds });
    if (!outlet) {
      this.done.push(t`seconds is ${seconds}, as long as the clip is now.`);
      return undefined;
    }
    const isANumber = outlet.node.type.startsWith("Primitive");
    const isTyped = outlet.input.link == null;
    const kind = outlet.input.type === "INT" ? "PrimitiveInt" : "PrimitiveFloat";
    const added = isTyped && !isANumber && this.add(kind, { value: seconds, control_after_generate: "fixed" });
    if (added) {
      added.title = t`Duration in seconds`;
      connect(added, 0, outlet);
    }
    const isShared = isANumber ? connect(outlet.node, 0, own) : share(outlet, own);
    this.done.push(isShared ? t`It follows the duration, now ${seconds} seconds.` : t`seconds is ${seconds}.`);
    return added;
  }

  wireFurtherTexts() {
    for (const [output, at] of Object.entries(this.plan.texts)) {
      const outlet = outletIn(this.graph, at);
      if (!outlet || outlet.input.link != null) continue;
      connect(this.writer, this.writer.findOutputSlot(output), outlet);
      this.done.push(t`It writes the ${labelOf(this.writer, output)} too.`);
      const widget = widgetAt(at) ?? outlet.node.getWidgetFromSlot(outlet.input);
      if (output === "lyrics" && widget?.value.trim()) this.keepLyrics(widget);
    }
    if (this.plan.keeps_a_negative) this.done.push(t`The negative prompt stays as it is.`);
  }

  keepLyrics(widget) {
    const lyrics = widget.value.trim().replace(/^(intro|verse|chorus)( \d)?(?=\n)/i, "[$&]");
    const idea = widgetOf(this.writer, "idea");
    idea.value = `${idea.value.trim()}\n\n${lyrics.startsWith("[") ? "" : "[Verse]\n"}${lyrics}`;
    this.done.push(t`Your lyrics are below the idea. Delete them to have new ones written.`);
  }

  switchEnhancersOff() {
    const { switches, bypassed } = this.plan;
    for (const { at, value } of switches) widgetAt(at).value = value;
    for (const id of bypassed) placeWithId(id).node.mode = BYPASSED;
    if (switches.length || bypassed.length) this.done.push(t`The template's own enhancer is switched off.`);
  }

  // A loader inside a subgraph is copied. ComfyUI loads the same file only once.
  useOffer({ label, clip, values }) {
    setValues(this.writer, values);
    this.done.push(t`It uses ${translated(label).replace("…", "")}.`);
    const own = socketOf(this.writer, "clip");
    const outlet = clip && outletIn(this.graph, clip);
    if (!clip || (outlet && share(outlet, own))) return undefined;
    const [id, output] = this.queued[clip[0]].inputs[clip[1]];
    const loader = this.add(this.queued[id].class_type, this.queued[id].inputs);
    connect(loader, output, own);
    return loader;
  }
}

function setValues(node, values) {
  for (const widget of node.widgets?.filter(({ name }) => name in values) ?? []) widget.value = values[widget.name];
}

function targetsOf({ graph, outputs }) {
  return outputs[0].links.map((id) => {
    const { target_id, target_slot } = graph.getLink(id);
    const node = graph.getNodeById(target_id);
    return { node, input: node.inputs[target_slot] };
  });
}

function agreesTo({ model, size: bytes, licence }) {
  const notes = [
    t`The first Run downloads ${shortName(model)}, which has ${size(bytes)}. It is a third party's conversion.`,
    t`It is under ${licence}.`,
  ];
  return confirm(t`Use the rewriter's GGUF?`, notes, t`Use it`);
}
