// Shows a page of the manual in a dialog.

import { app } from "../../scripts/app.js";
import { button, buttonRow, element, openDialog, reporting, route } from "./common.js";
import { t } from "./language.js";

const A_PAGE = /^([\w-]+)\.md(#.*)?$/;

export function manualLink(page, label = t`Manual`) {
  const open = reporting(() => openManual(page));
  const onclick = (event) => {
    event.preventDefault(); // in a summary, the click would also unfold its section
    open();
  };
  return element("a", { href: "#", onclick }, label);
}

async function openManual(page) {
  const { markdown } = await route(`manual?page=${page}`);
  const html = app.extensionManager.renderMarkdownToHtml(markdown);
  const text = element("div", { className: "rllm-manual", tabIndex: 0 });
  text.append(...new DOMParser().parseFromString(html, "text/html").body.childNodes);
  const title = text.querySelector("h1");
  // Only the manual's own pages are served.
  for (const part of text.querySelectorAll("h1, img")) part.remove();
  for (const link of text.querySelectorAll("a:not([href^=http])")) {
    const [, other] = link.getAttribute("href").match(A_PAGE) ?? [];
    link.replaceWith(other ? manualLink(other, link.textContent) : link.textContent);
  }
  const close = button(t`Close`, () => dialog.close());
  const dialog = openDialog(title.textContent, text, buttonRow(close));
}
