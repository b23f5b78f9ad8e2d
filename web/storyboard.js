// A story as a card for each shot. The story is one text, in the JSON of tasks/story/storyboard.py, and each change
// to a card makes a kept version of it.

import { button, element, reporting } from "./common.js";
import { t, translated } from "./language.js";
import { isRevising, revise } from "./revisions.js";

const MOST_SHOTS = 60;
const LEAST_SECONDS = 0.1;
const MOST_SECONDS = 3600;

// A workflow can hold anything.
function parsed(text) {
  try {
    const story = JSON.parse(text);
    return story.shots.length && story.shots.every((shot) => shot.seconds > 0) ? story : null;
  } catch {
    return null;
  }
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export class Storyboard {
  text = null; // that the cards show
  story = null;

  constructor(node, kept) {
    this.node = node;
    this.kept = kept;
    this.cards = element("fieldset");
    this.root = element("div", { className: "rllm-scroller rllm-story", hidden: true }, this.cards);
    this.root.dataset.captureWheel = "true";
  }

  show(place, answer) {
    const written = answer.finished ? answer.items[0]?.response : undefined;
    const text = this.kept.answers[0] ?? written ?? "";
    if (text !== this.text) {
      Object.assign(this, { text, story: parsed(text) });
      this.draw();
    }
    this.root.hidden = !this.story;
    this.cards.disabled = isRevising(place); // the revision would undo a change that was made meanwhile
  }

  draw() {
    const { scrollTop } = this.root;
    this.cards.replaceChildren(...(this.story?.shots ?? []).map((shot, at) => this.card(shot, at)));
    this.root.scrollTop = scrollTop;
    this.drawTimes();
  }

  drawTimes() {
    let start = 0;
    for (const [at, shot] of (this.story?.shots ?? []).entries()) {
      const card = this.cards.children[at];
      card.querySelector(".rllm-shot-time").textContent = t`at ${clock(start)}`;
      start += shot.seconds;
      const notice = card.querySelector(".rllm-doubts");
      notice.textContent = this.doubtsAbout(shot).map(translated).join("\n");
      notice.hidden = !notice.textContent;
    }
  }

  doubtsAbout({ prompt, error, seconds, seconds_of_speech, warnings }) {
    const longest = this.story.longest_seconds;
    return [
      error || (!String(prompt ?? "").trim() && t`A Run leaves this shot out while it is blank.`),
      seconds_of_speech > seconds && t`Its lines need ${seconds_of_speech} seconds.`,
      longest > 0 && seconds > longest && t`Beyond ${longest} seconds, the generator may repeat the action.`,
    ]
      .concat(warnings)
      .filter(Boolean);
  }

  // So that a Run in the middle of typing gets what is typed.
  type(change) {
    if (!this.kept.answers.length) this.kept.keepShown();
    change(this.story.shots);
    this.text = JSON.stringify(this.story);
    this.kept.source.widget.value = this.text;
  }

  // Makes what has been typed a version, and a step for Undo.
  save() {
    const { text } = this;
    this.kept.write([text], (texts) => texts.remember([text]));
  }

  edit(change) {
    this.kept.remember();
    if (!this.kept.answers.length) this.kept.keepShown();
    change(this.story.shots);
    this.text = JSON.stringify(this.story);
    this.save();
  }

  rearrange(change) {
    this.edit(change);
    this.draw();
  }

  card(shot, at) {
    const number = at + 1;
    const keyframe = element("details", {}, element("summary", {}, t`Keyframe`), this.box(shot, "keyframe_prompt"));
    return element(
      "section",
      { className: "rllm-shot", ariaLabel: t`Shot ${number}` },
      this.heading(shot, at),
      element("p", { className: "rllm-doubts" }),
      this.box(shot, "prompt"),
      this.changeRow(shot, number),
      keyframe,
    );
  }

  heading(shot, at) {
    const limits = { min: LEAST_SECONDS, max: MOST_SECONDS, step: "any" };
    const seconds = element("input", { type: "number", ariaLabel: t`Seconds`, value: shot.seconds, ...limits });
    seconds.onchange = () => {
      if (seconds.value && seconds.checkValidity()) this.edit(() => (shot.seconds = seconds.valueAsNumber));
      seconds.value = String(shot.seconds);
      this.drawTimes();
    };
    const turn = () => this.rearrange(() => (shot.is_cut = !shot.is_cut));
    const link = button(shot.is_cut ? t`Cut` : t`Continues`, turn, t`Whether it goes on from the shot before`);
    const add = button(t`Add`, () => this.add(at + 1), t`Add a shot after this one`);
    const remove = button(t`Remove`, () => this.rearrange((shots) => shots.splice(at, 1)));
    add.disabled = this.story.shots.length >= MOST_SHOTS;
    remove.disabled = this.story.shots.length === 1;
    const time = element("span", { className: "rllm-status rllm-shot-time" });
    const title = element("b", {}, t`Shot ${at + 1}`);
    return element("div", { className: "rllm-row" }, title, time, seconds, t`s`, link, add, remove);
  }

  add(at) {
    const { seconds } = this.story.shots[at - 1];
    this.rearrange((shots) => shots.splice(at, 0, { seconds, is_cut: true, prompt: "", keyframe_prompt: "" }));
    this.cards.children[at].querySelector("input:not([type=number])").focus();
  }

  box(shot, name) {
    const isPrompt = name === "prompt";
    const box = element("textarea", { ariaLabel: isPrompt ? t`Prompt` : t`Keyframe prompt`, spellcheck: false });
    box.value = String(shot[name] ?? "");
    box.placeholder = isPrompt ? t`Type the prompt, or have it written below.` : "";
    box.onfocus = () => this.kept.remember();
    const outdated = isPrompt ? { action: "", error: "", warnings: [] } : {}; // they were about the model's prompt
    box.oninput = () => this.type(() => Object.assign(shot, { [name]: box.value }, outdated));
    box.onchange = () => {
      this.save();
      this.drawTimes();
    };
    return box;
  }

  // A change that fails stays in its box, since the cards are drawn anew only for a new story.
  changeRow(shot, number) {
    const isBlank = !String(shot.prompt ?? "").trim();
    const placeholder = isBlank ? t`What happens in this shot?` : t`Change it: at night, a close-up`;
    const change = element("input", { ariaLabel: t`Change`, placeholder, value: isBlank ? (shot.action ?? "") : "" });
    const ask = reporting(async () => {
      if (!change.value.trim()) return change.focus();
      if (!this.kept.answers.length) this.kept.keepShown();
      this.kept.remember();
      this.cards.disabled = true;
      await revise(this.node, change.value.trim(), () => this.kept.answers[0], { shot: String(number) });
    });
    change.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing && !event.ctrlKey && !event.metaKey) ask();
    };
    return element("div", { className: "rllm-row" }, change, button(isBlank ? t`Write` : t`Revise`, ask));
  }
}
