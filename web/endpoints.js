// The sidebar's endpoints, and where a node's model sends its data.

import { button, confirm, element, route, row } from "./common.js";
import { editEndpoint } from "./endpoint_form.js";
import { t, translated } from "./language.js";

const PROGRAMS = { ollama: "Ollama", lmstudio: "LM Studio" };
const FRESH_MS = 3000;
const findings = new Map(); // by endpoint, what its last test said, and whether it `works`
const destinations = new Map(); // by model

export const forgetEndpointFindings = () => findings.clear();

// "" until ComfyUI has answered. Panels are drawn again and again, so they catch up.
export function destinationOf(model) {
  if (!/^\W*(endpoint|ssh):/i.test(model)) return "";
  const known = destinations.get(model) ?? { host: "", askedAt: 0 };
  destinations.set(model, known);
  if (Date.now() - known.askedAt > FRESH_MS) {
    known.askedAt = Date.now();
    route(`destination?model=${encodeURIComponent(model)}`).then(
      ({ sends_to }) => (known.host = sends_to),
      () => {},
    );
  }
  return known.host;
}

async function test(name) {
  findings.set(name, { finding: t`Testing…`, works: true });
  const passed = ({ finding }) => ({ finding, works: true });
  const failed = (error) => ({ finding: error.message, works: false });
  findings.set(name, await route("endpoint_test", { name }).then(passed, failed));
}

async function edit(endpoint) {
  const saved = await editEndpoint(endpoint);
  if (saved) findings.set(saved.name, saved);
}

async function remove(name) {
  const notice = t`Its address and key are forgotten, and workflows that name it stop working.`;
  if (!(await confirm(t`Remove ${name}?`, [notice], t`Remove`))) return;
  await route("endpoint_remove", { name });
  findings.delete(name);
}

function endpointRow(endpoint, act) {
  const { name, server, sends_to, has_key } = endpoint;
  const { finding = "", works = true } = findings.get(name) ?? {};
  const place = sends_to ? t`Sends to ${server}` : t`On this machine, at ${server}`;
  const where = has_key ? t`${place}, with a key.` : `${place}.`;
  const tools = [
    button(
      t`Test`,
      act(() => test(name)),
    ),
    button(
      t`Edit…`,
      act(() => edit(endpoint)),
    ),
    button(
      t`Remove…`,
      act(() => remove(name)),
    ),
  ];
  const outcome = element("small", { className: `rllm-finding${works ? "" : " rllm-alert"}` }, translated(finding));
  return element("div", {}, row(name, where), outcome, element("div", { className: "rllm-row rllm-wrap" }, ...tools));
}

export function endpointRows(endpoints, act) {
  const absent = Object.entries(PROGRAMS).filter(([name]) => !endpoints.some((endpoint) => endpoint.name === name));
  const addProgram = (name) => route("endpoint_add_program", { name }).then(() => test(name));
  const adders = absent.map(([name, title]) =>
    button(
      t`Add ${title}`,
      act(() => addProgram(name)),
    ),
  );
  const addOther = button(
    t`Add another…`,
    act(() => edit()),
  );
  const rows = endpoints.map((endpoint) => endpointRow(endpoint, act));
  return [...rows, element("div", { className: "rllm-row rllm-wrap" }, ...adders, addOther)];
}
