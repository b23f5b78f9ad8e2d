// The sidebar's MCP servers, and the list of tools on LLM Tools.

import { button, confirm, element, field, openForm, route, row, setWidget, widgetOf } from "./common.js";
import { t, translated } from "./language.js";

const beforeAdding = () =>
  [
    t`A command is run on this machine with all your rights, so add only a server that you trust.`,
    t`Workflows can use none of its tools until you tick them.`,
  ].join(" ");
const beforeAllowing = () =>
  [
    t`Any workflow can have a model call what you tick, without asking.`,
    t`A document or an image can talk a model into a call.`,
    t`Take care with tools that write, delete, pay or send.`,
  ].join(" ");

function ticks(tools) {
  const tick = ({ name, about = "", allowed }) => {
    const box = element("input", { type: "checkbox", name: "tool", value: name, checked: allowed });
    return element(
      "label",
      {},
      element("span", {}, element("b", {}, name), element("small", {}, translated(about))),
      box,
    );
  };
  return element("div", { className: "rllm-form rllm-ticks" }, ...tools.map(tick));
}

function allow(name, { tools }) {
  const fields = [element("small", {}, tools.length ? beforeAllowing() : t`It has no tools.`), ticks(tools)];
  openForm(t`The tools of ${name}`, fields, t`Save`, (form) =>
    route("mcp_allow", { name, tools: form.getAll("tool") }),
  );
}

function add() {
  const server = element("textarea", { name: "server", rows: 4, required: true, spellcheck: false });
  const fields = [
    field(t`Name`, { name: "name", placeholder: "notes", required: true }),
    element("label", {}, t`Its command, its address, or the JSON from its instructions`, server),
    element("small", {}, beforeAdding()),
  ];
  openForm(t`Add an MCP server`, fields, t`Add`, async (form, progress, signal) => {
    const name = form.get("name").trim();
    progress(t`Starting it…`);
    allow(name, await route("mcp_add", { name, server: form.get("server") }, { signal }));
  });
}

async function remove(name) {
  const notice = t`Its command or address and its keys are forgotten, and workflows that name its tools stop working.`;
  if (await confirm(t`Remove ${name}?`, [notice], t`Remove`)) await route("mcp_remove", { name });
}

function serverRow({ name, allowed }, act) {
  const look = button(t`Tools…`, async () => {
    look.disabled = true; // the server may take a while to start
    await act(async () => allow(name, await route("mcp_tools", { name })))();
    look.disabled = false;
  });
  const forget = button(
    t`Remove…`,
    act(() => remove(name)),
  );
  const about = allowed.length ? t`Workflows may use ${allowed.join(", ")}.` : t`Workflows may use none of its tools.`;
  return element("div", {}, row(name, about), element("div", { className: "rllm-row rllm-wrap" }, look, forget));
}

export function toolRows({ servers }, act) {
  const adder = element("div", { className: "rllm-row" }, button(t`Add an MCP server…`, add));
  return [...servers.map((server) => serverRow(server, act)), adder];
}

export async function chooseTools(node) {
  const { built_in, servers } = await route("tools");
  const lines = widgetOf(node, "tools").value.split("\n");
  const listed = lines.map((line) => line.trim()).filter(Boolean);
  const ofServers = servers.flatMap(({ name, allowed }) => allowed.map((tool) => ({ name: `${name}/${tool}` })));
  const known = [...built_in, ...ofServers];
  const unknown = listed.filter((name) => !known.some((tool) => tool.name === name));
  const tools = [...known, ...unknown.map((name) => ({ name, about: t`Not allowed on this machine` }))];
  const fields = [
    ticks(tools.map((tool) => ({ ...tool, allowed: listed.includes(tool.name) }))),
    element("small", {}, t`For more, add an MCP server under Tools in the LLM sidebar.`),
  ];
  openForm(t`What the model may call`, fields, t`Use these`, (form) =>
    setWidget(node, "tools", form.getAll("tool").join("\n")),
  );
}
