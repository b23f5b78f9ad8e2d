// Revisions are made one at a time, and a Run waits for them, so that each gets the text that the last has left.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { boardOf } from "./boards.js";
import { toast } from "./common.js";
import { activeWorkflow } from "./graph_changes.js";
import { t } from "./language.js";
import { places } from "./places.js";
import { revisedIn } from "./runs.js";

const FRONT_OF_THE_QUEUE = -1;
const POLL_MS = 100;
const asked = []; // the node of each revision that has not ended
let last = Promise.resolve();
let draw = () => {};

export const isRevising = ({ node, key }) => asked.includes(node) || revisedIn(boardOf()).includes(key);

async function untilNoneRuns(board) {
  while (revisedIn(board).length) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  draw(); // which takes the new version in
}

// `text` gives the prompt once it is this change's turn, and `inputs` are further ones of the node. Resolves when
// the revision has ended.
export function revise(node, change, text, inputs = {}) {
  const board = boardOf();
  asked.push(node);
  const made = last
    .then(() => untilNoneRuns(board))
    .then(() => queue(node, change, text(), inputs))
    .then(() => untilNoneRuns(board))
    .finally(() => asked.splice(asked.indexOf(node), 1));
  last = made.catch(() => {});
  return made;
}

// Only this node runs, with all that feeds it, so that its model, its settings and its clip are those of a real run.
async function queue(node, change, text, inputs) {
  const id = places().find((place) => place.node === node)?.id;
  if (!id || !text) throw new Error(t`“${change}” was not made, since its prompt is no longer shown.`);
  const prompt = await app.graphToPrompt();
  if (!prompt.output[id]) throw new Error(t`The node is muted or bypassed. Switch it on to revise its prompt.`);
  const seed = Math.floor(Math.random() * 2 ** 31); // asking again gives another try
  Object.assign(prompt.output[id].inputs, { kept_answer: text, change, seed }, inputs);
  await api.queuePrompt(FRONT_OF_THE_QUEUE, prompt, { partialExecutionTargets: [id] }).catch((error) => {
    throw new Error(reasonFor(error));
  });
}

// ComfyUI's own message says only that the run failed.
function reasonFor(error) {
  const faults = Object.values(error.response?.node_errors ?? {}).flatMap(({ class_type, errors }) =>
    errors.map(({ message, details }) => `${class_type}: ${details || message}`),
  );
  return faults.join("\n") || error.message;
}

export function holdRunsForRevisions(onChange) {
  draw = onChange;
  const queuePrompt = app.queuePrompt.bind(app);
  app.queuePrompt = async (...parameters) => {
    const workflow = activeWorkflow();
    const board = boardOf();
    if (asked.length || revisedIn(board).length) await last.then(() => untilNoneRuns(board));
    if (workflow === activeWorkflow()) return queuePrompt(...parameters);
    toast(t`The run waited for a revision, and you have left its workflow since. Press Run there again.`, "warn");
    return false;
  };
}
