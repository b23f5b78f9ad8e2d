// The owner's code, for a page that is not in a browser on ComfyUI's own machine: Docker, a tunnel, another PC.

import { button, buttonRow, element, openDialog } from "./common.js";
import { t } from "./language.js";

const STORAGE = "resident-llm-owner-code";
let asking = null;

export function ownerHeaders() {
  const code = localStorage.getItem(STORAGE);
  return code ? { "X-Resident-LLM-Owner": code } : {};
}

// Resolves to whether a code was typed. Calls that are refused together share one dialog.
export function askForOwnerCode(wasWrong) {
  asking ??= openCodeDialog(wasWrong).finally(() => (asking = null));
  return asking;
}

function openCodeDialog(wasWrong) {
  const field = element("input", { ariaLabel: t`Owner's code`, autocomplete: "off", spellcheck: false });
  const accept = () => {
    const code = field.value.match(/[0-9a-f]{32}/)?.[0]; // the console's whole line will do
    if (!code) {
      problem.textContent = t`The code has 32 letters and digits.`;
      return;
    }
    localStorage.setItem(STORAGE, code);
    dialog.close("typed");
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // it would press the button that had the focus before
    accept();
  };
  const problem = element("p", { className: "rllm-alert" }, wasWrong ? t`That was not the code.` : "");
  const dialog = openDialog(
    t`Is this your ComfyUI?`,
    element("p", {}, t`Only its owner can change this. ComfyUI's console has just shown the owner's code.`),
    element("p", {}, t`Paste it here. This browser remembers it.`),
    field,
    problem,
    buttonRow(
      button(t`Cancel`, () => dialog.close()),
      button(t`Continue`, accept),
    ),
  );
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "typed")));
}
