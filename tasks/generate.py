"""LLM Generate's work, free of ComfyUI: lists of inputs to items, items to answers."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from ..core import limits
from ..core.checks import require_choice
from ..core.errors import InputError
from ..core.events import Result
from ..core.options import Sampling
from ..core.values import Chat, Job, Message, Part, Text
from ..core.watcher import Watcher
from ..llm_inputs import build_chat
from ..media.documents import Document
from ..media.images import image_from_file
from ..pipeline import Pipeline
from .cut_texts import with_texts_ended
from .presets import Preset
from .schema_keywords import for_engines
from .schemas import instruction_for, require_valid

T = TypeVar("T")
History = tuple[Message, ...]
Lazy = Callable[[], Sequence[Part]]  # media is decoded only when its item is next
IMAGES_AS = ("separate", "together", "video")


@dataclass(frozen=True)
class Question:
    """One item, before its media is read."""

    prompt: str
    sampling: Sampling = Sampling()
    system: str = ""
    preset: Preset = field(default_factory=Preset)
    media: Sequence[Lazy] = ()
    documents: Sequence[Document] = ()
    history: History = ()
    reasoning: bool = False
    schema: str | None = None
    warnings: tuple[str, ...] = ()
    left_to_the_model: tuple[str, ...] = ()  # fields of `sampling` that the user did not set

    def request(self) -> Chat:
        media = [part for read in self.media for part in read()]
        if self.preset.needs_material and not (self.prompt.strip() or media or self.documents or self.history):
            raise InputError(
                "The preset has nothing to work on. Write a prompt, or connect an image, a video or a file."
            )
        asked = [self.preset.instruction, self.prompt]
        # A constraint only forbids tokens; the model also has to be told what is wanted.
        asked += [instruction_for(self.schema)] if self.schema else []
        chat = build_chat(
            _paragraphs(asked),
            self.sampling,
            system=_paragraphs([self.preset.system, self.system]),
            media=media,
            documents=self.documents,
            history=self.history,
            reasoning=self.reasoning,
            schema=self.schema and for_engines(self.schema),
            warnings=self.warnings,
        )
        return replace(chat, left_to_the_model=self.left_to_the_model)

    def finish(self, result: Result, watcher: Watcher) -> Result:
        if self.schema:
            require_valid(result.response, self.schema, bool(self.sampling.stop), watcher)
            text, cut_fields = with_texts_ended(result.response, self.schema)
            result = result.with_response(text)
            if not cut_fields:
                return result
            result = replace(result, metadata={**result.metadata, "finish_reason": "length"})
            return result.with_warning(f"The text of {', '.join(cut_fields)} was cut off at the schema's limit.")
        tidied = self.preset.tidy(result.response)
        result = result.with_response(tidied.text)
        return result.with_warning(f"A negative prompt was left out: {tidied.negative}") if tidied.negative else result


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def item_count(lists: dict[str, Sequence[object]]) -> int:
    """One value serves all items, and longer lists pair up."""
    lengths = {name: len(values) for name, values in lists.items() if len(values) > 1}
    if len(set(lengths.values())) > 1:
        described = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The lists do not pair up: {described}. Give each input one value, or lists of one length.")
    return max(lengths.values(), default=1)


def for_item(values: Sequence[T], index: int) -> T:
    return values[index if len(values) > 1 else 0]


def image_parts(path: Path, max_side: int) -> list[Part]:
    return [image_from_file(path, max_side)]


def numbered(images: Sequence[Lazy]) -> list[Lazy]:
    """So that a question or an answer can name one of several."""

    def read(number: int, image: Lazy) -> list[Part]:
        return [Text(f"Image {number}:"), *image(), Text("\n")]

    return list(images) if len(images) == 1 else [functools.partial(read, *entry) for entry in enumerate(images, 1)]


def group_images(images: Sequence[Lazy], images_as: str, as_video: Lazy) -> list[list[Lazy]]:
    require_choice("images_as", images_as, IMAGES_AS)
    if not images:
        return [[]]
    if images_as == "together" and len(images) > limits.IMAGES_TOGETHER:
        raise InputError(
            f"{len(images)} images are over the limit of {limits.IMAGES_TOGETHER} together. Set images_as to "
            "separate or video."
        )
    return {"separate": [[image] for image in images], "together": [numbered(images)], "video": [[as_video]]}[images_as]


def ask(pipeline: Pipeline, job: Job, questions: Sequence[Question], watcher: Watcher) -> list[tuple[Result, History]]:
    conversations: list[History] = []

    def requests() -> Iterator[Chat]:
        for question in questions:
            watcher.check()
            request = question.request()
            conversations.append(request.messages)
            yield request

    results = [questions[result.item].finish(result, watcher) for result in pipeline.answer(job, requests(), watcher)]
    return [
        (result, (*conversations[result.item], Message("assistant", (Text(result.response),)))) for result in results
    ]
