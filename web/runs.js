// Ties every event to the workflow and the node that queued its run. ComfyUI sends it to whichever tab is open.

import { api } from "../../scripts/api.js";
import { boardOf, boardsByName, restoreBoard, tell } from "./boards.js";
import { toast } from "./common.js";
import { keyedPlaces } from "./identity.js";
import { t } from "./language.js";
import { prepareModal } from "./modal_consent.js";

const STORAGE = "resident-llm-runs";
const MOST_RUNS = 500;
const WITHOUT_A_PANEL = /^ResidentLLM(Files|Schema|JSONField|Sampling|ModelOptions|Tools|Unload)$/;
const runs = new Map(); // that have not ended, by prompt id: its `board`, and its nodes' `keys` by their ids
const placed = new WeakMap(); // by board: outputs whose node is known, wherever ComfyUI has filed them
let queueing = Promise.resolve();
let changed = () => {};

function restore() {
  const stored = JSON.parse(sessionStorage.getItem(STORAGE) ?? "{}");
  for (const { name, answers, pending } of stored.boards ?? []) {
    const board = restoreBoard(name, answers);
    for (const [promptId, run] of pending) runs.set(promptId, { ...run, board });
  }
  loseContact(t`Waiting for the answer`);
}

function store() {
  const boards = [...boardsByName()].map(([name, board]) => ({
    name,
    answers: [...board],
    pending: [...runs]
      .filter(([, run]) => run.board === board)
      .map(([promptId, { keys, queuedAt, revises }]) => [promptId, { keys, queuedAt, revises }]),
  }));
  try {
    sessionStorage.setItem(STORAGE, JSON.stringify({ boards }));
  } catch {
    sessionStorage.removeItem(STORAGE); // too large; the answers are still in the queue's history
  }
}

function tellNode({ board, keys, queuedAt }, nodeId, kind, fields) {
  if (!keys[nodeId]) return;
  tell(board, keys[nodeId], kind, fields);
  board.get(keys[nodeId]).queuedAt = queuedAt;
  changed();
}

// True the first time.
function notePlaced(board, output) {
  if (!placed.has(board)) placed.set(board, new Set());
  const text = JSON.stringify(output.resident_llm);
  const isNew = !placed.get(board).has(text);
  placed.get(board).add(text);
  return isNew;
}

// A loop runs copies of a node, which name the original in `display_node`.
function showOutput({ node, display_node = node, output }, run) {
  if (!output?.resident_llm) return;
  notePlaced(run.board, output);
  notePlaced(boardOf(), output);
  tellNode(run, display_node, "finish", output);
}

// ComfyUI shows an error's words only behind a button, above a traceback.
function showError({ node_id, node_type, exception_message }, run) {
  tellNode(run, node_id, "fail", { message: exception_message.trim() });
  if (WITHOUT_A_PANEL.test(node_type)) toast(exception_message.trim());
}

// Events are not sent again, so these runs are looked up in the queue's history once they have ended.
function loseContact(status) {
  for (const run of runs.values()) {
    run.hasGaps = true;
    for (const key of Object.values(run.keys)) {
      if (run.board.get(key)?.running) run.board.get(key).lose({ status });
    }
  }
}

// No event tells that a waiting revision was taken out of the queue.
async function catchUp() {
  await queueing; // the queue may be cleared before a run has its id
  const withGaps = [...runs].filter(([, run]) => run.hasGaps || run.revises);
  if (!withGaps.length) return;
  const { queue_running, queue_pending } = await (await api.fetchApi("/queue")).json();
  const queued = [...queue_running, ...queue_pending].map(([, promptId]) => promptId);
  for (const [promptId, run] of withGaps.filter(([id]) => !queued.includes(id))) {
    const entry = (await (await api.fetchApi(`/history/${promptId}`)).json())[promptId];
    if (runs.delete(promptId)) showEnded(entry, run);
  }
}

// There is no entry if ComfyUI has been started again.
function showEnded(entry, run) {
  const error = Object.fromEntries(entry?.status?.messages ?? []).execution_error;
  for (const [node, key] of Object.entries(run.keys)) {
    const answer = run.board.get(key);
    if (answer?.queuedAt > run.queuedAt) continue; // a later run has spoken since
    const last = Object.keys(entry?.outputs ?? {}).findLast((id) => (entry.meta?.[id]?.display_node ?? id) === node);
    if (last) showOutput({ node, output: entry.outputs[last] }, run);
    else if (String(error?.node_id) === node) showError(error, run);
    else if (answer && !answer.finished) tellNode(run, node, "end");
  }
}

// A run's first events can come before the reply that gives its id.
function onRunEvent(name, listener) {
  api.addEventListener(name, async ({ detail }) => {
    await queueing;
    if (runs.has(detail.prompt_id)) listener(detail, runs.get(detail.prompt_id));
  });
}

function revisedBy(keys, [, prompt, options]) {
  return keys[options?.partialExecutionTargets?.find((id) => prompt.output[id]?.inputs.change)];
}

// The keys of the nodes whose revisions are queued or running.
export function revisedIn(board) {
  return [...runs.values()].filter((run) => run.board === board && run.revises).map((run) => run.revises);
}

function noteQueuedRuns() {
  const queuePrompt = api.queuePrompt.bind(api);
  const queueFor = (board, keys, parameters) => {
    const reply = queuePrompt(...parameters).then((queued) => {
      const again = () => queueFor(board, keys, parameters);
      runs.set(queued.prompt_id, { board, keys, again, queuedAt: Date.now(), revises: revisedBy(keys, parameters) });
      if (runs.size > MOST_RUNS) runs.delete(runs.keys().next().value);
      return queued;
    });
    queueing = Promise.allSettled([queueing, reply]).then(() => {});
    return reply;
  };
  api.queuePrompt = (...parameters) => {
    const keys = Object.fromEntries(keyedPlaces().map(({ id, key }) => [id, key]));
    return queueFor(boardOf(), keys, parameters);
  };
}

function showEvent(detail, run) {
  if (!["consent", "sign_in"].includes(detail.kind)) return tellNode(run, detail.node, detail.kind, detail);
  prepareModal({ yes: run.again ? t`Agree and run` : t`Agree`, wasRefused: detail.kind === "sign_in" })
    .then((agreed) => agreed && run.again?.())
    .catch((error) => toast(error.message));
}

export function followRuns(onChange) {
  changed = onChange;
  noteQueuedRuns();
  onRunEvent("resident_llm", showEvent);
  onRunEvent("executed", showOutput);
  onRunEvent("execution_error", showError);
  for (const ending of ["execution_success", "execution_error", "execution_interrupted"]) {
    onRunEvent(ending, ({ prompt_id }, { hasGaps }) => hasGaps || runs.delete(prompt_id));
  }
  api.addEventListener("reconnecting", () => {
    loseContact(t`Lost contact with ComfyUI`);
    changed();
  });
  // ComfyUI sends its status when a page connects and when a run has ended.
  const tryToCatchUp = () => catchUp().catch(() => {});
  api.addEventListener("status", tryToCatchUp);
  tryToCatchUp();
  addEventListener("pagehide", store);
}

// For a workflow that was opened from the queue's history.
export function adoptOutputs(outputs) {
  const board = boardOf();
  for (const { id, key } of keyedPlaces()) {
    const output = outputs[id];
    if (!output?.resident_llm || !notePlaced(board, output) || board.get(key)?.queuedAt) continue;
    tell(board, key, "finish", { ...output, resident_llm_revision: null });
    board.get(key).isNew = false;
  }
  changed();
}

restore();
