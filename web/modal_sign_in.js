// Signs in to Modal: on Modal's own page, or with a pasted token.

import { button, buttonRow, element, field, openDialog, route } from "./common.js";
import { t, translated } from "./language.js";

const POLL_MS = 400;

// Resolves to whether the user is now signed in.
export function signIn() {
  const steps = element("div", { className: "rllm-form" });
  const note = element("p");
  const token = field(t`Or paste a token from modal.com/settings/tokens`, {
    type: "password",
    placeholder: "ak-… as-…",
  });
  const pasted = token.querySelector("input");
  const actions = buttonRow(
    button(t`Cancel`, () => dialog.close()),
    element("button", { className: "rllm-button" }, t`Use the token`),
  );
  const begin = button(t`Sign in with Modal`, () => follow(""));
  const form = element("form", { className: "rllm-form" }, begin, steps, token, note, actions);
  const dialog = openDialog(t`Sign in to Modal`, form);
  const say = (text, className = "") => Object.assign(note, { textContent: text, className });
  let attempts = 0;

  function show({ address, code }) {
    if (!address) return;
    const link = element("a", { href: address, target: "_blank", rel: "noreferrer" }, address);
    const lines = [element("p", {}, t`Open `, link), code && element("p", {}, t`Enter `, element("b", {}, code))];
    const next = element("div", {}, ...lines);
    if (next.textContent !== steps.textContent) steps.replaceChildren(...next.childNodes);
    say(t`Waiting for you to finish there…`);
  }

  async function follow(text) {
    const attempt = ++attempts;
    steps.replaceChildren();
    say(t`Asking Modal…`);
    try {
      let state = await route("modal_sign_in", { token: text });
      while (!state.is_over) {
        show(state);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        state = await route("modal_sign_in_state", {});
        if (attempt !== attempts || !dialog.open) return;
      }
      if (state.problem) throw new Error(translated(state.problem));
      dialog.close("signed in");
    } catch (error) {
      steps.replaceChildren();
      say(error.message, "rllm-alert");
    }
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    if (pasted.value.trim()) follow(pasted.value);
    else pasted.focus();
  };
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      if (attempts) route("modal_sign_in_stop", {}).catch(() => {});
      resolve(dialog.returnValue === "signed in");
    }),
  );
}
