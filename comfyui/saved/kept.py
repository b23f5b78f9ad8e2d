"""Kept answers: how the input `kept_answer` holds them, and freeing their node of all that it no longer needs."""

import contextlib
import json
from typing import Any

from ...prompts.presets import NO_PRESET, preset_files
from .queued import Graph, generating_nodes, is_link

_SEVERAL = "resident_llm_kept_answers"  # web/kept_answer.js writes it
_HISTORY_OUTPUT = 3


def kept_answers(value: str) -> list[str]:
    """One answer is stored as it is, and several as JSON under a key of ours."""
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        answers = json.loads(value)[_SEVERAL]
        if isinstance(answers, list) and all(isinstance(answer, str) for answer in answers):
            return answers
    return [value] if value.strip() else []


def free_kept_nodes(graph: Graph, defaults: dict[str, Any]) -> None:
    """Cuts their links, since ComfyUI refuses a node if an image or a model before it is missing on this machine.

    A node whose history is used keeps its links, because the follow-up is about what they bring.
    """
    waiting = [node_id for node_id in generating_nodes(graph) if _is_kept(graph[node_id])]
    while free := [node_id for node_id in waiting if not _is_history_used(graph, node_id)]:
        for node_id in free:
            typed = {name: value for name, value in graph[node_id]["inputs"].items() if not is_link(value)}
            graph[node_id]["inputs"] = {**defaults, **typed, "preset": NO_PRESET}
            waiting.remove(node_id)
    for node_id in waiting:
        inputs = graph[node_id]["inputs"]
        if isinstance(inputs.get("preset"), str) and inputs["preset"] not in preset_files():
            inputs["preset"] = NO_PRESET


def _is_kept(node: Graph) -> bool:
    value = node.get("inputs", {}).get("kept_answer")
    return isinstance(value, str) and bool(kept_answers(value))


def _is_history_used(graph: Graph, node_id: str) -> bool:
    return any([node_id, _HISTORY_OUTPUT] in node.get("inputs", {}).values() for node in graph.values())
