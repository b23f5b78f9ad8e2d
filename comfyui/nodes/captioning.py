"""What LLM Caption Folder does."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...core.errors import AnswerError, InputError
from ...core.options import MediaOptions
from ...core.settings import load_settings
from ...tasks.caption.captioner import Captioner, saved_captions
from ...tasks.caption.dataset import Dataset
from ...tasks.caption.hints import placeholders
from ...tasks.caption.options import CaptionOptions
from ...tasks.caption.recipe import Recipe
from ...tasks.caption.record import RECORD
from ...tasks.caption.report import Report
from ...tasks.caption.store import Store
from .. import inputs as work
from ..folders import allowed_folders
from ..reruns import CHANGES
from ..running import PIPELINE, send, watching

PLACE = ("folder", "output_folder", "extension", "recursive")  # the inputs that say which captions are meant


def dataset_of(inputs: Mapping[str, Any]) -> Dataset:
    for name in ("folder", "output_folder", "extension", "only", "trigger_word", "prefix", "suffix"):
        work.text(inputs, name)
    return Dataset.named(
        inputs.get("folder", ""), CaptionOptions().with_typed(inputs), allowed_folders(load_settings())
    )


def caption_folder(inputs: Mapping[str, Any], node_id: str, graph: Mapping[str, Any]) -> tuple[Report, dict[str, str]]:
    """The report, and every caption that the folder now has, by its file's name."""
    dataset, question = dataset_of(inputs), work.question(inputs, node_id)
    recipe = Recipe(
        work.job(inputs, node_id),
        question,
        CaptionOptions().with_typed(inputs),
        MediaOptions().with_typed(inputs),
        keeps_appended=_another_node_appends(graph, node_id, dataset),
    )
    with watching(node_id) as (watcher, _):
        captioner = Captioner(dataset, recipe, watcher)
        try:
            report = captioner.run(PIPELINE)
        finally:
            if captioner.report.waiting and not captioner.report.is_finished:
                send(node_id, "standing", report=str(captioner.report))
        with Store(dataset, watcher) as store:
            captions, _ = saved_captions(store, dataset.items())
    CHANGES.watch(node_id, dataset.folder, lambda: _files_read(dataset, "tags" in placeholders(question)))
    if report.worth_retrying:
        CHANGES.expire(node_id)
        if not report.written and not report.skipped:
            raise AnswerError(str(report))
    return report, captions


def _another_node_appends(graph: Mapping[str, Any], node_id: str, dataset: Dataset) -> bool:
    """It may have run first, or not run again, so its text must outlive this node's overwriting."""
    own = graph.get(node_id, {"inputs": {}})

    def has_the_same_captions(inputs: Mapping[str, Any]) -> bool:
        with contextlib.suppress(InputError):  # as for a linked input, whose value is not in the graph
            other = dataset_of({name: inputs[name] for name in PLACE if name in inputs})
            return (other.output, other.extension) == (dataset.output, dataset.extension)
        return all(inputs.get(name) == own["inputs"].get(name) for name in PLACE)

    others = (node["inputs"] for node in graph.values() if node["class_type"] == own.get("class_type"))
    return any(inputs.get("existing") == "append" and has_the_same_captions(inputs) for inputs in others)


def _files_read(dataset: Dataset, with_tags: bool) -> Iterator[Path]:
    items = dataset.items()
    yield from dict.fromkeys(item.caption.with_name(RECORD) for item in items)
    for item in items:
        yield from (item.path, item.caption)
        if with_tags:
            yield from (
                item.path.with_suffix(".tags"),
                item.caption.with_suffix(".tags"),
                item.path.with_suffix(".txt"),
            )
