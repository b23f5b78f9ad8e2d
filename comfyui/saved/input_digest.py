"""Tells whether a model would be given the same as in an earlier run, perhaps on another machine."""

import contextlib
import hashlib
import io
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image as Pillow

from ...core.declaring import Declared
from ...core.errors import InputError, LLMError
from ...core.options import ToolOptions
from ...core.settings import load_settings
from ...core.values import Audio, Job, Part, Text, Video
from ...core.watcher import Watcher
from ...models.references import own_files_in
from ...models.sources.on_disk import find_local
from ...prompts.presets import guide_files, preset_files, user_guides_folder, user_presets_folder
from ...tasks.question import Lazy, Question
from ...tasks.speech.hearing import MediaWithSound
from ...tasks.story.planning import StoryOrder
from ...tasks.write.order import Order, Staging
from ..folders import model_folders

_TAIL_BYTES = 2**16


def input_digest(
    job: Job, questions: Sequence[Question], presets: Sequence[str], speech_model: str, tools: ToolOptions | None
) -> str:
    guides = {question.preset.guide for question in questions if question.preset.guide}
    facts = _facts(job, questions, presets)
    return _digest(itertools.chain(facts, _own_guides(guides), _sounds(questions, speech_model), [tools]))


def _sounds(questions: Sequence[Question], speech_model: str) -> Iterator[object]:
    """Yields the videos' sound and the speech model, since what a model is told of sound does not show in frames."""
    found = (read for question in questions for read in question.media if isinstance(read, MediaWithSound))
    for media in dict.fromkeys(found):
        with contextlib.suppress(InputError):  # a video may have no sound
            if media.is_video:
                yield from (block.tobytes() for block in media.sound.blocks(Watcher()))
            yield speech_model


def orders_digest(job: Job, orders: Sequence[Order], speech_model: str) -> str:
    questions = [replace(one.question, media=[*one.pictures, *filter(None, (one.video, one.audio))]) for one in orders]
    briefs = [(order.guide.name, _mode_of(order), _chosen(order.options)) for order in orders]
    guides = _own_guides({order.guide.name for order in orders if order.guide.modes})
    casts = [(order.cast, order.staging) for order in orders if order.cast or order.staging != Staging()]
    return _digest(itertools.chain(_facts(job, questions, ()), briefs, guides, casts, _sounds(questions, speech_model)))


def story_digest(job: Job, order: StoryOrder) -> str:
    question = replace(order.question, media=[order.hero] if order.hero else [])
    guides = [guide.name for guide in (order.guide, order.keyframe_guide) if guide]
    facts = [guides, _chosen(order.options), str(order.cast)]
    return _digest(itertools.chain(_facts(job, [question], presets=()), facts, _own_guides(guides)))


def _mode_of(order: Order) -> str:
    with contextlib.suppress(InputError):  # that order fails by itself
        return order.brief().mode_name
    return ""


def _own_guides(names: Collection[str]) -> list[bytes]:
    files = guide_files()
    return [files[name].read_bytes() for name in sorted(names) if files[name].parent == user_guides_folder()]


def _digest(facts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for fact in facts:
        data = fact if isinstance(fact, bytes) else ascii(fact).encode()
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()


def _facts(job: Job, questions: Sequence[Question], presets: Sequence[str]) -> Iterator[object]:
    """Yields only what the user chose, so that an update of the pack's defaults or presets loses no variations."""
    yield job.model, job.run_on_modal, _chosen(job.options), list(presets)
    for typed in (job.model, job.options.lora):
        yield from map(_tail, _local_files(typed))
    for name, path in preset_files().items():
        if name in presets and path.parent == user_presets_folder():
            yield path.read_bytes()
    for question in questions:
        yield question.prompt, question.system, question.reasoning, question.schema, question.keep_words
        yield _chosen(question.sampling), "temperature" in question.left_to_the_model
        yield [document.name for document in question.all_documents if document.picks_passages]
        earlier = [part for message in question.history for part in message.parts]
        media = _readable(question.media)
        documents = [part for document in question.all_documents for part in document.parts]
        for part in (*earlier, *media, *documents):
            yield from _contents(part)


def _readable(media: Sequence[Lazy]) -> list[Part]:
    with contextlib.suppress(InputError):  # that item fails by itself
        return [part for read in media for part in read()]
    return []


def _chosen(options: Declared) -> list[tuple[str, object]]:
    return [(name, getattr(options, name)) for name in options.changed()]


def _contents(part: Part) -> Iterator[object]:
    if isinstance(part, Text):
        yield part.text
    elif isinstance(part, Audio):
        yield part.wav
    elif isinstance(part, Video):
        yield part.timestamps
        for frame in part.frames:
            yield from _contents(frame)
    else:
        yield part.width, part.height
        yield Pillow.open(io.BytesIO(part.png)).tobytes()  # another zlib packs the same pixels differently


def _local_files(typed: str) -> list[Path]:
    with contextlib.suppress(LLMError):  # the pipeline reports a model that cannot be found
        if reference := own_files_in(typed):
            path = find_local(reference, model_folders(load_settings()))
            return sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    return []


def _tail(path: Path) -> bytes:
    """Reads a file's size and end, which tell a replaced model from a copy without reading gigabytes."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _TAIL_BYTES, 0))
        return b"%d " % size + file.read()
    return b""
