"""What the nodes that decide do: tensors in, and tensors and the page's cards out."""

import functools
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ...core.options import JudgeOptions, LocateOptions, MediaOptions
from ...media.drawing import mask_of, preview_of, thumbnail
from ...tasks import choose as choosing
from ...tasks import judge as judging
from ...tasks import locate as locating
from ...tasks.generate import for_item, item_count
from .. import inputs, sockets
from ..blockers import blocked
from ..boxes import BatchBoxes
from ..inputs import Lists
from ..running import PIPELINE, watching
from ..saved.answers import shown

_THUMBNAIL_SIDE, _PREVIEW_SIDE = 128, 384
_MOST_CARDS = 100  # they stay in the queue's history
_NO_PROBABILITY = (
    "LLM Choose has no probability here. It needs enable_reasoning off, an engine that gives probabilities, and "
    "labels that the model would begin with."
)


def choose(lists: Lists, node_id: str) -> io.NodeOutput:
    chosen: list[choosing.Chosen] = []
    if lists := inputs.given({**lists, "prompt": lists["question"]}):
        shared, label_sets = inputs.for_the_run(lists), [choosing.parse_labels(text) for text in lists["labels"]]
        with watching(node_id) as (watcher, status):
            questions = inputs.questions(lists, shared, node_id, watcher)
            ballots = [choosing.Ballot(asked, for_item(label_sets, at)) for at, asked in enumerate(questions)]
            status.expect(len(ballots), verb="Choosing")
            chosen = choosing.choose(PIPELINE, inputs.job(shared, node_id), ballots, watcher)
    return io.NodeOutput(
        [one.result.response for one in chosen],
        [one.index for one in chosen],
        [one.index == 0 for one in chosen],
        [max(one.shares.values()) if one.shares else blocked(node_id, 3, _NO_PROBABILITY) for one in chosen],
        ui=shown([one.result for one in chosen], [[_card(one.shares)] if one.shares else [] for one in chosen]),
    )


def judge(lists: Lists, node_id: str) -> io.NodeOutput:
    if not (lists := inputs.given(lists)):
        return io.NodeOutput(ExecutionBlocker(None), [], [], [], "")
    shared, images = inputs.for_the_run(lists, "criteria", "threshold"), sockets.single_images(lists.get("images", ()))
    sockets.require_images(images)
    criteria, threshold = (
        judging.parse_criteria(inputs.text(shared, "criteria")),
        JudgeOptions().with_typed(shared).threshold,
    )
    readers = sockets.lazy_images(images, MediaOptions().with_typed(shared))
    named = [(f"Image {number}", read) for number, read in enumerate(readers, 1)]
    with watching(node_id) as (watcher, status):
        status.expect(len(images), verb="Judging")
        judgement = judging.judge(PIPELINE, inputs.job(shared, node_id), named, criteria, threshold, watcher)
    verdicts, kept, best = judgement.verdicts, judgement.kept, judgement.ranking[0]
    cards = [
        _card(
            verdicts[at].lines,
            title=f"{verdicts[at].name}: {verdicts[at].score:.2f}",
            picture=thumbnail(sockets.picture(images[at], at), _THUMBNAIL_SIDE),
            threshold=threshold,
        )
        for at in judgement.ranking[:_MOST_CARDS]
    ]
    held_back = "" if kept else " Nodes that use kept are held back; the other outputs go on."
    summary = verdicts[best].result.with_response(judgement.summary() + held_back)
    warnings = list(dict.fromkeys(warning for verdict in verdicts for warning in verdict.result.warnings))
    return io.NodeOutput(
        _image_list([images[best]])[0],
        [verdict.score for verdict in verdicts],
        _image_list([images[at] for at in kept]),
        _image_list([images[at] for at in judgement.rejected]),
        judgement.report(),
        ui=shown([replace(summary, metadata={**summary.metadata, "warnings": [*warnings]})], [cards]),
    )


def locate(lists: Lists, node_id: str) -> io.NodeOutput:
    if not (lists := inputs.given(lists)):
        return io.NodeOutput([], [], [], [])
    shared, batches = inputs.for_the_run(lists, "convention"), lists.get("images", ())
    sockets.require_images(batches)
    targets = [inputs.text({"target": target}, "target") for target in lists.get("target", [""])]
    groups = [
        [
            locating.Search(
                for_item(targets, entry),
                functools.partial(sockets.picture, image, number),
            )
            for number, image in enumerate(sockets.single_images([for_item(batches, entry)]))
        ]
        for entry in range(item_count({"images": batches, "target": targets}))
    ]
    searches = [search for group in groups for search in group]
    convention, side = LocateOptions().with_typed(shared).convention, MediaOptions().with_typed(shared).max_image_side
    with watching(node_id) as (watcher, status):
        status.expect(len(searches), verb="Locating")
        found = locating.locate(PIPELINE, inputs.job(shared, node_id), searches, convention, side, watcher)
    cards: list[list[object]] = []
    boxes, masks, previews, remaining = [], [], [], iter(found)
    for group in groups:
        per_image = [next(remaining).boxes for _ in group]
        drawn = [preview_of(search.picture(), own) for search, own in zip(group, per_image, strict=True)]
        boxes.append(BatchBoxes(per_image, drawn[0].size))
        masks.append(sockets.as_batch([mask_of(drawn[0].size, own) for own in per_image]))
        previews.append(sockets.as_batch(drawn))
        for preview in drawn:
            cards.append([_card({}, picture=thumbnail(preview, _PREVIEW_SIDE))] if len(cards) < _MOST_CARDS else [])
    texts = [json.dumps(entry, ensure_ascii=False) for entry in boxes]
    return io.NodeOutput(boxes, masks, previews, texts, ui=shown([one.result for one in found], cards))


def _card(scores: dict[str, float], **more: object) -> dict[str, Any]:
    return {"lines": list(scores.items()), **more}


def _image_list(images: Sequence[torch.Tensor]) -> list[object]:
    """One batch if they have one size. With none, only the nodes that use this output are held back."""
    if not images:
        return [ExecutionBlocker(None)]
    is_one_size = len({image.shape for image in images}) == 1
    return [torch.stack(list(images))] if is_one_size else [image[None] for image in images]
