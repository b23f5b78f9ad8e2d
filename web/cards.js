// A picture with its scores, as the nodes that decide show it.

import { element } from "./common.js";
import { t } from "./language.js";

export function card({ title, picture, lines, threshold }) {
  const rows = lines.map(([text, score]) =>
    element(
      "div",
      { className: `rllm-score${score < threshold ? " rllm-unmet" : ""}` },
      threshold !== undefined && element("i", {}, score < threshold ? "✗" : "✓"),
      element("meter", { value: score }),
      element("b", {}, score.toFixed(2)),
      element("span", {}, text),
    ),
  );
  const image = picture?.startsWith("data:image/jpeg;") && element("img", { src: picture, alt: title ?? t`Preview` });
  const words = rows.length > 0 && element("div", {}, title && element("b", {}, title), ...rows);
  return element("div", { className: "rllm-card" }, image, words);
}

const MARK_TAGS = { added: "ins", removed: "del" };

// Each mark is a kind and its words.
export function markedText(marks) {
  return marks.map(([kind, words]) =>
    element(Object.hasOwn(MARK_TAGS, kind) ? MARK_TAGS[kind] : "span", {}, String(words)),
  );
}
