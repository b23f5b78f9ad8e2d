// Removing or renaming a word in sentences. The node's model proposes, and nothing is saved until the user has seen it.

import { markedText } from "./cards.js";
import { button, buttonRow, element, openDialog } from "./common.js";
import { t } from "./language.js";

// Each sentence has its text `before`, and `after`, which is null where it could not be mended.
// Gives the new forms that the user agreed to, by their old ones, or null for Cancel.
export function askToSave(title, sentences) {
  const mended = sentences.filter(({ after }) => after !== null);
  const ticks = mended.map(() => element("input", { type: "checkbox", checked: true }));
  const rows = mended.map(({ marks }, at) =>
    element("label", {}, ticks[at], element("span", {}, ...markedText(marks))),
  );
  const left = sentences.filter(({ after }) => after === null).map(({ before }) => element("p", {}, before));
  const warning = element("p", { className: "rllm-alert" }, t`These could not be mended, and stay for you to edit:`);
  const list = element(
    "div",
    { className: "rllm-marked rllm-rewording" },
    ...(left.length ? [warning, ...left] : []),
    ...rows,
  );
  const answers = [t`Cancel`, t`Save`].map((label) => button(label, () => dialog.close(label)));
  const dialog = openDialog(title, list, buttonRow(...answers));
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const agreed = mended.filter((_, at) => ticks[at].checked).map(({ before, after }) => [before, after]);
      resolve(dialog.returnValue === t`Save` ? Object.fromEntries(agreed) : null);
    });
  });
}
