"""Tells ComfyUI's cache when a node must run again: files that it read have changed, or an output had no value."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from server import PromptServer


def _stamp(paths: Iterable[Path]) -> int:
    def state(path: Path) -> object:
        try:
            status = path.stat()
        except OSError:
            return path
        return path, status.st_size, status.st_mtime_ns

    return hash(tuple(map(state, paths)))


@dataclass
class _Watched:
    paths: Callable[[], Iterable[Path]]
    stamp: int


class Changes:
    """The files that each node has read.

    A linked path is unknown when ComfyUI asks, and a node's own writes do not count.
    """

    def __init__(self) -> None:
        self._watched: dict[str, dict[object, _Watched]] = {}
        self._versions: dict[str, int] = {}

    def watch(self, node_id: str, key: object, paths: Callable[[], Iterable[Path]]) -> None:
        self._watched.setdefault(node_id, {})[key] = _Watched(paths, _stamp(paths()))

    def expire(self, node_id: str) -> None:
        self._versions[node_id] = self._versions.get(node_id, 0) + 1
        self._watched.pop(node_id, None)

    def version(self, node_id: str) -> int:
        if any(watched.stamp != _stamp(watched.paths()) for watched in self._watched.get(node_id, {}).values()):
            self.expire(node_id)
        return self._versions.get(node_id, 0)


CHANGES = Changes()
_BLOCKED: dict[str, set[int]] = {}  # by node, its outputs that had no value


def blocked(node_id: str, output: int, message: str) -> ExecutionBlocker:
    """Blocks an output that has no value. A node that uses it fails, and must fail again at the next run."""
    _BLOCKED.setdefault(node_id, set()).add(output)
    return ExecutionBlocker(message)


def _uses_a_blocked_output(node_id: str) -> bool:
    """Tells whether this run uses an output that the node blocked.

    ComfyUI caches the node that failed on it as done and empty, so only a change upstream has it fail again.
    """
    outputs = _BLOCKED.get(node_id)
    if not outputs:
        return False
    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    nodes = [node for _, _, graph, *_ in running for node in graph.values()]
    links = [value for node in nodes for value in node.get("inputs", {}).values()]
    return any([node_id, output] in links for output in outputs)


class RerunsWhenStale(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> int:
        node_id = cls.hidden.unique_id
        if _uses_a_blocked_output(node_id):
            del _BLOCKED[node_id]
            CHANGES.expire(node_id)
        return CHANGES.version(node_id)
