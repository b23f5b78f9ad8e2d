// Ties every event to the workflow that queued its run. ComfyUI sends it to whichever tab is open.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { Answer } from "./answer.js";
import { toast } from "./common.js";
import { askConsent } from "./modal_consent.js";

const STORAGE = "resident-llm-answers";
const MOST_RUNS = 500;
const stored = JSON.parse(sessionStorage.getItem(STORAGE) ?? "{}");
const boards = new WeakMap(); // by workflow
const restored = new Map(); // boards from before a reload, by key, until their workflows are opened again
const runs = new Map(); // by prompt id
const strays = new WeakMap(); // by workflow: outputs of another's run, which ComfyUI has filed under this one
let queueing = Promise.resolve();
let changed = () => {};

const active = () => app.extensionManager.workflow.activeWorkflow;
// A path is used again once its tab is closed, and one file can be open twice with one id.
const keyOf = (workflow) => `${workflow.path} ${workflow.activeState?.id}`;

for (const [key, answers] of Object.entries(stored.boards ?? {})) {
  restored.set(key, new Map(answers.map(([id, answer]) => [id, Object.assign(new Answer(), answer, { running: null })])));
}
for (const [promptId, key] of stored.runs ?? []) if (restored.has(key)) runs.set(promptId, { board: restored.get(key) });

// A workflow's answers, by their nodes' execution ids. The one that changed last comes last.
export function boardOf(workflow = active()) {
  if (!workflow) return new Map();
  if (!boards.has(workflow)) {
    if (!workflow.activeState) return restored.get([...restored.keys()].find((key) => key.startsWith(`${workflow.path} `))) ?? new Map();
    boards.set(workflow, restored.get(keyOf(workflow)) ?? new Map());
    restored.delete(keyOf(workflow));
  }
  return boards.get(workflow);
}

function allBoards() {
  const open = app.extensionManager.workflow.openWorkflows.filter((workflow) => boards.has(workflow));
  return [...restored, ...open.map((workflow) => [keyOf(workflow), boards.get(workflow)])];
}

function store() {
  const keys = new Map(allBoards().map(([key, board]) => [board, key]));
  const kept = {
    boards: Object.fromEntries([...keys].map(([board, key]) => [key, [...board]])),
    runs: [...runs].map(([promptId, { board }]) => [promptId, keys.get(board)]),
  };
  try {
    sessionStorage.setItem(STORAGE, JSON.stringify(kept));
  } catch {
    sessionStorage.removeItem(STORAGE); // too large; the answers are still in the queue's history
  }
}

function tell(board, node, kind, fields) {
  const answer = board.get(node) ?? new Answer();
  answer[kind](fields);
  board.delete(node);
  board.set(node, answer);
  changed();
}

// A run's first events can come before the reply that gives its id.
function onRunEvent(name, listener) {
  api.addEventListener(name, ({ detail }) => queueing.then(() => runs.has(detail.prompt_id) && listener(detail, runs.get(detail.prompt_id))));
}

function noteQueuedRuns() {
  const queuePrompt = api.queuePrompt.bind(api);
  const queueFor = (board, parameters) => {
    const reply = queuePrompt(...parameters).then((queued) => {
      runs.set(queued.prompt_id, { board, again: () => queueFor(board, parameters) });
      if (runs.size > MOST_RUNS) runs.delete(runs.keys().next().value);
      return queued;
    });
    queueing = Promise.allSettled([queueing, reply]);
    return reply;
  };
  api.queuePrompt = (...parameters) => queueFor(boardOf(), parameters);
}

export function followRuns(onChange) {
  changed = onChange;
  noteQueuedRuns();
  onRunEvent("resident_llm", (detail, { board, again }) => {
    if (detail.kind !== "consent") return tell(board, detail.node, detail.kind, detail);
    askConsent(again ? "Agree and run" : "Agree")
      .then((agreed) => agreed && again?.())
      .catch((error) => toast(error.message));
  });
  onRunEvent("executed", ({ node, output }, { board }) => {
    if (!output?.resident_llm) return;
    if (board !== boardOf()) strays.set(active(), (strays.get(active()) ?? new Set()).add(JSON.stringify(output.resident_llm)));
    tell(board, String(node), "finish", { items: output.resident_llm });
  });
  // ComfyUI shows an error's words only behind a button, above a traceback.
  onRunEvent("execution_error", ({ node_id, node_type, exception_message }, { board }) => {
    if (node_type?.startsWith("ResidentLLM")) tell(board, String(node_id), "fail", { message: exception_message.trim() });
    if (/^ResidentLLM(Files|Schema|JSONField|Sampling|ModelOptions|Unload)$/.test(node_type)) toast(exception_message.trim());
  });
  api.addEventListener("reconnecting", () => {
    for (const [, board] of allBoards()) for (const answer of board.values()) if (answer.running) answer.end({ status: "Lost contact with ComfyUI" });
    changed();
  });
  addEventListener("pagehide", store);
}

// For a workflow that was opened from the queue's history.
export function adoptOutputs(outputs) {
  for (const [node, output] of Object.entries(outputs)) {
    const items = output?.resident_llm;
    if (items && !boardOf().has(node) && !strays.get(active())?.has(JSON.stringify(items))) tell(boardOf(), node, "finish", { items });
  }
}
