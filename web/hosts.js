// The sidebar's other machines: adding, checking and removing them, and what each has in memory.
import { button, confirm, element, field, openForm, route, row, size } from "./common.js";

const findings = new Map(); // by machine, what its last check said, and whether it `works`

export const forgetHostFindings = () => findings.clear();

// Asks before a machine that ssh has never met is trusted. Gives the finding, or nothing if it was not.
async function withTrust(name, body, signal) {
  const { host_key, finding } = await route(name, body, { signal });
  if (!host_key) return finding;
  const notes = [
    `This machine has never met ${body.name}. It says that its key is:`,
    host_key,
    "If you rent it, compare that with what its provider shows. From now on, any other key is refused.",
  ];
  if (await confirm(`Trust ${body.name}?`, notes, "Trust"))
    return withTrust(name, { ...body, trusted_key: host_key }, signal);
}

async function check(name) {
  findings.set(name, { finding: "Checking…", works: true });
  const passed = (finding) => ({ finding, works: true });
  const failed = (error) => ({ finding: error.message, works: false });
  findings.set(name, await withTrust("host_check", { name }).then(passed, failed));
}

function add(terms) {
  const fields = [
    field("Name", { name: "name", placeholder: "studio", required: true }),
    field("Address, or its whole ssh line", { name: "destination", placeholder: "me@192.168.1.20", required: true }),
    element(
      "details",
      {},
      element("summary", {}, "If these are not found by themselves"),
      field("Your private key's file", { name: "identity_file" }),
      field("Its Python", { name: "python", placeholder: "/usr/bin/python3" }),
    ),
    ...terms.map((term) => element("small", {}, term)),
  ];
  openForm("Add a Linux machine or a Mac", fields, "Agree and add", async (form, progress, signal) => {
    const typed = Object.fromEntries([...form].map(([name, value]) => [name, String(value).trim()]));
    progress("Trying it…");
    if (!(await withTrust("host_add", typed, signal))) return false;
    check(typed.name);
  });
}

async function remove(name) {
  const notes = [
    "Workflows that name it stop working.",
    "Its models stay on it. To free its disk, delete the folder .resident-llm in your home there.",
  ];
  if (!(await confirm(`Remove ${name}?`, notes, "Remove"))) return;
  await route("host_remove", { name });
  findings.delete(name);
}

function hostRow({ name, sends_to, devices, residents, progress }, act) {
  const { finding = "", works = true } = findings.get(name) ?? {};
  const tool = (label, action) => button(label, act(action));
  const memory = ({ device, name, total, free }) =>
    element("small", {}, `${device}, ${name}: ${free == null ? "" : `${size(free)} free of `}${size(total)}`);
  const resident = ({ model, engine, device, bytes, busy }) =>
    row(model, `${size(bytes)}, ${engine} on ${device}${busy ? ", in use" : ""}`);
  return element(
    "div",
    {},
    row(name, `${devices.length ? "Connected to" : "At"} ${sends_to}. Its models are ssh:${name}/…`),
    element("small", { className: `rllm-finding${works || progress ? "" : " rllm-alert"}` }, progress || finding),
    ...devices.map(memory),
    ...residents.map(resident),
    element(
      "div",
      { className: "rllm-row rllm-wrap" },
      progress ? tool("Stop", () => route("host_disconnect", { name })) : tool("Check", () => check(name)),
      residents.length > 0 && tool("Unload", () => route("host_unload", { name })),
      tool("Remove…", () => remove(name)),
    ),
  );
}

export function hostRows({ hosts, terms }, act) {
  const adder = button("Add a machine…", () => add(terms));
  return [...hosts.map((host) => hostRow(host, act)), element("div", { className: "rllm-row" }, adder)];
}
