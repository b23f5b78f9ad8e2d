// The top of the sidebar: the models in memory, and how much memory is left.

import { button, element, route, row, shortName, size } from "./common.js";
import { t, translated } from "./language.js";
import { places, sourceOf } from "./places.js";

export function residentRows({ residents, loading, devices }, act) {
  const loadingRow = ({ id, model, progress }) =>
    row(
      model,
      translated(progress),
      button(
        t`Stop`,
        act(() => route("warm_stop", { id })),
      ),
    );
  const rows = [...residents.map((resident) => residentRow(resident, act)), ...loading.map(loadingRow)];
  return [...(rows.length ? rows : [noneLoaded()]), ...devices.map(memoryRow)];
}

function residentRow({ id, model, engine, device, bytes, busy }, act) {
  const where = device === "cpu" ? t`${size(bytes)} of system memory` : t`${size(bytes)} on the graphics card`;
  const unload = button(
    busy ? t`Unload when done` : t`Unload`,
    act(() => route("unload", { id })),
  );
  const entry = row(model, `${busy ? t`${where}, in use` : where} · ${engine}`, unload);
  entry.title = t`${engine} on ${device}, process ${id}`;
  return entry;
}

function noneLoaded() {
  const names = places().map((place) => sourceOf(place, "model").widget?.value);
  const wanted = [...new Set(names.filter(Boolean).map(String).map(shortName))].join(", ");
  return row(t`No model is loaded.`, wanted && t`This workflow uses ${wanted}.`);
}

export function memoryRow({ device, name, total, free }) {
  const title = device === "cpu" ? t`System memory` : name;
  if (free == null) return element("small", {}, `${title}: ${size(total)}`);
  const used = element("meter", { value: 1 - free / total, ariaLabel: title });
  return element("small", { className: "rllm-memory" }, t`${title}: ${size(free)} free of ${size(total)}`, used);
}
