"""Variations live in their node's properties, and so in the saved workflow and its PNGs.

No engine repeats them: requests that run side by side round differently each time, as do other machines.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from server import PromptServer

from ...core.events import Answer, Json, Reasoning, Result
from .queued import Graph, generating_nodes, is_link

PROPERTY = "resident_llm_variations"  # by the node's id in the run, since one subgraph can be used twice
_MOST_REMEMBERED = 500


@dataclass(frozen=True)
class Variation:
    response: str
    reasoning: str
    warnings: list[str]

    def as_result(self, item: int) -> Result:
        from ...metadata import KEYS  # late, to keep the planner out of ComfyUI's start

        metadata: dict[str, Json] = {**dict.fromkeys(KEYS), "warnings": [*self.warnings], "kept": True}
        return Result(item, (Reasoning(self.reasoning), Answer(self.response)), metadata, tuple(self.warnings))


@dataclass(frozen=True)
class SavedVariations:
    inputs: str  # a digest of all that the model was given
    count: int  # for each item
    answers: list[Variation]

    def is_whole_for(self, items: int) -> bool:
        """A lone item lacks the variations that could not be used."""
        least = 1 if items == 1 else items * self.count
        return least <= len(self.answers) <= items * self.count


# What ComfyUI's cache may hold, by the signature of the node that gave it. A cached node cannot write to a workflow.
_GIVEN: dict[str, SavedVariations] = {}


@dataclass(frozen=True)
class QueuedRun:
    graph: Graph
    pnginfo: Any  # holds the workflow that the run's PNGs get, unless a script has queued it

    def recalled_or_written(
        self, node_id: str, *, count: int, items: int, digest: Callable[[], str], write: Callable[[], list[Result]]
    ) -> tuple[list[Result], SavedVariations | None]:
        """The workflow's own variations, if they are for the inputs of that digest. Also gives what it is to hold."""
        if count == 1 or self._saved_node(node_id) is None:  # a script's run has no workflow to store them in
            self._store(node_id, None)
            return write(), None
        clip = self.graph.get(node_id, {}).get("inputs", {}).get("clip")
        inputs = _digest([digest(), self._comparable(clip, {})]) if clip else digest()
        saved = self.record_of(node_id)
        if saved and (saved.inputs, saved.count) == (inputs, count) and saved.is_whole_for(items):
            results = [variation.as_result(item) for item, variation in enumerate(saved.answers)]
        else:
            results = write()
            variations = [Variation(result.response, result.reasoning, [*result.warnings]) for result in results]
            saved = SavedVariations(inputs=inputs, count=count, answers=variations)
        self._store(node_id, saved)
        return results, saved

    def record_of(self, node_id: str) -> SavedVariations | None:
        """None also for one that is damaged: a workflow can hold anything."""
        with contextlib.suppress(TypeError, KeyError):
            fields = (self._saved_node(node_id) or {})["properties"][PROPERTY][node_id]
            answers = [Variation(**answer) for answer in fields["answers"]]
            texts = [text for answer in answers for text in (answer.response, answer.reasoning, *answer.warnings)]
            if all(isinstance(text, str) for text in texts):
                return SavedVariations(fields["inputs"], fields["count"], answers)
        return None

    def _store(self, node_id: str, record: SavedVariations | None) -> None:
        """In this run's workflow, and in those of the waiting runs, which will find the node cached."""
        self._write(node_id, record)
        if record is None:
            return
        _GIVEN[self._signature(node_id, {})] = record
        if len(_GIVEN) > _MOST_REMEMBERED:
            del _GIVEN[next(iter(_GIVEN))]
        _, waiting = PromptServer.instance.prompt_queue.get_current_queue_volatile()
        for _, _, graph, extra_data, *_ in waiting:
            QueuedRun(graph, extra_data.get("extra_pnginfo")).agree_with_the_cache()

    def agree_with_the_cache(self) -> None:
        """A cached node's variations go into the workflow, unless that has its own for the same inputs."""
        for node_id in sorted(generating_nodes(self.graph), key=self._ancestor_count):
            given = _GIVEN.get(self._signature(node_id, {})) if _GIVEN else None
            own = self.record_of(node_id)
            if given is None or given == own:
                continue
            if own and own.inputs == given.inputs:
                # ComfyUI's cache goes by all inputs, even unknown ones, so the node runs and gives the workflow's own.
                self.graph[node_id]["inputs"][PROPERTY] = _digest(asdict(own))
            else:
                self._write(node_id, given)

    def _write(self, node_id: str, record: SavedVariations | None) -> None:
        with contextlib.suppress(TypeError, KeyError, AttributeError):
            properties = (self._saved_node(node_id) or {})["properties"]
            if record:
                properties.setdefault(PROPERTY, {})[node_id] = asdict(record)
            else:
                del properties[PROPERTY][node_id]

    def _saved_node(self, node_id: str) -> dict[str, Any] | None:
        """Inside subgraphs, the id is a path such as 12:3."""
        with contextlib.suppress(TypeError, KeyError, AttributeError):
            workflow = self.pnginfo["workflow"]
            subgraphs = {entry["id"]: entry for entry in workflow.get("definitions", {}).get("subgraphs", ())}
            holder = workflow
            for step in node_id.split(":"):
                node: dict[str, Any] = {str(entry["id"]): entry for entry in holder["nodes"]}[step]
                holder = subgraphs.get(node["type"])
            return node
        return None

    def _ancestor_count(self, node_id: str) -> int:
        ancestors: dict[str, str] = {}
        self._signature(node_id, ancestors)
        return len(ancestors)

    def _signature(self, node_id: str, known: dict[str, str]) -> str:
        """Of a node and all before it, as the cache tells nodes apart."""
        if node_id not in known:
            known[node_id] = ""  # ends a circle, which ComfyUI will report
            node = self.graph.get(node_id, {})
            inputs = {name: self._comparable(value, known) for name, value in node.get("inputs", {}).items()}
            known[node_id] = _digest([node.get("class_type"), inputs])
        return known[node_id]

    def _comparable(self, value: object, known: dict[str, str]) -> object:
        if is_link(value):
            return [self._signature(str(value[0]), known), value[1]]
        # ComfyUI's check turns the page's 1 into 1.0.
        return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
