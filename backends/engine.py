"""The protocol that every engine implements: continue a rendered prompt, or say how it might go on."""

import functools
import hashlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

from ..core.errors import InputError, StoppedError
from ..core.events import Classes, Heard, Json
from ..core.options import Sampling
from ..core.values import Classify, Room, ToolCall, Transcribe
from .chat.answers import Chances, NextTokens, Weights
from .chat.template import ChatTemplate, Prompt

LIKELIEST_TOKENS = 100  # an answer that begins with none of these scores 0
GREEDY_BELOW = 1e-4  # at a lower temperature, our samplers take the likeliest token
_SHORT_SEEDS = 2**31


@dataclass(frozen=True)
class Gpu:
    """A GPU as an engine sees it."""

    kind: str  # a Device's kind, or "any" if the engine does not say
    name: str
    total: int
    handle: str = ""  # what the engine calls it, such as Vulkan1 or xpu:0


@dataclass(frozen=True)
class Support:
    """What an engine module's `probe()` finds, without loading weights."""

    version: str
    gpus: list[Gpu] = field(default_factory=list)  # best first
    architectures: list[str] | None = None  # None if the engine cannot list them
    # Any of: bitsandbytes, fits (the engine places its own layers), cpu_bfloat16 (this CPU computes in it natively).
    features: list[str] = field(default_factory=list)
    drafters: dict[str, dict[str, str]] = field(default_factory=dict)  # part of a name, to mode, to repository


class Abort:
    """A flag that can also wake a thread from a blocking call."""

    def __init__(self) -> None:
        self._set = threading.Event()
        self._callbacks: list[Callable[[], object]] = []

    def set(self) -> None:
        self._set.set()
        for callback in list(self._callbacks):
            callback()

    def is_set(self) -> bool:
        return self._set.is_set()

    def check(self) -> None:
        if self.is_set():
            raise StoppedError("Stopped.")

    def sleep(self, seconds: float) -> None:
        self._set.wait(seconds)
        self.check()

    def on_set(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        if self.is_set():
            callback()


@dataclass
class Usage:
    """What a completion took and how it ended, filled in by the engine as it learns each figure."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    finish_reason: str = "stop"
    details: dict[str, Json] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_input(self, tokens: int, cached: int) -> None:
        """Add one prompt's tokens to the counts, since a score reads several prompts."""
        self.input_tokens = (self.input_tokens or 0) + tokens
        self.cached_tokens = (self.cached_tokens or 0) + cached


@dataclass(frozen=True)
class Completion:
    prompt: Prompt
    sampling: Sampling
    schema: str | None
    tokens: int  # the most that prompt and answer can take
    room: Room
    abort: Abort
    prefilled: Callable[[int, int], None]
    usage: Usage = field(default_factory=Usage)
    waiting_for: Callable[[str], None] = lambda what: None
    has_a_follow_up: bool = False  # as in a Chat


@dataclass(frozen=True)
class Fragment:
    text: str
    tokens: int  # the number of tokens generated so far
    calls: tuple[ToolCall, ...] = ()  # from a server that parses them itself


@dataclass(frozen=True)
class Scoring:
    completion: Completion  # a completion of one token, after the first prompt
    prompts: tuple[Prompt, ...]  # one for each question. They have the same media, and differ only near the end
    weigh: Callable[[NextTokens], Weights]  # reads the answers to one question

    def by_looking(self, look: Callable[[Prompt], Chances]) -> list[Weights]:
        """Weigh each prompt's answers with `look`, for an engine that finds by itself what it has read before."""

        def after(prompt: Prompt, written: str) -> Chances:
            self.completion.abort.check()
            return look(prompt.continued(written))

        return [self.weigh(functools.partial(after, prompt)) for prompt in self.prompts]


class Engine:
    """A loaded model. It is made on the child's main thread, and each operation calls it on a thread of its own."""

    warnings: tuple[str, ...] = ()

    def load_warnings(self) -> tuple[str, ...]:
        return self.warnings

    def serve(self, in_flight: Callable[[], int]) -> None:
        """Hold the main thread for as long as the engine lives."""
        threading.Event().wait()


class ChatEngine(Engine, ABC):
    """An engine for the operations on messages."""

    template: ChatTemplate
    continues = True  # whether it can carry on from an answer that we have begun for it
    follows_schemas = True  # if False we begin the answer as JSON, and it mostly goes on so

    @property
    def takes_tools(self) -> bool:
        """Whether the model takes tools in its own form. If not, it gets them through a schema."""
        return self.template.call_form is not None

    @abstractmethod
    def count(self, prompt: Prompt) -> int:
        """The prompt's tokens, media included."""

    @abstractmethod
    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        """Yield the answer in fragments. Closing the generator ends the work."""

    def score(self, scoring: Scoring) -> list[Weights]:
        """Weigh the answers for each prompt. Only an engine that declares `score` is asked."""
        raise NotImplementedError

    def load_warnings(self) -> tuple[str, ...]:
        return (*self.template.warnings, *self.warnings)


class SpeechEngine(Engine, ABC):
    @abstractmethod
    def transcribe(self, operation: Transcribe, room: Room, abort: Abort, alive: Callable[[], None]) -> Heard:
        """Write down a sound's words. Call `alive` now and then, since a child that stays silent is taken to hang."""

    @abstractmethod
    def details(self) -> dict[str, Json]:
        """Return the engine's fields for a result's metadata."""


class PictureEngine(Engine, ABC):
    @abstractmethod
    def classify(self, operation: Classify, room: Room, abort: Abort, alive: Callable[[], None]) -> Classes:
        """Score a picture's tags. Call `alive` now and then, since a child that stays silent is taken to hang."""

    @abstractmethod
    def details(self) -> dict[str, Json]:
        """Return the engine's fields for a result's metadata."""


def cpu_threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"].partition(",")[0])  # the parent sets this unless the user has


def is_out_of_memory(error: BaseException, log: str = "") -> bool:
    """Whether memory ran out. Most allocators raise a plain error or only log, so the text has to tell."""
    signs = (
        "out of memory",
        "allocate memory",
        "not enough memory",
        "cudamalloc failed",
        "metal::malloc",
        "insufficient memory",
        "failed to allocate",
        "outofdevicememory",
        "outofhostmemory",
        "status_alloc_failed",
        "bad_alloc",
    )
    return isinstance(error, MemoryError) or any(sign in f"{error} {log}".lower() for sign in signs)


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items the two have in common at their start."""
    for at, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return at
    return min(len(first), len(second))


def short_seed(seed: int) -> int:
    """Fit a seed into 31 bits, for engines with 32-bit seeds, to which the highest value means "random"."""
    digest = hashlib.sha256(seed.to_bytes(8, "little")).digest()
    if seed < _SHORT_SEEDS:
        return seed
    return int.from_bytes(digest[:4], "little") >> 1


def token_biases(sampling: Sampling, tokenize: Callable[[str], list[int]], vocabulary: int) -> dict[int, float]:
    """Return `logit_bias` by token id. Each of its own keys is an id or a word."""
    biases = {}
    for key, bias in sampling.logit_bias:
        tokens = [key] if isinstance(key, int) else _first_tokens(key, tokenize)
        for token in tokens:
            if not 0 <= token < vocabulary:
                raise InputError(f"logit_bias names token {token}, but this model has tokens 0 to {vocabulary - 1}.")
            biases[token] = bias
    return biases


def _first_tokens(word: str, tokenize: Callable[[str], list[int]]) -> list[int]:
    """Return the tokens that stand for a word: its first one, both with and without a space before it."""
    spellings = [word]
    if word == word.strip():
        spellings.append(f" {word}")
    tokens = [token for text in spellings for token in tokenize(text)[:1]]
    if len(tokens) == 2 and tokens[1:] == tokenize(" ")[-1:]:  # the space was a token of its own
        tokens.pop()
    return tokens
