// The sidebar's models on this disk.
import { button, confirm, element, route, row, size } from "./common.js";

export async function downloadRows(act) {
  const { models } = await route("models");
  const stored = models.filter(({ kind }) => kind !== "catalogue");
  const storedRow = (model) => {
    const detail = [size(model.bytes), model.about].filter(Boolean).join(", ");
    return row(
      model.name,
      detail,
      model.deleted_as &&
        button(
          "Delete…",
          act(() => remove(model)),
        ),
    );
  };
  return stored.length ? stored.map(storedRow) : [element("small", {}, "Nothing yet.")];
}

async function remove({ name, bytes, deleted_as }) {
  const notice = `${name} takes ${size(bytes)}. A workflow that names it will download it again.`;
  if (await confirm("Delete this download?", [notice], "Delete")) await route("remove", { model: deleted_as });
}
