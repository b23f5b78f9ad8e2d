"""One captioning job: what makes it the same job again, what it asks, and what it makes of an answer."""

import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ...core.errors import AnswerError, InputError
from ...core.events import Json, Result
from ...core.options import MAX_SEED, MediaOptions
from ...core.values import Job, Part
from ...core.watcher import Watcher
from ...media.audio import clips_of
from ...media.sound import Soundtrack
from ...media.images import image_from_file, is_animated
from ...media.video import video_from_file
from ...prompts.answer_check import was_cut_off
from ...prompts.prompt_syntax import within
from ..question import Question
from ..retries import Asked
from .dataset import Item
from .hints import filled
from .options import CaptionOptions
from .parts import CUT_OFF, Piece
from .text import digest

# Another seed or limit gives another try at the same job. Where and how fast a model runs changes nothing either.
_NOT_THE_JOB = {"seed", "max_new_tokens", "reasoning_budget"}
_OF_THE_MODEL = {"quantization", "projector", "min_image_tokens", "max_image_tokens", "lora", "lora_strength"}


@dataclass(frozen=True)
class Recipe:
    job: Job
    question: Question
    options: CaptionOptions = CaptionOptions()
    media: MediaOptions = MediaOptions()
    keeps_appended: bool = False  # another node appends to these captions, so overwriting spares its part

    def __post_init__(self) -> None:
        if self.options.extension.lower() == "json" and not self.writes_json:
            raise InputError(
                "A .json caption needs a schema, and cannot be appended to or take a trigger word, prefix or suffix."
            )

    @property
    def appends(self) -> bool:
        return self.options.existing == "append"

    @property
    def writes_json(self) -> bool:
        """Text around JSON would spoil it, so then the values become a plain caption."""
        options = self.options
        is_surrounded = self.appends or (options.trigger + options.prefix + options.suffix).strip()
        return bool(self.question.schema) and not is_surrounded

    def blank_piece(self, item: Item) -> Piece:
        """All but what depends on the file's content and the answer."""
        return self._pieces[item.is_video]

    @functools.cached_property
    def _pieces(self) -> dict[bool, Piece]:
        question = self.question
        options = self.options
        sampling = self.question.sampling
        # By the preset's name, so that a reworded preset replaces what it appended before.
        asked = digest(question.preset.name, question.prompt.strip(), question.system.strip(), question.schema)
        settings = (
            (asked, question.preset.instruction, question.preset.system, question.preset.output, question.reasoning),
            (question.preset.examples, question.preset.schema, question.preset.layout),
            {name: getattr(sampling, name) for name in sampling.changed().keys() - _NOT_THE_JOB},
            {name: getattr(self.job.options, name) for name in self.job.options.changed().keys() & _OF_THE_MODEL},
            (self.job.model.strip(), self.media.max_image_side, options.max_words, self.writes_json),
        )
        piece = Piece(
            asked,
            digest(settings),
            is_tags=question.preset.output == "tags",
            is_appended=self.appends,
            trigger=_one_line(options.trigger),
            prefix=_one_line(options.prefix),
            suffix=_one_line(options.suffix),
            token_limit=sampling.max_new_tokens,
            seed=sampling.seed,
            only=list_digest(options.only),
        )
        return {False: piece, True: replace(piece, job=digest(settings, self.media.video_frames))}

    def asked(self, item: Item, piece: Piece, hints: Mapping[str, str], watcher: Watcher) -> Asked:
        question = filled(self.question, hints)
        most = self.options.max_words
        if most:
            question = replace(question, prompt=f"{question.prompt}\n\nUse at most {most} words.".strip())
        # With the same seed, a redo would give the same caption.
        sampling = replace(question.sampling, seed=(piece.seed + piece.redone * 1000) % (MAX_SEED + 1))
        media = [functools.partial(self._read, item, watcher)]
        return replace(question, sampling=sampling, media=media, is_caption=True).asked(watcher)

    def _read(self, item: Item, watcher: Watcher) -> list[Part]:
        path = item.path
        side = self.media.max_image_side
        if item.is_video and self.question.preset.listens:
            return list(clips_of(Soundtrack(path, path.name), watcher))
        if item.is_video or is_animated(path):
            return [
                video_from_file(
                    source=path, name=path.name, count=self.media.video_frames, max_side=side, watcher=watcher
                )
            ]
        return [image_from_file(path, side)]

    def answered(self, piece: Piece, result: Result) -> Piece:
        flaw = CUT_OFF if was_cut_off(result) else ""
        if self.writes_json:
            answer = json.dumps(json.loads(result.response), ensure_ascii=False)
        elif self.question.schema:
            answer = within(_as_caption(json.loads(result.response)), self.options.max_words)
        else:
            answer = within(_one_line(result.response), self.options.max_words)
        if not answer:
            raise AnswerError("the model gave an empty answer.")
        return replace(piece, answer=answer, flaw=flaw)


def list_digest(only: str) -> str:
    return digest(only.strip()) if only.strip() else ""


def _one_line(text: str) -> str:
    """Trainers read only the first line, or take each as a caption of its own."""
    return " ".join(text.split())


def _as_caption(document: Json) -> str:
    text = ""
    for phrase in filter(None, _phrases(document, name="")):
        if text:
            text += " " if text.endswith((".", "!", "?")) else ", "
        text += phrase
    return text


def _phrases(value: Json, name: str) -> Iterator[str]:
    """A text stands for itself, a yes for its field's name, and a number for both."""
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _phrases(entry, key.replace("_", " "))
    elif isinstance(value, list):
        for entry in value:
            yield from _phrases(entry, name)
    elif isinstance(value, str):
        yield _one_line(value)
    elif value is True:
        yield name
    elif value is not None and value is not False:
        yield f"{name} {value}".strip()
