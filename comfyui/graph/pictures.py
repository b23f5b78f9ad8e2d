"""Finds the frames and the references that a generator gets together with a prompt."""

import re
from collections.abc import Iterator, Sequence

from ...prompts.presets import Preset
from ..saved.queued import Graph
from .prompt_path import is_a_sampler, is_an_enhancer, setting_of
from .walking import Input, downstream, inputs_of, kind_of, links_into, origin_of, source_of, upstream, value_of

Route = list[Input]  # the inputs that a picture passes, from the generator's back towards its loader

_FRAMES = {
    "first_frame": "first_frame",
    "start_image": "first_frame",
    "last_frame": "last_frame",
    "end_image": "last_frame",
}
_FRAMES_BY_INDEX = {0: "first_frame", -1: "last_frame"}
_REFERENCE = re.compile(r"(?:[\w.]+\.)?(?:ref_|reference_)?image_?(\d*)")
_TAKES_REFERENCES = re.compile("TextEncode|Reference|Animate")
_PICTURE_INPUTS = ("image", "input", "pixels")  # of a node that scales or prepares one
_BRINGS_NO_PICTURE = re.compile("GetVideoComponents|LoadVideo|RepeatImage|EmptyImage")


def pictures_on(graph: Graph, path: Sequence[str], guide: Preset) -> dict[str, Route]:
    """Returns the pictures' routes by the sockets of LLM Write Prompt, as far as the guide has a mode for them."""
    setting = setting_of(graph, path)
    frames = dict(reversed([frame for node_id in setting for frame in _frames_of(graph, node_id)]))
    references = [at for node_id in path if node_id in setting for at in _references_of(graph, node_id)]
    mode = guide.modes.get("edit") or guide.modes.get("references")
    if mode and mode.picture.startswith("<"):  # a tag names a picture only if the text encoder sees that
        references = [at for at in references if at.name != "pixels"]
    if mode and 0 < len(references) <= mode.most_pictures:
        found = {f"picture_{number}": at for number, at in enumerate(references, 1)}
    else:
        has_a_mode = {"first_frame": "first-frame", "last_frame": "first-and-last" if len(frames) > 1 else "last-frame"}
        found = {socket: at for socket, at in sorted(frames.items()) if has_a_mode[socket] in guide.modes}
    is_usable = all(_is_a_picture_in_advance(graph, at, path) for at in found.values())
    return {socket: _route_of(graph, at) for socket, at in found.items()} if is_usable else {}


def has_pictures(graph: Graph, path: Sequence[str]) -> bool:
    return any(kind_of(graph, node_id).startswith("LoadImage") for node_id in setting_of(graph, path))


def _frames_of(graph: Graph, node_id: str) -> Iterator[tuple[str, Input]]:
    kind = kind_of(graph, node_id)
    if "iclora_parameters" in inputs_of(graph, node_id):  # its picture steers the clip, and is no frame of it
        return
    for link in links_into(graph, node_id):
        name = link.into.name.rpartition(".")[2]
        index = value_of(graph, Input(node_id, "frame_idx"))
        if name in _FRAMES:
            yield _FRAMES[name], link.into
        elif name == "image" and "ImgToVideo" in kind and not value_of(graph, Input(node_id, "bypass")):
            yield "first_frame", link.into
        elif name == "image" and isinstance(index, int) and index in _FRAMES_BY_INDEX:
            yield _FRAMES_BY_INDEX[index], link.into


def _references_of(graph: Graph, node_id: str) -> list[Input]:
    if is_an_enhancer(graph, node_id) or not _TAKES_REFERENCES.search(kind_of(graph, node_id)):
        return []
    encoder = source_of(graph, Input(node_id, "latent"))
    if source_of(graph, Input(encoder, "pixels")):
        return [Input(encoder, "pixels")]
    numbered = [
        (int(found[1] or 0), link.into)
        for link in links_into(graph, node_id)
        if (found := _REFERENCE.fullmatch(link.into.name))
    ]
    return [at for _, at in sorted(numbered)]


def _is_a_picture_in_advance(graph: Graph, at: Input, path: Sequence[str]) -> bool:
    """Rules out a video, whose frames would each get a prompt, and a picture that the prompt itself makes."""
    sources = upstream(graph, [source_of(graph, at)], lambda link: link.into.name in _PICTURE_INPUTS)
    is_a_video = any(_BRINGS_NO_PICTURE.search(kind_of(graph, node_id)) for node_id in sources)
    made = downstream(graph, [node_id for node_id in path if is_a_sampler(graph, node_id)])
    return not is_a_video and source_of(graph, at) not in made


def _route_of(graph: Graph, at: Input) -> Route:
    route = [at]
    while True:
        source = source_of(graph, origin_of(graph, route[-1]))
        inputs = inputs_of(graph, source)
        names = _PICTURE_INPUTS if "image2" in inputs else (*_PICTURE_INPUTS, "image1")  # a stitch of one picture
        earlier = [Input(source, name) for name in names if name in inputs]
        if not earlier or earlier[0] in route or not source_of(graph, earlier[0]):
            return route
        route.append(earlier[0])
