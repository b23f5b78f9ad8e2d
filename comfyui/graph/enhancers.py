"""A template's own prompt enhancer: how it is switched off, and which of its models can write in its place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...core.events import Json
from ..saved.queued import Graph
from .prompt_path import is_an_enhancer
from .walking import Input, branch, inputs_of, is_a_switch, links_into, origin_of, source_of, upstream, value_of

_ENCODER_FILES = ("clip_name", "text_encoder")
# Encoders are known by their files' names, since none is loaded yet. The smallest and the base models write nonsense.
_WRITES = re.compile(r"(?!.*(32b|base|0[._]?6b|ace15)).*(qwen_?3|gemma.?[34]|ministral)", re.IGNORECASE)
_SEES = re.compile(r"qwen_?3[._]?(vl|5)|gemma", re.IGNORECASE)
_LEAST_INSTRUCTIONS = 500  # characters
_QWEN_LICENCE = "the Qwen Research License, which forbids commercial use"


@dataclass(frozen=True)
class Download:
    model: str
    size: int  # the bytes, with the projector
    licence: str


_GGUFS = {  # third parties' conversions of the makers' rewriters, by a part of the name of the template's file
    "qwen_image_2.1_pe_t2i": Download(
        "prithivMLmods/Qwen-Image-2.1-PE-T2I-GGUF@e18d4a3e0830ab157770738b16830e6fcf5f57d4",
        5_629_108_864,
        _QWEN_LICENCE,
    ),
    "qwen_image_2.1_pe_i2i": Download(
        "prithivMLmods/Qwen-Image-2.1-PE-I2I-GGUF@55b9c1a326599e142d59bcad8715d5601ccf8daa",
        6_550_813_472,
        _QWEN_LICENCE,
    ),
}


@dataclass(frozen=True)
class Setting:
    at: Input
    value: bool


@dataclass(frozen=True)
class Offer:
    """Another writer than the node's own model."""

    label: str
    clip: Input | None = None  # an input that is linked to the text encoder's loader
    values: dict[str, Json] = field(default_factory=dict)  # for the node's widgets
    download: Download | None = None


def enhancers_on(graph: Graph, path: Sequence[str]) -> list[str]:
    return [node_id for node_id in path if is_an_enhancer(graph, node_id)]


def switch_off(graph: Graph, path: Sequence[str], enhancer: str) -> Setting | None:
    """Finds the switch that chooses between the enhancer and the plain prompt, and its position for the plain one."""
    for switch in (node_id for node_id in path if is_a_switch(graph, node_id)):
        sources = {position: source_of(graph, branch(switch, position=position)) for position in (True, False)}
        for position, source in sources.items():
            if enhancer in upstream(graph, [sources[not position]]) and enhancer not in upstream(graph, [source]):
                return Setting(origin_of(graph, Input(switch, "switch")), position)
    return None


def offers_on(graph: Graph, path: Sequence[str], *, must_see: bool) -> Iterator[Offer]:
    enhancers = enhancers_on(graph, path)
    instructed = {one: text for one in enhancers if (text := _instructions_of(graph, one))}
    for node_id in [*(one for one in enhancers if one not in instructed), *path]:
        clip, file = _loader_for(graph, node_id)
        if node_id not in instructed and _WRITES.match(file) and (_SEES.search(file) or not must_see):
            yield Offer("the template's text encoder, with no download", clip)
            break
    for enhancer, instructions in list(instructed.items())[:1]:
        clip, file = _loader_for(graph, enhancer)
        download = next((one for part, one in _GGUFS.items() if part in file), None)
        reasons = bool(download or value_of(graph, Input(enhancer, "thinking")))  # Qwen's were trained to reason
        values: dict[str, Json] = {"instructions": instructions, "enable_reasoning": reasons}
        if isinstance(temperature := value_of(graph, Input(enhancer, "sampling_mode.temperature")), int | float):
            values["temperature"] = temperature
        if clip:
            yield Offer("the template's own rewriter", clip, values)
        if download:
            yield Offer("that rewriter as a GGUF…", None, {**values, "model": download.model}, download)


def _instructions_of(graph: Graph, enhancer: str) -> str:
    """Returns a template enhancer's instructions. Older templates put them in front of the prompt."""
    joining = source_of(graph, origin_of(graph, Input(enhancer, "prompt")))
    texts = (value_of(graph, at) for at in (Input(enhancer, "system_prompt"), Input(joining, "string_a")))
    return next((text for text in texts if isinstance(text, str) and len(text) >= _LEAST_INSTRUCTIONS), "")


def _loader_for(graph: Graph, node_id: str) -> tuple[Input | None, str]:
    """Finds the input that is linked to a node's text encoder loader, past any LoRA, and the name of its file."""
    for user in upstream(graph, [node_id], lambda link: link.into.name == "clip"):
        for link in links_into(graph, user):
            names = [name for name in _ENCODER_FILES if name in inputs_of(graph, link.source)]
            if link.into.name == "clip" and names:
                return link.into, str(value_of(graph, Input(link.source, names[0])))
    return None, ""
