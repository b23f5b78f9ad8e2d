// The sidebar's folders that workflows may use.

import { button, element, route, row } from "./common.js";
import { t } from "./language.js";

export function folderRows(folders, act) {
  const withdraw = (folder) => act(() => route("allow_folder", { folder, allowed: false }));
  const rows = folders.map((folder) => row(folder, "", button(t`Remove`, withdraw(folder))));
  return rows.length
    ? rows
    : [element("small", {}, t`None added yet. ComfyUI's input and output folders always work.`)];
}

export function folderField(act) {
  const path = element("input", { placeholder: t`Full path of a dataset folder` });
  const allow = act(async () => {
    await route("allow_folder", { folder: path.value });
    path.value = "";
  });
  path.onkeydown = (event) => event.key === "Enter" && !event.isComposing && allow();
  return element("div", { className: "rllm-row" }, path, button(t`Allow`, allow));
}
