"""What the user gave for one item, and the request that is made of it."""

import contextlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..core.errors import InputError
from ..core.options import MAX_SEED, Sampling
from ..core.values import Audio, Chat, Image, Message, Part, Text, Tool, Video
from ..llm_inputs import build_chat
from ..media.audio import is_silent
from ..media.documents import Document
from ..prompts.presets import Preset
from ..prompts.tag_list import TagList
from ..structured.schema_keywords import for_engines
from ..structured.schema_words import instruction_for
from .excerpts import with_relevant_passages

History = tuple[Message, ...]

Lazy = Callable[[], Sequence[Part]]  # media is decoded only when its item is next


@dataclass(frozen=True)
class SearchTurn(Message):
    """A turn of a history that had long documents searched. It holds them in place of their passages."""

    documents: tuple[Document, ...]  # the searched documents of the whole conversation so far, as with `questions`
    questions: tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """One item, before its media is read."""

    prompt: str
    sampling: Sampling = Sampling()
    system: str = ""
    preset: Preset = field(default_factory=Preset, hash=False)
    media: Sequence[Lazy] = ()
    documents: Sequence[Document] = ()
    history: History = ()
    reasoning: bool = False
    schema: str | None = None
    warnings: tuple[str, ...] = ()
    left_to_the_model: tuple[str, ...] = ()  # fields of `sampling` that the user did not set
    keep_words: tuple[str, ...] = ()
    context_length: int = 0  # the user's own context_length, which a long document's passages then fill
    tools: tuple[Tool, ...] = ()
    vocabulary: TagList | None = None  # for a preset that has real tags
    fault: str = ""  # why this item cannot be asked, where that is known before its task begins

    @property
    def has_material(self) -> bool:
        return bool(self.media or self.documents)

    @property
    def takes_examples(self) -> bool:
        """Whether examples go with the question.

        Being text alone, they would teach a model to ignore media and tools.
        """
        return not (self.has_material or self.history or self.schema or self.tools)

    @property
    def all_documents(self) -> list[Document]:
        """The question's documents, after those that earlier questions searched and that it does not bring again."""
        names = {document.name for document in self.documents}
        return [*(one for one in self._last_search.documents if one.name not in names), *self.documents]

    @property
    def _last_search(self) -> SearchTurn:
        searches = (turn for turn in reversed(self.history) if isinstance(turn, SearchTurn))
        return next(searches, SearchTurn("user", (), documents=(), questions=()))

    @property
    def _questions(self) -> tuple[str, ...]:
        return (*self._last_search.questions, self.prompt)

    def as_history(self, sent: History) -> History:
        """Makes the messages that were sent for this question fit for a follow-up, which searches afresh."""
        searched = tuple(document for document in self.all_documents if document.picks_passages)
        if not searched:
            return sent
        *earlier, last = sent
        parts = list(last.parts)
        for opening, *_, closing in (document.parts for document in searched):
            if opening in parts and closing in parts:
                del parts[parts.index(opening) : parts.index(closing) + 1]
        return (*earlier, SearchTurn(last.role, tuple(parts), documents=searched, questions=self._questions))

    def chat(self, text: str, *, system: str = "", examples: History = (), schema: str | None = None) -> Chat:
        """Builds the request for a task's own text and instructions, with all else that the user gave."""
        media = [part for read in self.media for part in read()]
        self._require_what_the_preset_needs(media)
        # A constraint only forbids tokens; the model also has to be told what is wanted.
        form = instruction_for(schema) if schema and not examples else ""
        by_preset = {name: figure for name, figure in self.preset.sampling.items() if name in self.left_to_the_model}
        room = self.context_length - self.sampling.max_new_tokens if self.context_length else None
        chat = build_chat(
            _paragraphs([text, form]),
            self.sampling.with_typed(by_preset),
            system=_paragraphs([system, self.system]),
            media=media,
            documents=with_relevant_passages(self.all_documents, self._questions, room),
            history=self.history or examples,
            reasoning=self.reasoning,
            schema=schema and for_engines(schema),
            warnings=self.warnings,
        )
        left_open = tuple(name for name in self.left_to_the_model if name not in by_preset)
        return replace(chat, left_to_the_model=left_open, tools=self.tools)

    def _require_what_the_preset_needs(self, media: Sequence[Part]) -> None:
        parts = [*media, *(part for message in self.history for part in message.parts)]
        is_shown_something = self.documents or any(isinstance(part, Image | Video) for part in parts)
        if self.preset.needs == "picture" and not is_shown_something:
            raise InputError(f"The preset {self.preset.name} has nothing to look at. Connect an image or a video.")
        if self.preset.needs == "pair" and sum(isinstance(part, Image | Video) for part in parts) < 2:
            raise InputError(
                f"The preset {self.preset.name} compares two pictures. Connect both, and set images_as to together."
            )
        if self.preset.listens and all(is_silent(part) for part in parts if isinstance(part, Audio)):
            raise InputError(
                f"The preset {self.preset.name} has nothing to hear. Connect audio or a video that is not silent."
            )

    def require_no_fault(self) -> None:
        if self.fault:
            raise InputError(self.fault)

    def require_something_to_work_on(self, text: str) -> None:
        if not (text.strip() or self.has_material or self.history):
            raise InputError(
                "The preset has nothing to work on. Write a prompt, or connect an image, a video or a file."
            )

    def variations(self, count: int) -> list["Question"]:
        warnings = self.warnings
        if count > 1 and not self.sampling.temperature:
            warnings += ("At temperature 0, all variations are the same.",)
        seeds = ((self.sampling.seed + step) % (MAX_SEED + 1) for step in range(count))
        return [replace(self, sampling=replace(self.sampling, seed=seed), warnings=warnings) for seed in seeds]


def as_turns(examples: Iterable[tuple[str, str]], *, are_json: bool = False) -> History:
    """Makes a conversation of pairs of a request and its answer."""
    messages = []
    for asking, answer in examples:
        messages.append(Message("user", (Text(asking),)))
        messages.append(Message("assistant", (Text(_on_one_line(answer) if are_json else answer),)))
    return tuple(messages)


def side_request(rules: str, examples: Iterable[tuple[str, str]], text: str, sampling: Sampling) -> Chat:
    """Builds a request with instructions of our own, which an engine can keep as it does a guide."""
    chat = build_chat(text, sampling, system=rules, history=as_turns(examples))
    return replace(chat, guide_messages=len(chat.messages) - 1, stops_at_loop=True)


def _on_one_line(document: str) -> str:
    """Lays JSON out as the engines do."""
    with contextlib.suppress(ValueError):
        return json.dumps(json.loads(document), ensure_ascii=False)
    return document


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())
