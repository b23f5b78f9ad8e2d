// Saves what LLM Cast and Style holds as a file, which any workflow can then choose by name.

import { app } from "../../scripts/app.js";
import { confirm, field, openForm, route, toast } from "./common.js";
import { t } from "./language.js";
import { placeOf, sourceOf } from "./places.js";

// With pictures or linked text, only a run knows the whole cast.
function castOf(node, answer) {
  const values = ["cast", "style", "saved"].map((name) => [name, sourceOf(placeOf(node), name).widget?.value]);
  const hasPictures = node.inputs.some(({ name, link }) => name.startsWith("references.") && link != null);
  if (!hasPictures && values.every(([, value]) => value !== undefined)) return Object.fromEntries(values);
  if (!answer.finished) throw new Error(t`Run the node first, so that it has its whole cast.`);
  return { cast: answer.items[0].response };
}

export function saveCast(node, answer) {
  const cast = castOf(node, answer);
  const chosen = cast.saved === "none" ? "" : (cast.saved ?? "");
  const fields = [field(t`Name`, { name: "name", value: chosen, placeholder: t`harbour film`, required: true })];
  openForm(t`Save this cast and style`, fields, t`Save`, async (form) => {
    const name = String(form.get("name")).trim();
    if ((await route("cast_save", { ...cast, name })).is_taken) {
      if (!(await confirm(t`Replace ${name}?`, [t`Each workflow that names it gets this cast.`], t`Replace`)))
        return false;
      await route("cast_save", { ...cast, name, may_replace: true });
    }
    await app.refreshComboInNodes();
    toast(t`In any workflow, choose ${name} under saved.`, "success");
  });
}
