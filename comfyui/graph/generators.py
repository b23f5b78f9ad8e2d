"""Finds the generator that a node's prompt is for, from the queued graph."""

import re
from collections.abc import Iterator, Sequence

import regex

from ...core.errors import InputError, LLMError
from ...prompts.guides import AUTO
from ...prompts.presets import Preset, guide_files, load_guide, user_guides_folder
from ..saved.queued import WRITE_PROMPT, WRITE_STORY, Graph, nodes_of
from .prompt_path import is_an_enhancer, makes_a_still, path_from
from .walking import Input, Link, all_links, inputs_of, is_a_switch, kind_of, upstream, value_of

_GENERIC = "generic"
_PATTERN_SECONDS = 0.1  # the server waits meanwhile
_PROMPT_OUTPUTS = (0, 1, 2, 5)  # prompt, negative, lines and lyrics
_STORY_OUTPUTS = (0, 6, 7)  # prompts, joined and plan_json
# Pictures and latents may come from another generator, and a LoRA's or a VAE's name may be that of one.
_BRINGS_A_MODEL = re.compile(r"(model|clip|guider|pipe)\w*")
_NAMES_THE_GENERATOR = re.compile(r"model|(ckpt|unet|model)_name\d*")
_NAMES_ITS_FAMILY = re.compile("type")
_NAMES_AN_ENCODER = re.compile(r"text_encoder|clip_name\d*")
_ASKING = "Which generator is this prompt for"


def generator_for(graph: Graph, node_id: str) -> str:
    outputs = _STORY_OUTPUTS if kind_of(graph, node_id) == WRITE_STORY else _PROMPT_OUTPUTS
    users = [link.into.node for link in all_links(graph) if link.source == node_id and link.output in outputs]
    return generator_on(graph, path_from(graph, users))


def generator_on(graph: Graph, path: Sequence[str]) -> str:
    """Finds the guide, by the diffusion model's own name first, since generators share their encoders and helpers."""
    nodes = _with_their_models(graph, path)
    files = _names(graph, nodes, _NAMES_THE_GENERATOR)
    kinds = [*(kind_of(graph, node_id) for node_id in nodes), *_names(graph, nodes, _NAMES_ITS_FAMILY)]
    guides = list(_readable_guides())
    for names in (files, kinds, _names(graph, nodes, _NAMES_AN_ENCODER)):
        found = _the_users_or_all([guide for guide in guides if _is_named(guide, names)])
        if len(found) > 1:
            raise InputError(f"{_ASKING}: {' or '.join(guide.name for guide in found)}? Choose it under generator.")
        if found and (name := _for_its_medium(found[0], makes_a_still(graph, path))):
            return name
        if found:
            break
    if files:
        raise InputError(f"{_ASKING}? No guide is known for {files[0]}. Choose the nearest under generator.")
    raise InputError(f"{_ASKING}? Choose it under generator, or connect prompt to its text encoder and a sampler.")


def settle_generators(graph: Graph) -> None:
    """Fills in each `auto` generator before the run, since ComfyUI's cache would not notice a change after a node."""
    for node_id in nodes_of(graph, WRITE_PROMPT, WRITE_STORY):
        inputs = graph[node_id].get("inputs", {})
        if inputs.get("generator") == AUTO:
            try:
                inputs["generator"] = generator_for(graph, node_id)
            except LLMError:
                continue  # the node reports it


def _for_its_medium(guide: Preset, is_a_still: bool | None) -> str:
    """Returns the name of the guide for a still or a clip, or blank for none.

    A video model may be made to draw one picture, and a picture model's name may be that of a video model too.
    """
    if guide.name == _GENERIC and is_a_still is False:
        return ""
    return _GENERIC if guide.is_video and is_a_still and not _is_the_users(guide) else guide.name


def _the_users_or_all(guides: list[Preset]) -> list[Preset]:
    return list(filter(_is_the_users, guides)) or guides


def _is_the_users(guide: Preset) -> bool:
    return guide_files()[guide.name].parent == user_guides_folder()


def _readable_guides() -> Iterator[Preset]:
    for name in guide_files():
        try:
            yield load_guide(name)
        except LLMError:
            continue  # a fault in one guide is reported when that one is chosen


def _is_named(guide: Preset, names: Sequence[str]) -> bool:
    if not guide.recognised_by:
        return False
    try:
        return any(
            regex.search(guide.recognised_by, name, regex.IGNORECASE, timeout=_PATTERN_SECONDS) for name in names
        )
    except TimeoutError:
        raise InputError(
            f"In the guide {guide.name}, recognised_by takes too long to match. Simplify it, or choose a generator."
        ) from None


def _with_their_models(graph: Graph, path: Sequence[str]) -> list[str]:
    """Adds all that brings these nodes a model. A language model on the way is no generator."""

    def brings_a_model(link: Link) -> bool:
        is_passed_on = is_a_switch(graph, link.into.node) and link.into.node not in path
        return is_passed_on or bool(_BRINGS_A_MODEL.fullmatch(link.into.name))

    def writes(node_id: str) -> bool:
        return is_an_enhancer(graph, node_id) or kind_of(graph, node_id).startswith("ResidentLLM")

    return upstream(graph, [node_id for node_id in path if not writes(node_id)], brings_a_model)


def _names(graph: Graph, nodes: Sequence[str], inputs: re.Pattern[str]) -> list[str]:
    named = (Input(node_id, name) for node_id in nodes for name in inputs_of(graph, node_id) if inputs.fullmatch(name))
    return [value for at in named if isinstance(value := value_of(graph, at), str)]
