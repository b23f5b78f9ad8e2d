"""Finds how long the clip or the song is that a prompt is for."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...prompts.presets import Preset
from ..saved.queued import Graph
from .prompt_path import frame_counts_in, setting_of
from .walking import Input, downstream, inputs_of, links_into, origin_of, source_of, title_of, value_of

_IN_SECONDS = re.compile("duration|seconds", re.IGNORECASE)  # an input's name, or the title of a node with a number


class Duration(NamedTuple):
    seconds: float
    at: Input | None = None  # the input that holds the seconds, or None where the graph has only a count of frames


def duration_on(graph: Graph, path: Sequence[str], guide: Preset) -> Duration | None:
    counts = list(frame_counts_in(graph, setting_of(graph, path)))
    for at in _inputs_in_seconds(graph, path, counts):
        if seconds := _number_at(graph, at):
            return Duration(seconds, origin_of(graph, at))
    rates = (_number_at(graph, Input(node_id, "fps")) for node_id in downstream(graph, path))
    fps = next(filter(None, rates), guide.fps)
    frames = next(filter(None, (_number_at(graph, at) for at in counts)), 0)
    return Duration(round((frames - 1) / fps, 2)) if frames > 1 else None


def _inputs_in_seconds(graph: Graph, path: Sequence[str], counts: Sequence[Input]) -> Iterator[Input]:
    for node_id in path:
        names = inputs_of(graph, node_id)
        yield from (Input(node_id, name) for name in names if _IN_SECONDS.fullmatch(name.rpartition(".")[2]))
    for count in counts:
        operands = links_into(graph, source_of(graph, origin_of(graph, count)))
        yield from (link.into for link in operands if _IN_SECONDS.search(title_of(graph, link.source)))
    for node_id in path:
        latent = source_of(graph, Input(node_id, "latent_image"))
        yield Input(latent, "seconds")


def _number_at(graph: Graph, at: Input) -> float:
    value = value_of(graph, at)
    return value if isinstance(value, int | float) and value > 0 else 0
