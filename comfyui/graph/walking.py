"""Walks a queued graph as a run would: past switches, and to the values of primitive nodes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..saved.queued import Graph, is_link

_BRANCHES = {True: "on_true", False: "on_false"}
_PASSES_ON = {"PreviewAny": "source"}


class Input(NamedTuple):
    node: str
    name: str


class Link(NamedTuple):
    into: Input
    source: str
    output: int


def kind_of(graph: Graph, node_id: str) -> str:
    return str(graph.get(node_id, {}).get("class_type"))


def title_of(graph: Graph, node_id: str) -> str:
    return str(graph.get(node_id, {}).get("_meta", {}).get("title") or kind_of(graph, node_id))


def inputs_of(graph: Graph, node_id: str) -> dict[str, Any]:
    return dict(graph.get(node_id, {}).get("inputs", {}))


def source_of(graph: Graph, at: Input) -> str:
    """Gives the id of the node that an input is linked to, or "" for a typed value."""
    value = inputs_of(graph, at.node).get(at.name)
    return str(value[0]) if is_link(value) else ""


def is_a_switch(graph: Graph, node_id: str) -> bool:
    inputs = inputs_of(graph, node_id)
    return "switch" in inputs and any(name in inputs for name in _BRANCHES.values())


def branch(node_id: str, *, position: bool) -> Input:
    return Input(node_id, _BRANCHES[position])


def origin_of(graph: Graph, at: Input) -> Input:
    """Follows an input back through the nodes that only hand a value on."""
    seen = set()
    while at not in seen and (source := source_of(graph, at)):
        seen.add(at)
        at = _handed_on_by(graph, source) or at
    return at


def value_of(graph: Graph, at: Input) -> object:
    """Gives an input's value, or None if it is known only during the run."""
    origin = origin_of(graph, at)
    value = inputs_of(graph, origin.node).get(origin.name)
    return None if is_link(value) else value


def _handed_on_by(graph: Graph, node_id: str) -> Input | None:
    kind = kind_of(graph, node_id)
    if is_a_switch(graph, node_id):
        position = _position_of(graph, node_id)
        return None if position is None else branch(node_id, position=position)
    name = "value" if kind.startswith("Primitive") else _PASSES_ON.get(kind)
    return Input(node_id, name) if name else None


def _position_of(graph: Graph, switch: str) -> bool | None:
    without_it = {**graph, switch: {"inputs": {"switch": inputs_of(graph, switch)["switch"]}}}  # ends a circle
    position = value_of(without_it, Input(switch, "switch"))
    return position if isinstance(position, bool) else None


def links_into(graph: Graph, node_id: str) -> Iterator[Link]:
    for name, value in inputs_of(graph, node_id).items():
        if is_link(value):
            yield Link(Input(node_id, name), str(value[0]), value[1])


def live_links_into(graph: Graph, node_id: str) -> Iterator[Link]:
    """Yields the links into a node, without the branch that a switch does not take."""
    position = _position_of(graph, node_id) if is_a_switch(graph, node_id) else None
    untaken = None if position is None else branch(node_id, position=not position)
    return (link for link in links_into(graph, node_id) if link.into != untaken)


def all_links(graph: Graph) -> list[Link]:
    return [link for node_id in graph for link in links_into(graph, node_id)]


def upstream(graph: Graph, starts: Iterable[str], follows: Callable[[Link], object] = bool) -> list[str]:
    """Lists these nodes and all that a run takes their inputs from, the nearest first."""
    return _closure(starts, lambda at: [link.source for link in live_links_into(graph, at) if follows(link)])


def downstream(graph: Graph, starts: Iterable[str], follows: Callable[[Link], object] = bool) -> list[str]:
    """Lists these nodes and all that are linked to them, the nearest first."""
    users: dict[str, list[str]] = {}
    for link in filter(follows, all_links(graph)):
        users.setdefault(link.source, []).append(link.into.node)
    return _closure(starts, lambda at: users.get(at, []))


def _closure(starts: Iterable[str], neighbours: Callable[[str], list[str]]) -> list[str]:
    found = dict.fromkeys(starts)
    step = list(found)
    while step := [other for at in step for other in neighbours(at) if other not in found]:
        step = list(dict.fromkeys(step))
        found |= dict.fromkeys(step)
    return list(found)
