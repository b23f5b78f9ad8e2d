// The sidebar's endpoints, and where a node's model sends its data.
import { button, confirm, element, openDialog, route, row } from "./common.js";

const PROGRAMS = { ollama: "Ollama", lmstudio: "LM Studio" };
const FRESH_MS = 3000;
const findings = new Map(); // by endpoint, what its last test said
const destinations = new Map(); // by model

// "" until ComfyUI has answered. Panels are drawn again and again, so they catch up.
export function destinationOf(model) {
  if (!/^\W*endpoint:/i.test(model)) return "";
  const known = destinations.get(model) ?? { host: "", askedAt: 0 };
  destinations.set(model, known);
  if (Date.now() - known.askedAt > FRESH_MS) {
    known.askedAt = Date.now();
    route(`destination?model=${encodeURIComponent(model)}`).then(({ sends_to }) => (known.host = sends_to), () => {});
  }
  return known.host;
}

async function test(name) {
  findings.set(name, "Testing…");
  findings.set(name, await route("endpoint_test", { name }).then(({ finding }) => finding, (error) => error.message));
}

// The dialog stays open while `save` fails, so that nothing has to be typed again.
function ask(title, fields, save) {
  const inputs = fields.map(([name, label, placeholder]) => [label, element("input", { name, placeholder, type: name === "key" ? "password" : "text", autocomplete: "off" })]);
  const problem = element("p", { className: "rllm-alert" });
  const actions = element("div", { className: "rllm-row rllm-end" }, button("Cancel", () => dialog.close()), element("button", { className: "rllm-button" }, "Save"));
  const form = element("form", { className: "rllm-form" }, ...inputs.map(([label, input]) => element("label", {}, label, input)), problem, actions);
  form.onsubmit = (event) => {
    event.preventDefault();
    save(Object.fromEntries(new FormData(form))).then(() => dialog.close(), (error) => (problem.textContent = error.message));
  };
  const dialog = openDialog(title, form);
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}

const KEY = ["key", "Key, if it needs one. It is never shown again.", ""];

function addOther() {
  const fields = [["name", "Name", "openai"], ["url", "Address", "https://api.openai.com/v1"], KEY];
  return ask("Add an endpoint", fields, (typed) => route("endpoint_add", typed).then(() => void test(typed.name.trim())));
}

const setKey = (name) => ask(`The key of ${name}`, [KEY], ({ key }) => route("endpoint_key", { name, key }).then(() => void test(name)));

async function remove(name) {
  if (!(await confirm(`Remove ${name}?`, ["Its address and key are forgotten, and workflows that name it stop working."], "Remove"))) return;
  await route("endpoint_remove", { name });
  findings.delete(name);
}

export function endpointRows(endpoints, act) {
  const rows = endpoints.map(({ name, sends_to, has_key }) => {
    const detail = `${sends_to ? `Sends to ${sends_to}` : "On this machine"}${has_key ? ", with a key" : ""}. ${findings.get(name) ?? ""}`;
    const tools = [button("Test", act(() => test(name))), button("Key…", act(() => setKey(name))), button("Remove…", act(() => remove(name)))];
    return element("div", {}, row(name, detail), element("div", { className: "rllm-row rllm-wrap" }, ...tools));
  });
  const absent = Object.entries(PROGRAMS).filter(([name]) => !endpoints.some((endpoint) => endpoint.name === name));
  const adders = absent.map(([name, title]) => button(`Add ${title}`, act(() => route("endpoint_add_program", { name }).then(() => test(name)))));
  return [...rows, element("div", { className: "rllm-row rllm-wrap" }, ...adders, button("Add another…", act(addOther)))];
}
