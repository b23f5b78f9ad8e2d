// The sidebar's models on this disk.

import { button, confirm, element, route, row, size } from "./common.js";
import { t, translated } from "./language.js";

export async function downloadRows(act) {
  const { models } = await route("models");
  const stored = models.filter(({ kind }) => kind !== "catalogue");
  const storedRow = (model) => {
    const detail = [size(model.bytes), translated(model.about)].filter(Boolean).join(", ");
    return row(
      model.name,
      detail,
      model.deleted_as &&
        button(
          t`Delete…`,
          act(() => remove(model)),
        ),
    );
  };
  return stored.length ? stored.map(storedRow) : [element("small", {}, t`Nothing yet.`)];
}

async function remove({ name, bytes, deleted_as }) {
  const notice = t`${name} takes ${size(bytes)}. A workflow that names it will download it again.`;
  if (await confirm(t`Delete this download?`, [notice], t`Delete`)) await route("remove", { model: deleted_as });
}
