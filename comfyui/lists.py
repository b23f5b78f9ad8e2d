"""A list in which some items failed: what stands in their places, and what is kept for the next Run."""

import contextlib
import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from comfy_execution.graph_utils import ExecutionBlocker
from torch.utils.weak import WeakIdKeyDictionary

from ..core.events import Result
from .reruns import CHANGES
from .saved.queued import GENERATE, WRITE_PROMPT, Graph

_TAKE_A_GAP = {
    (GENERATE, "prompt"),
    (GENERATE, "system_prompt"),
    (GENERATE, "history"),
    (WRITE_PROMPT, "idea"),
    ("ResidentLLMChoose", "question"),
    ("ResidentLLMChoose", "history"),
    ("PreviewAny", "source"),
}
_MOST_NODES = 16
_UNFINISHED: dict[str, dict[Hashable, Any]] = {}  # by node: the finished items of a run that had others
_TOKENS = WeakIdKeyDictionary()
_NUMBERS = itertools.count()


class Gap(str):
    """A failed item's place, for our own nodes. ComfyUI would hold one back whole for a single blocked entry."""

    __slots__ = ()


def with_gaps(
    outputs: Sequence[Sequence[object]],
    failed: Sequence[object],
    graph: Graph,
    node_id: str,
    numbers: Sequence[int] = (),
) -> list[Any]:
    """Blocks the entries for which `failed` is true. `numbers` gives the outputs' numbers, if they are not 0, 1, 2…."""
    if any(failed):
        CHANGES.expire(node_id)
    return [
        [_gap_for(graph, [node_id, number]) if fault else value for value, fault in zip(values, failed, strict=True)]
        for number, values in zip(numbers or range(len(outputs)), outputs, strict=True)
    ]


def errors_of(results: Sequence[Result]) -> list[str]:
    return [result.error for result in results]


def _gap_for(graph: Graph, link: list[object]) -> object:
    inputs = ((node.get("class_type"), *entry) for node in graph.values() for entry in node.get("inputs", {}).items())
    users = {(kind, name) for kind, name, value in inputs if value == link}
    return Gap() if users and users <= _TAKE_A_GAP else ExecutionBlocker(None)


@contextlib.contextmanager
def resumed(
    node_id: str, lists: Mapping[str, Sequence[object]], items: int, count: int = 1
) -> Iterator[dict[int, Any]]:
    """Gives what the node's last run finished for the same inputs, by place. The task adds to it."""
    keys = keys_of(lists, items, count)
    earlier = _UNFINISHED.pop(node_id, {})
    done = {at: _at(earlier[key], at) for at, key in enumerate(keys) if key in earlier}
    try:
        yield done
    finally:
        if 0 < len(done) < len(keys):
            _UNFINISHED[node_id] = {keys[at]: value for at, value in done.items()}
        for oldest in list(_UNFINISHED)[:-_MOST_NODES]:
            del _UNFINISHED[oldest]


def keys_of(lists: Mapping[str, Sequence[object]], items: int, count: int) -> list[Hashable]:
    """Makes a key for each variation of each item, from the inputs that it is written for."""
    return [(_key(lists, item, items), variation) for item in range(items) for variation in range(count)]


def _at(value: object, place: int) -> object:
    return dataclasses.replace(value, item=place) if isinstance(value, Result) else value


def _key(lists: Mapping[str, Sequence[object]], item: int, items: int) -> Hashable:
    """Makes a key from one item's own inputs, so that mending one entry of a list leaves the others done."""

    def own(values: Sequence[object]) -> Hashable:
        if len(values) in (1, items) and isinstance(values[0], str | int | float):
            return values[item if len(values) > 1 else 0]
        entries = _identity(values)
        return entries if len(values) == 1 and dataclasses.is_dataclass(values[0]) else (entries, item)

    return tuple((name, own(values)) for name, values in sorted(lists.items()))


def _identity(value: object) -> Hashable:
    """Knows a picture or a video by its object, which ComfyUI's cache gives again. It keeps none of them alive."""
    if isinstance(value, Mapping):
        return _identity(list(value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(_identity, value))
    if dataclasses.is_dataclass(value):
        return _identity([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, bytes | str | int | float | None):
        return hash(value) if isinstance(value, bytes) else value
    with contextlib.suppress(TypeError):  # some objects take no weak reference
        return int(_TOKENS.setdefault(value, next(_NUMBERS)))
    return repr(value)
