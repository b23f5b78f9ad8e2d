// The sidebar's other machines: adding, checking and removing them, and what each has in memory.

import { button, confirm, element, field, openForm, route, row, size } from "./common.js";
import { t, translated } from "./language.js";
import { memoryRow } from "./residents.js";

const findings = new Map(); // by machine, what its last check said, and whether it `works`

export const forgetHostFindings = () => findings.clear();

// Asks before a machine that ssh has never met is trusted. Gives the finding, or nothing if it was not.
async function withTrust(name, body, signal) {
  const { host_key, finding } = await route(name, body, { signal });
  if (!host_key) return finding;
  const notes = [
    t`This machine has never met ${body.name}. It says that its key is:`,
    host_key,
    t`If you rent it, compare that with what its provider shows. From now on, any other key is refused.`,
  ];
  if (await confirm(t`Trust ${body.name}?`, notes, t`Trust`))
    return withTrust(name, { ...body, trusted_key: host_key }, signal);
}

async function check(name) {
  findings.set(name, { finding: t`Checking…`, works: true });
  const passed = (finding) => ({ finding, works: true });
  const failed = (error) => ({ finding: error.message, works: false });
  findings.set(name, await withTrust("host_check", { name }).then(passed, failed));
}

function add(terms) {
  const fields = [
    field(t`Name`, { name: "name", placeholder: "studio", required: true }),
    field(t`Address, or its whole ssh line`, { name: "destination", placeholder: "me@192.168.1.20", required: true }),
    element(
      "details",
      {},
      element("summary", {}, t`If these are not found by themselves`),
      field(t`Your private key's file`, { name: "identity_file" }),
      field(t`Its Python`, { name: "python", placeholder: "/usr/bin/python3" }),
    ),
    ...terms.map((term) => element("small", {}, translated(term))),
  ];
  openForm(t`Add a Linux machine or a Mac`, fields, t`Agree and add`, async (form, progress, signal) => {
    const typed = Object.fromEntries([...form].map(([name, value]) => [name, String(value).trim()]));
    progress(t`Trying it…`);
    if (!(await withTrust("host_add", typed, signal))) return false;
    check(typed.name);
  });
}

async function remove(name) {
  const notes = [
    t`Workflows that name it stop working.`,
    t`Its models stay on it. To free its disk, delete the folder .resident-llm in your home there.`,
  ];
  if (!(await confirm(t`Remove ${name}?`, notes, t`Remove`))) return;
  await route("host_remove", { name });
  findings.delete(name);
}

function hostRow({ name, sends_to, devices, residents, progress }, act) {
  const { finding = "", works = true } = findings.get(name) ?? {};
  const tool = (label, action) => button(label, act(action));
  const resident = ({ model, engine, device, bytes, busy }) => {
    const where = t`${size(bytes)}, ${engine} on ${device}`;
    return row(model, busy ? t`${where}, in use` : where);
  };
  const place = devices.length ? t`Connected to ${sends_to}.` : t`At ${sends_to}.`;
  return element(
    "div",
    {},
    row(name, t`${place} Its models are ssh:${name}/…`),
    element(
      "small",
      { className: `rllm-finding${works || progress ? "" : " rllm-alert"}` },
      translated(progress || finding),
    ),
    ...devices.map(memoryRow),
    ...residents.map(resident),
    element(
      "div",
      { className: "rllm-row rllm-wrap" },
      progress ? tool(t`Stop`, () => route("host_disconnect", { name })) : tool(t`Check`, () => check(name)),
      residents.length > 0 && tool(t`Unload`, () => route("host_unload", { name })),
      tool(t`Remove…`, () => remove(name)),
    ),
  );
}

export function hostRows({ hosts, terms }, act) {
  const adder = button(t`Add a machine…`, () => add(terms));
  return [...hosts.map((host) => hostRow(host, act)), element("div", { className: "rllm-row" }, adder)];
}
