"""Kept answers: how the input `kept_answer` holds them, and freeing their node of all that it no longer needs."""

import contextlib
import json
from collections.abc import Callable, Collection
from typing import Any

from ...prompts.guides import AUTO
from ...prompts.presets import NO_PRESET, guide_files, preset_names
from .queued import GENERATE, Graph, generating_nodes, is_link

_SEVERAL = "resident_llm_kept_answers"  # web/kept_answer.js writes it
_HISTORY_OUTPUT = 3
_CHOICES: dict[str, tuple[Callable[[], Collection[str]], str]] = {  # what this machine has, and what serves instead
    "preset": (preset_names, NO_PRESET),
    "generator": (guide_files, AUTO),
    "keyframe_generator": (guide_files, NO_PRESET),
}


def kept_answers(value: str) -> list[str | None]:
    """Reads `kept_answer`: one answer as it is, or several as JSON under a key of ours. None is a failed item."""
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        answers = json.loads(value)[_SEVERAL]
        if isinstance(answers, list) and all(isinstance(answer, str | None) for answer in answers):
            return answers
    return [value] if value.strip() else []


def free_kept_nodes(graph: Graph, defaults: dict[str, dict[str, Any]]) -> None:
    """Cuts the links into kept nodes, since ComfyUI refuses a node if an image or a model before it is missing here.

    A node whose history is used keeps its links, because the follow-up is about what they bring.
    `defaults` are, for each kind of node, those of the inputs that it cannot be without.
    """
    waiting = [node_id for node_id in generating_nodes(graph) if _is_kept(graph[node_id])]
    for node_id in waiting:
        inputs = graph[node_id]["inputs"]
        for name, (known, neutral) in _CHOICES.items():
            if isinstance(inputs.get(name), str) and inputs[name] not in known():
                inputs[name] = neutral
    while free := [node_id for node_id in waiting if not _is_history_used(graph, node_id)]:
        for node_id in free:
            node = graph[node_id]
            typed = {name: value for name, value in node["inputs"].items() if not is_link(value) and name != "preset"}
            node["inputs"] = {**defaults[node["class_type"]], **typed}
            waiting.remove(node_id)


def _is_kept(node: Graph) -> bool:
    """Tells whether a node only gives its kept answer. A revision needs the model, and switching off needs the idea."""
    inputs = node.get("inputs", {})
    value = inputs.get("kept_answer")
    is_on = inputs.get("enabled", True) is True
    return is_on and isinstance(value, str) and bool(kept_answers(value)) and not inputs.get("change")


def _is_history_used(graph: Graph, node_id: str) -> bool:
    links = (value for node in graph.values() for value in node.get("inputs", {}).values())
    return graph[node_id]["class_type"] == GENERATE and [node_id, _HISTORY_OUTPUT] in links
