// The LLM sidebar: first the model and the next step, then folded sections for all else.

import { api } from "../../scripts/api.js";
import { element, route } from "./common.js";
import { downloadRows } from "./downloads.js";
import { endpointRows, forgetEndpointFindings } from "./endpoints.js";
import { engineRows } from "./engines.js";
import { runtimeRows } from "./fast_engine.js";
import { folderField, folderRows } from "./folders.js";
import { forgetHostFindings, hostRows } from "./hosts.js";
import { t } from "./language.js";
import { modalRows } from "./modal_consent.js";
import { nextStep } from "./next_step.js";
import { residentRows } from "./residents.js";
import { FoldedSection, Section } from "./sidebar_section.js";
import { toolRows } from "./tools.js";

const REFRESH_MS = 2000;
const POLLED = ["status", "runtime", "endpoints", "hosts", "tools"];

function makeSections(refresh) {
  const folded = (page, title, about) => new FoldedSection({ page, title, about, refresh });
  return {
    model: new Section({ title: t`Model`, refresh }),
    next: new Section({ title: t`Next step`, refresh }),
    disk: folded("models", t`Models on this disk`, t`See what they take, and delete downloads.`),
    folders: folded("troubleshooting", t`Dataset folders`, t`Let workflows read and caption a folder outside ComfyUI.`),
    runtime: folded("fast-engine", t`Fast engine`, t`A free download that runs models faster.`),
    machines: folded("your-machines", t`Other machines`, t`Run the model on a second PC or a Mac, to spare this one.`),
    servers: folded("endpoints", t`Servers`, t`Use Ollama, LM Studio or a hosted service.`),
    modal: folded("modal", "Modal", t`Rent a large graphics card by the second.`),
    tools: folded("tools", t`Tools`, t`Let a model look things up through MCP servers.`),
    engines: folded("troubleshooting", t`About this machine`, t`What runs the models here, and a report for a bug.`),
  };
}

export function renderSidebar(container) {
  forgetEndpointFindings();
  forgetHostFindings();
  const sections = makeSections(refresh);
  const { model, next, disk, folders, runtime, machines, servers, modal, tools, engines } = sections;
  const trouble = element("p", { className: "rllm-alert" }); // of the last refresh
  const roots = (...some) => some.map(({ root }) => root);
  const panel = element(
    "div",
    { className: "rllm rllm-sidebar" },
    trouble,
    ...roots(model, next, disk, folders),
    element("h3", { className: "rllm-optional" }, t`Optional`),
    ...roots(runtime, machines, servers, modal, tools),
    element("hr"),
    engines.root,
  );
  folders.append(folderField(folders.act));
  disk.fillWhenOpen(() => downloadRows(disk.act));
  engines.fillWhenOpen(() => engineRows(engines.act));
  container.replaceChildren(panel);

  async function draw() {
    const [status, fastEngine, { endpoints }, hosts, toolbox] = await Promise.all(POLLED.map((name) => route(name)));
    model.fill(residentRows(status, model.act));
    next.fill(nextStep(status, fastEngine, next.act));
    folders.fill(folderRows(status.allowed_folders, folders.act), status.allowed_folders.length);
    runtime.fill(runtimeRows(fastEngine, runtime.act), fastEngine.installed && t`On`);
    machines.fill(hostRows(hosts, machines.act), hosts.hosts.length);
    servers.fill(endpointRows(endpoints, servers.act), endpoints.length);
    modal.fill(modalRows(status.modal, modal.act), status.modal.consent && t`On`);
    tools.fill(toolRows(toolbox, tools.act), toolbox.servers.length);
    disk.reloadIfChanged(status.residents.map((resident) => resident.model).join());
    engines.reloadIfChanged(fastEngine.installed);
  }

  async function refresh() {
    try {
      await draw();
      trouble.textContent = "";
    } catch (error) {
      trouble.textContent = error instanceof TypeError ? t`Lost contact with ComfyUI` : error.message;
    }
  }

  const afterARun = ({ detail }) => detail?.exec_info?.queue_remaining === 0 && disk.reload();
  api.addEventListener("status", afterARun);
  refresh();
  const timer = setInterval(() => {
    if (panel.isConnected) return refresh();
    clearInterval(timer);
    api.removeEventListener("status", afterARun);
  }, REFRESH_MS);
}
