"""The inputs of LLM Write Prompt and LLM Write Story, as the orders that their tasks take."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.events import Warned
from ..core.options import MediaOptions, PromptOptions, StoryOptions
from ..core.watcher import Watcher
from ..prompts.cast import Cast
from ..prompts.guides import AUTO
from ..prompts.presets import NO_PRESET, Preset, guide_files, load_guide
from ..tasks.generate.items import for_item, item_count
from ..tasks.question import Lazy
from ..tasks.speech.hearing import as_audio
from ..tasks.story.planning import StoryOrder
from ..tasks.story.shot_orders import as_shot
from ..tasks.story.storyboard import Storyboard
from ..tasks.write.idea_lists import Row, rows_in, rows_of_file
from ..tasks.write.listed import with_rows
from ..tasks.write.order import Order
from . import sockets, sound_sockets
from .graph.generators import generator_for
from .inputs import Lists, for_the_run, question_from, text_in
from .reruns import CHANGES
from .saved.queued import Graph

_FOR_EACH_ITEM = (
    "idea",
    "freedom",
    "seconds",
    "vary",
    "video_as",
    "audio_as",
    "instructions",
    "cast",
    "story",
    "shot",
    "seed",
    "keep_words",
    "temperature",
    "enable_reasoning",
    "sampling",
)
_FRAMES = ("first_frame", "last_frame")
_NOT_FOR_A_REVISION = ("idea_as", "ideas", "video", "audio")


def guide_from(lists: Lists, graph: Graph, node_id: str) -> Preset:
    typed = text_in(for_the_run(lists, "generator"), "generator")
    return _watched_guide(generator_for(graph, node_id) if typed == AUTO else typed, node_id)


def _usual_guide(lists: Lists, graph: Graph, node_id: str, rows: Sequence[Row]) -> Preset:
    """Gives the node's guide, or a blank one where the graph does not tell but the list names generators of its own."""
    try:
        return guide_from(lists, graph, node_id)
    except InputError:
        if any(row.generator for row in rows):
            return Preset()
        raise


def _watched_guide(name: str, node_id: str) -> Preset:
    CHANGES.watch(node_id, name, lambda: [path for other, path in guide_files().items() if other == name])
    return load_guide(name)


def orders_from(lists: Lists, graph: Graph, node_id: str, watcher: Watcher) -> list[Order]:
    """Makes an order for each entry of a list, or of a batch of frames. A batch of references belongs to one order."""
    rows = _rows(lists, watcher)
    guide = _usual_guide(lists, graph, node_id, rows)
    media = MediaOptions().with_typed(for_the_run(lists))
    values = {name: lists[name] for name in _FOR_EACH_ITEM if name in lists}
    if _is_typed_list(lists):
        values["idea"] = [""]
    connected: dict[str, Sequence[Any]] = {name: _pictures(lists[name], media) for name in _FRAMES if name in lists}
    if "video" in lists:
        connected["video"] = [sound_sockets.with_soundtrack(video, media, watcher) for video in lists["video"]]
    if "audio" in lists:
        connected["audio"] = [as_audio(sound, watcher) for one in lists["audio"] for sound in sound_sockets.sounds(one)]
    references = {name: [_pictures([batch], media) for batch in lists[name]] for name in reference_sockets(lists)}

    def order(index: int) -> Order:
        own = {name: for_item(entries, index) for name, entries in values.items()}
        made = Order(
            question=question_from({**own, "prompt": text_in(own, "idea")}, node_id),
            guide=guide,
            options=PromptOptions().with_typed(own),
            references=[picture for entries in references.values() for picture in for_item(entries, index)],
            cast=own.get("cast") or Cast(),
            **{name: for_item(entries, index) for name, entries in connected.items()},
        )
        return as_shot(made, Storyboard.of(text_in(own, "story")), own.get("shot", 1)) if "story" in own else made

    count = item_count({**values, **connected, **references, "ideas": rows})
    orders = [order(index) for index in range(count)]
    return with_rows(orders, [for_item(rows, index) for index in range(count)]) if rows else orders


def order_to_revise(lists: Lists, prompt: str, graph: Graph, node_id: str) -> Order:
    firsts = {name: values[:1] for name, values in lists.items() if name not in _NOT_FOR_A_REVISION}
    [order, *_] = orders_from(firsts, graph, node_id, Watcher())
    return replace(order, question=replace(order.question, prompt=prompt))


def as_resolved(lists: Lists, orders: Sequence[Order]) -> Lists:
    """Gives the inputs with each order's own idea and guide, so that mending one row leaves the others done."""
    guides = {name: hash(repr(guide)) for name, guide in {one.guide.name: one.guide for one in orders}.items()}
    ideas = [repr((order.question.prompt, order.options.seconds, guides[order.guide.name])) for order in orders]
    return {**{name: values for name, values in lists.items() if name != "ideas"}, "idea": ideas}


def story_order_from(inputs: Mapping[str, Any], graph: Graph, node_id: str) -> StoryOrder:
    keyframe_generator = inputs.get("keyframe_generator", NO_PRESET)
    hero = inputs.get("hero")
    return StoryOrder(
        question=question_from({**inputs, "prompt": text_in(inputs, "idea")}, node_id),
        guide=guide_from({"generator": [inputs["generator"]]}, graph, node_id),
        options=StoryOptions().with_typed(inputs),
        cast=inputs.get("cast") or Cast(),
        keyframe_guide=None if keyframe_generator == NO_PRESET else _watched_guide(keyframe_generator, node_id),
        hero=None if hero is None else _pictures([hero], MediaOptions().with_typed(inputs))[0],
    )


def _pictures(batches: Sequence[Any], media: MediaOptions) -> list[Lazy]:
    return [functools.cache(read) for read in sockets.lazy_images(sockets.single_images(batches), media)]


def _is_typed_list(lists: Lists) -> bool:
    return for_the_run(lists, "idea_as").get("idea_as") == "lines" and any(map(str.strip, map(str, lists["idea"])))


def _rows(lists: Lists, watcher: Watcher) -> list[Row]:
    rows = []
    if _is_typed_list(lists):
        rows += [row for text in lists["idea"] for row in rows_in(text_in({"idea": text}, "idea"))]
    for file in (sockets.document_file(entry) for files in lists.get("ideas", ()) for entry in files):
        own, warning = rows_of_file(file.data, file.name, file.encoding)
        rows += own
        if warning:
            watcher.emit(Warned(warning))
    return rows


def reference_sockets(lists: Mapping[str, object]) -> list[str]:
    """Lists the connected picture sockets.

    A gap, as from a muted loader, is refused, since the idea's numbers would name the wrong pictures.
    """
    count = sum(name.startswith("picture_") for name in lists)
    names = [f"picture_{number}" for number in range(1, count + 1)]
    if gaps := [name for name in names if name not in lists]:
        raise InputError(f"Nothing arrived at {gaps[0]}, but a later picture did. Connect them without a gap.")
    return names
