// Tests each engine, and shows text to paste into a bug report.

import { button, buttonRow, confirm, element, openDialog, route } from "./common.js";
import { t, translated } from "./language.js";

const POLL_MS = 500;
const TITLE_IN_THE_STATUS = "The test"; // as comfyui/routes/residents.py lists it

export async function makeReport() {
  const notes = [
    t`This unloads your language models, and runs a short test on each engine that works here. It takes a few minutes.`,
    t`Each uses the smallest model that you have for it. If you have none, a small one is downloaded, up to 2 GiB.`,
    t`You get text to paste into a bug report, with no keys, prompts or paths of yours. It is not sent anywhere.`,
  ];
  if (!(await confirm(t`Test this machine?`, notes, t`Test`))) return;
  const report = await testWithProgress();
  if (!report) return; // it was stopped
  const text = element("textarea", { className: "rllm-report", readOnly: true, value: report, ariaLabel: t`Report` });
  const copy = button(t`Copy`, () => {
    text.select();
    if (document.execCommand("copy")) copy.textContent = t`Copied`; // the newer call needs https
  });
  const close = button(t`Close`, () => dialog.close());
  const dialog = openDialog(t`Your report`, text, buttonRow(close, copy));
}

// Closing the dialog stops the test.
async function testWithProgress() {
  const progress = element("p", { role: "status" }, t`Starting`);
  const stop = button(t`Stop`, () => dialog.close());
  const dialog = openDialog(t`Testing this machine`, progress, buttonRow(stop));
  const follow = async () => {
    const test = (await route("status")).loading.find(({ model }) => model === TITLE_IN_THE_STATUS);
    if (test && dialog.open) progress.textContent = translated(test.progress);
    else if (test) await route("warm_stop", { id: test.id });
  };
  const timer = setInterval(() => follow().catch(() => {}), POLL_MS); // a lost server fails the test's own request
  try {
    return (await route("check", {})).report;
  } finally {
    clearInterval(timer);
    dialog.close();
  }
}
