// The dialog in which a step of a dataset's history is chosen, with the files that undoing it would change.

import { button, buttonRow, element, openDialog } from "./common.js";
import { t, translated } from "./language.js";

const MOST_NAMES = 200;

// Gives the step that the user confirmed, or nothing.
export function chooseStep(steps) {
  const options = steps.map(({ step, what }) => element("option", { value: step }, translated(what)));
  const choice = element("select", { ariaLabel: t`Step` }, ...options);
  const effects = element("div", { className: "rllm-effects" });
  const chosen = () => steps.find(({ step }) => step === choice.value);

  // Undos are passed over at first, so that undoing again goes further back.
  choice.value = (steps.find(({ kind }) => kind !== "undo") ?? steps[0]).step;
  choice.onchange = () => effects.replaceChildren(...effectsOf(chosen()));
  choice.onchange();

  const answers = [t`Cancel`, t`Undo`].map((label) => button(label, () => dialog.close(label)));
  const dialog = openDialog(
    t`Undo which step?`,
    choice,
    effects,
    element("p", {}, t`An undo is a step too, which you can take back here.`),
    buttonRow(...answers),
  );
  dialog.classList.add("rllm-history");
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === t`Undo` ? chosen() : null));
  });
}

function effectsOf({ restored, removed, kept }) {
  const groups = [
    [t`Back to the text from before`, restored],
    [t`Removed, since the step made them`, removed],
    [t`Kept, since they have changed or moved`, kept],
  ];
  return groups
    .filter(([, names]) => names.length)
    .map(([effect, names]) => {
      const more = names.length > MOST_NAMES ? t` and ${names.length - MOST_NAMES} more` : "";
      return element(
        "p",
        {},
        element("b", {}, `${effect} (${names.length}): `),
        names.slice(0, MOST_NAMES).join(", ") + more,
      );
    });
}
