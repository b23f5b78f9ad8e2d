"""Variations live in the record of their node's texts, and so in the saved workflow and its PNGs.

No engine repeats them: requests that run side by side round differently each time, as do other machines.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from server import PromptServer

from ...core.events import Json, Result
from .queued import Graph, generating_nodes, is_link
from .texts import PROPERTY, Round, Text, first_report_for, for_sharing, round_for

_MOST_REMEMBERED = 500
# What ComfyUI's cache may hold, by the signature of the node that gave it. A cached node cannot write to a workflow.
_GIVEN: dict[str, Round] = {}


@dataclass(frozen=True)
class QueuedRun:
    graph: Graph
    pnginfo: Any  # holds the workflow that the run's PNGs get, unless a script has queued it

    def recalled_or_written(
        self,
        node_id: str,
        *,
        count: int,
        items: int,
        typed: dict[str, Json],
        digest: Callable[[], str],
        write: Callable[[], list[Result]],
        is_worth_keeping: Callable[[str], bool] | None = None,
    ) -> tuple[list[Result], Round]:
        """Gives the workflow's own variations, if they are for the inputs of that digest.

        A single answer is stored only for a node that can tell whether it `is_worth_keeping`.
        """
        is_stored = count > 1 or is_worth_keeping
        if not is_stored or self._saved_node(node_id) is None:  # a script's run has no workflow to store them in
            results = write()
            return results, Round.of(list(map(Text.of, results)), "", count, typed)
        clip = self.graph.get(node_id, {}).get("inputs", {}).get("clip")
        inputs = _digest([digest(), self.comparable(clip)]) if clip else digest()
        saved = round_for(self._properties(node_id), inputs)
        is_whole = saved and saved.count == count and saved.is_whole_for(items)
        if saved and is_whole and (not is_worth_keeping or is_worth_keeping(saved.takes[0][0].response)):
            results = saved.results()
        else:
            results = write()
            saved = Round.of(list(map(Text.of, results)), inputs, count, typed)
            self._share(node_id, saved)
        self._tell_the_waiting_runs(node_id, saved)
        return results, replace(saved, typed=typed)

    def first_report_of(self, node_id: str, response: str) -> list[str]:
        return first_report_for(self._properties(node_id), response)

    def _tell_the_waiting_runs(self, node_id: str, given: Round) -> None:
        """Puts a round into the workflows of the waiting runs, which will find the node cached."""
        _GIVEN[self._signature(node_id, {})] = given
        if len(_GIVEN) > _MOST_REMEMBERED:
            del _GIVEN[next(iter(_GIVEN))]
        _, waiting = PromptServer.instance.prompt_queue.get_current_queue_volatile()
        for _, _, graph, extra_data, *_ in waiting:
            QueuedRun(graph, extra_data.get("extra_pnginfo")).agree_with_the_cache()

    def agree_with_the_cache(self) -> None:
        """Puts a cached node's variations into the workflow, unless that has its own for the same inputs."""
        for node_id in sorted(generating_nodes(self.graph), key=self._ancestor_count):
            given = _GIVEN.get(self._signature(node_id, {})) if _GIVEN else None
            self._share(node_id)
            own = given and round_for(self._properties(node_id), given.inputs)
            if not own:
                self._share(node_id, given)
            elif own != given:
                # ComfyUI's cache goes by all inputs, even unknown ones, so the node runs and gives the workflow's own.
                self.graph[node_id]["inputs"][PROPERTY] = _digest(asdict(own))

    def _share(self, node_id: str, new: Round | None = None) -> None:
        for_sharing(self._properties(node_id), uses=list(self.graph), new=new.as_stored(node_id) if new else None)

    def _properties(self, node_id: str) -> Any:
        return (self._saved_node(node_id) or {}).get("properties")

    def _saved_node(self, node_id: str) -> dict[str, Any] | None:
        """Finds a node in the run's workflow. Inside subgraphs, the id is a path such as 12:3."""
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
        """Returns a digest of a node and all before it, as ComfyUI's cache tells nodes apart."""
        if node_id not in known:
            known[node_id] = ""  # ends a circle, which ComfyUI will report
            node = self.graph.get(node_id, {})
            inputs = {name: self._comparable(value, known) for name, value in node.get("inputs", {}).items()}
            known[node_id] = _digest([node.get("class_type"), inputs])
        return known[node_id]

    def comparable(self, value: object) -> object:
        """Gives an input in a form that is equal in two runs if all that it comes from is."""
        return self._comparable(value, {})

    def _comparable(self, value: object, known: dict[str, str]) -> object:
        if is_link(value):
            return [self._signature(str(value[0]), known), value[1]]
        # ComfyUI's check turns the page's 1 into 1.0.
        return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
