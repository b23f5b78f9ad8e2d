"""The nodes that a prompt passes, up to the samplers that make something of it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..saved.queued import Graph
from .walking import Input, Link, downstream, inputs_of, kind_of, upstream, value_of

FRAME_COUNTS = ("length", "num_frames", "frames_number", "video_frames")
# Inputs that take a result, which may go to another generator.
_TAKES_A_RESULT = re.compile(r"image|mask|frame|pixels|video|latent|samples|audio")
_FRAMES_OF_A_STILL = 5  # the most frames with which a video model edits a picture
_EMPTY_PICTURE = re.compile(r"Empty\w*LatentImage")


def path_from(graph: Graph, starts: Iterable[str]) -> list[str]:
    def carries_the_prompt(link: Link) -> bool:
        return not (is_a_sampler(graph, link.source) or _TAKES_A_RESULT.search(link.into.name))

    return downstream(graph, starts, carries_the_prompt)


def is_a_sampler(graph: Graph, node_id: str) -> bool:
    return "Sampler" in kind_of(graph, node_id)


def is_an_enhancer(graph: Graph, node_id: str) -> bool:
    return kind_of(graph, node_id).startswith("TextGenerate")


def setting_of(graph: Graph, path: Iterable[str]) -> list[str]:
    """Lists the path with what prepares its generation, such as the empty latent, but no earlier generation."""
    own = [node_id for node_id in path if not is_an_enhancer(graph, node_id)]

    def prepares(link: Link) -> bool:
        return not (is_a_sampler(graph, link.source) or is_an_enhancer(graph, link.source))

    return upstream(graph, own, prepares)


def frame_counts_in(graph: Graph, setting: Iterable[str]) -> Iterator[Input]:
    for node_id in setting:
        inputs = inputs_of(graph, node_id)
        if "width" in inputs:  # unlike a node that cuts a batch to a length
            yield from (Input(node_id, name) for name in FRAME_COUNTS if name in inputs)


def makes_a_still(graph: Graph, path: Sequence[str]) -> bool | None:
    """Tells whether the path makes one picture. Gives None where the graph does not tell."""
    setting = setting_of(graph, path)
    if counts := [value_of(graph, at) for at in frame_counts_in(graph, setting)]:
        is_long = any(isinstance(count, int) and count > _FRAMES_OF_A_STILL for count in counts)
        return all(count == 1 for count in counts) or (not is_long and _is_saved_as_a_picture(graph, path))
    return any(_EMPTY_PICTURE.fullmatch(kind_of(graph, node_id)) for node_id in setting) or None


def _is_saved_as_a_picture(graph: Graph, path: Sequence[str]) -> bool:
    later = downstream(graph, path)
    has_a_frame_rate = any({"fps", "frame_rate"}.intersection(inputs_of(graph, node_id)) for node_id in later)
    return not has_a_frame_rate and any(kind_of(graph, node_id).startswith("SaveImage") for node_id in later)
