"""Tells ComfyUI's cache when files that a node read have changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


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
    """Goes by what nodes read: a linked path is unknown when ComfyUI asks, and a node's own writes do not count."""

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
