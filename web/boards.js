// A board holds one workflow's answers, by their nodes' keys. The one that changed last comes last.
import { app } from "../../scripts/app.js";
import { Answer } from "./answer.js";
import { activeWorkflow } from "./graph_changes.js";

const boards = new WeakMap(); // by workflow
const restored = new Map(); // boards from before a reload, by name, until their workflows are opened again

// A path is used again once its tab is closed, and one file can be open twice with one id.
const nameOf = (workflow) => `${workflow.path} ${workflow.activeState?.id}`;

export function boardOf(workflow = activeWorkflow()) {
  if (!workflow) return new Map();
  if (!boards.has(workflow)) {
    if (!workflow.activeState) {
      return restored.get([...restored.keys()].find((name) => name.startsWith(`${workflow.path} `))) ?? new Map();
    }
    boards.set(workflow, restored.get(nameOf(workflow)) ?? new Map());
    restored.delete(nameOf(workflow));
  }
  return boards.get(workflow);
}

export function boardsByName() {
  const open = app.extensionManager.workflow.openWorkflows.filter((workflow) => boards.has(workflow));
  return new Map([...restored, ...open.map((workflow) => [nameOf(workflow), boards.get(workflow)])]);
}

export function restoreBoard(name, answers) {
  const board = new Map(answers.map(([key, fields]) => [key, Object.assign(new Answer(), fields)]));
  restored.set(name, board);
  return board;
}

export function tell(board, key, kind, fields) {
  const answer = board.get(key) ?? new Answer();
  answer[kind](fields);
  board.delete(key);
  board.set(key, answer);
}
