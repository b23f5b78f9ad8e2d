"""Plans how LLM Write Prompt takes the place of a text box. web/insertion.js carries the plan out."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...core.errors import InputError
from ...prompts.presets import Preset, load_guide
from ..saved.queued import Graph
from .duration import Duration, duration_on
from .enhancers import Offer, Setting, enhancers_on, offers_on, switch_off
from .generators import generator_on
from .pictures import Route, has_pictures, pictures_on
from .prompt_path import is_an_enhancer, path_from
from .walking import Input, all_links, inputs_of, kind_of, links_into, origin_of, source_of, upstream, value_of

_NO_PROMPT = re.compile("negative|lyrics|system|pose|filename")  # inputs that take another kind of text
_TAKES_A_PROMPT = re.compile("Encode|^Primitive|prompt$")  # in a node's kind and its input's name


@dataclass(frozen=True)
class Insertion:
    generator: str  # blank where the graph does not tell
    pictures: dict[str, Route]
    has_unseen_pictures: bool  # whether there are pictures for which the guide has no mode
    duration: Duration | None
    texts: dict[str, Input]  # the blank boxes that further outputs are for, by those outputs' names
    keeps_a_negative: bool
    switches: list[Setting]  # the switches that have to change
    bypassed: list[str]  # enhancers that have no switch
    offers: list[Offer]


def insertion_for(graph: Graph, box: Sequence[Input]) -> Insertion | None:
    """Plans the insertion. `box` has the inputs that get the box's text; unless that is a prompt, it gives None."""
    path = path_from(graph, [at.node for at in box])
    if not any(_ends_as_a_prompt(graph, at, set(path)) for at in box):
        return None
    guide = Preset(name="")
    with contextlib.suppress(InputError):
        guide = load_guide(generator_on(graph, path))
    pictures = pictures_on(graph, path, guide)
    settings = {enhancer: switch_off(graph, path, enhancer) for enhancer in enhancers_on(graph, path)}
    negative = _negative_on(graph, path) if guide.negative else None
    lyrics = next((Input(one, "lyrics") for one in path if guide.lyrics and "lyrics" in inputs_of(graph, one)), None)
    is_blank = negative and not str(value_of(graph, negative)).strip()
    texts = {"negative": negative if is_blank else None, "lyrics": lyrics and origin_of(graph, lyrics)}
    return Insertion(
        generator=guide.name,
        pictures=pictures,
        has_unseen_pictures=not pictures and has_pictures(graph, path),
        duration=duration_on(graph, path, guide) if guide.is_video or guide.lyrics else None,
        texts={name: at for name, at in texts.items() if at},
        keeps_a_negative=bool(negative and not is_blank),
        switches=[one for one in settings.values() if one and value_of(graph, one.at) != one.value],
        bypassed=[enhancer for enhancer, setting in settings.items() if not setting],
        offers=list(offers_on(graph, path, must_see=bool(pictures))),
    )


def _ends_as_a_prompt(graph: Graph, at: Input, unvisited: set[str]) -> bool:
    """Tells whether an input's text becomes a prompt, also in an unconnected encoder or a node that generates alone."""
    kind = kind_of(graph, at.node)
    if _NO_PROMPT.search(at.name) or kind.startswith("ResidentLLM"):
        return False
    if at.name == "positive" or "Guider" in kind:
        return True
    if at.node not in unvisited:
        return False
    unvisited.remove(at.node)
    users = [link.into for link in all_links(graph) if link.source == at.node and link.into.node in unvisited]
    if users:
        return any(_ends_as_a_prompt(graph, user, unvisited) for user in users)
    return not is_an_enhancer(graph, at.node) and bool(_TAKES_A_PROMPT.search(f"{kind} {at.name}"))


def _negative_on(graph: Graph, path: Sequence[str]) -> Input | None:
    for node_id in path:
        if "negative_prompt" in inputs_of(graph, node_id):
            return origin_of(graph, Input(node_id, "negative_prompt"))
        sources = [link.source for link in links_into(graph, node_id) if link.into.name == "negative"]
        for encoder in upstream(graph, sources, lambda link: link.into.name == "conditioning"):
            text = origin_of(graph, Input(encoder, "text"))
            if encoder not in path and "text" in inputs_of(graph, encoder) and not source_of(graph, text):
                return text
    return None
