"""The frozen values that go into the pipeline. Each checks itself when it is made."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from .options import ModelOptions, Sampling

GIB = 2**30
_BYTES_A_TOKEN = 3
_MOST_SPOKEN_TOKENS = 1290
_PATCHES = 796
SPECIALITIES = frozenset({"speech", "tags"})  # a model with one of these modalities takes nothing else
DEFAULT_MODEL = "qwen3.5-4b"


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB / 2 else f"{size / 2**20:.0f} MiB"


def clock(seconds: float) -> str:
    hours, rest = divmod(int(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def time_mark(seconds: float) -> str:
    """Format a moment as it is shown to a model: 01:05.25."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes:02}:{hundredths / 100:05.2f}"


def number_ranges(numbers: Iterable[int]) -> str:
    """Format numbers as the `pages` input takes them: 1-3, 7."""
    known = set(numbers)
    firsts = sorted(number for number in known if number - 1 not in known)
    lasts = sorted(number for number in known if number + 1 not in known)
    return ", ".join(str(a) if a == z else f"{a}-{z}" for a, z in zip(firsts, lasts, strict=True))


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Passage(Text):
    """Text picked from a long document for a question. The worst ranked passages give way where not all fit."""

    file: str
    unit: str  # page, line or part
    first: int
    last: int
    rank: int  # 0 is the best
    among: int  # the number of passages that it was picked from


@dataclass(frozen=True)
class Image:
    png: bytes = field(repr=False)
    width: int
    height: int
    max_side: int = 0  # how far a processor may scale it up and tile it; 0 for not at all


@dataclass(frozen=True)
class Spoken:
    """A word or a cue, with its times in seconds."""

    start: float
    end: float
    text: str

    @property
    def line(self) -> str:
        return f'Said at {time_mark(self.start)}: "{self.text}"'


@dataclass(frozen=True)
class Video:
    frames: tuple[Image, ...]
    timestamps: tuple[float, ...]
    seconds: float
    speech: tuple[Spoken, ...] = ()  # the transcript, for a model that does not hear
    cuts: tuple[float, ...] = field(
        default=(), repr=False
    )  # times at which a later shot starts, where those were sought


@dataclass(frozen=True)
class Audio:
    """A sound: mono, 16-bit, 16 kHz."""

    wav: bytes = field(repr=False)
    seconds: float


Media = Image | Video | Audio
Part = Text | Media


@dataclass(frozen=True)
class Message:
    role: str
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: str  # JSON Schema, as text

    @property
    def declaration(self) -> dict[str, Any]:
        """The tool's declaration, as chat templates and servers take it."""
        function = {"name": self.name, "description": self.description, "parameters": json.loads(self.parameters)}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class ToolCall:
    name: str  # empty if the call could not be read
    arguments: str  # JSON, unless the model garbled it
    result: str = ""  # what the tool returned, once it has been run
    envelope: str = "{}"  # JSON that an endpoint sent with it and wants back, such as its id

    @property
    def label(self) -> str:
        return self.name or "unreadable_call"

    @property
    def is_garbled(self) -> bool:
        try:
            parsed = json.loads(self.arguments)
            json.dumps(parsed, allow_nan=False)  # Python reads NaN, and a browser does not
        except (ValueError, RecursionError):
            return True
        return not isinstance(parsed, dict)

    @property
    def fields(self) -> dict[str, Any]:
        return {} if self.is_garbled else json.loads(self.arguments)


@dataclass(frozen=True)
class Round:
    """The calls that a model made at once, with their results."""

    calls: tuple[ToolCall, ...]
    thought: str = ""


def with_results(messages: tuple[Message, ...], calls: Sequence[ToolCall]) -> tuple[Message, ...]:
    """Add the calls' results to the last message as plain text, which any model and any server can take.

    They go before the question, since a small model passes over results that come after it.
    """
    if not calls:
        return messages
    results = "".join(f"{call.label} {call.arguments} returned: {call.result}\n\n" for call in calls)
    told = Text(f"You have just looked this up with your tools:\n\n{results}Rely on that for what follows.\n\n")
    *earlier, last = messages
    ends_with_a_question = isinstance(last.parts[-1], Text)
    at = -1 if ends_with_a_question else len(last.parts)
    return (*earlier, replace(last, parts=(*last.parts[:at], told, *last.parts[at:])))


@dataclass(frozen=True)
class Operation(ABC):
    """One thing for a model to do. It need not be a chat, nor have a template or tokens."""

    _: KW_ONLY
    file_count: int = 0
    warnings: tuple[str, ...] = ()
    may_shrink: bool = True  # whether its media may be shrunk if it does not fit

    @property
    @abstractmethod
    def answer_tokens(self) -> int:
        """The most tokens that the answer adds to the context."""

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """Yield all the text and media that the model is given."""

    def abilities(self) -> frozenset[str]:
        """Return the abilities that an engine needs for this operation."""
        return self.modalities() - {"text"}

    def modalities(self) -> frozenset[str]:
        """Return the kinds of input. Video counts as `image`, since any model that sees can take its frames."""
        kinds = {Text: "text", Passage: "text", Image: "image", Video: "image", Audio: "audio"}
        return frozenset(kinds[type(part)] for part in self.parts())


@dataclass(frozen=True)
class OnMessages(Operation):
    """An operation that goes through the model's chat template."""

    messages: tuple[Message, ...]

    def parts(self) -> Iterator[Part]:
        return (part for message in self.messages for part in message.parts)


@dataclass(frozen=True)
class Chat(OnMessages):
    """Writes the next message."""

    sampling: Sampling = Sampling()
    reasoning: bool = False
    schema: str | None = None  # JSON Schema, as text
    stops_at_loop: bool = False  # whether to end at a loop, with "loop" as the finish_reason
    loop_penalty: float = 0.0  # more frequency penalty, on an engine whose penalty leaves the prompt out
    left_to_the_model: tuple[str, ...] = ()  # fields of `sampling` that its makers' figures may replace
    sampling_source: str = ""  # where the makers' figures came from
    tools: tuple[Tool, ...] = ()  # tools that the model may call in place of answering
    rounds: tuple[Round, ...] = ()  # the rounds of tool calls since the last message
    guide_messages: int = 0  # how many leading messages are a guide's own, with none of the user's text
    has_a_follow_up: bool = False  # whether its pictures will be asked about again, so that an engine should keep them

    @property
    def calls(self) -> list[ToolCall]:
        return [call for one in self.rounds for call in one.calls]

    def with_results_told(self) -> "Chat":
        """Return the chat with its calls' results as text and without tools, so that the model has to answer."""
        return replace(self, messages=with_results(self.messages, self.calls), tools=(), rounds=())

    def parts(self) -> Iterator[Part]:
        yield from super().parts()
        yield from (Text(tool.description + tool.parameters) for tool in self.tools)
        yield from (Text(call.arguments + call.result) for call in self.calls)

    @property
    def answer_tokens(self) -> int:
        return self.sampling.max_new_tokens

    def abilities(self) -> frozenset[str]:
        needed = super().abilities() | self.sampling.abilities()
        if self.schema:
            needed |= {"schema"}
        return needed


@dataclass(frozen=True)
class Score(OnMessages):
    """Asks each question in turn at the end of the last message, and gives the probability of each answer to it."""

    questions: tuple[str, ...]
    answers: tuple[str, ...]
    guide_messages: int = 0  # how many leading messages are a guide's own, as in a Chat

    @property
    def answer_tokens(self) -> int:
        question_bytes = len(max(self.questions, key=len).encode())
        answer_bytes = len(max(self.answers, key=len).encode())
        return question_bytes // _BYTES_A_TOKEN + answer_bytes

    def abilities(self) -> frozenset[str]:
        return super().abilities() | {"score"}

    def conversations(self) -> Iterator[tuple[Message, ...]]:
        *earlier, last = self.messages
        for question in self.questions:
            asking = Message(last.role, (*last.parts, Text(question)))
            yield (*earlier, asking)


@dataclass(frozen=True)
class Transcribe(Operation):
    """Writes down what is said in up to 30 seconds."""

    audio: Audio
    language: str = ""  # blank lets the model detect the language
    translates: bool = False  # into English

    @property
    def answer_tokens(self) -> int:
        """The tokens for the words, and for the silence that pads the window."""
        return _MOST_SPOKEN_TOKENS

    def parts(self) -> Iterator[Part]:
        yield self.audio

    def modalities(self) -> frozenset[str]:
        return frozenset({"speech"})


@dataclass(frozen=True)
class Classify(Operation):
    """Gives a tagger's chance for each of its tags."""

    image: Image
    least: float  # a lower chance is not reported

    @property
    def answer_tokens(self) -> int:
        """The tokens for the tagger's patches, beyond what a picture of this size is guessed to take."""
        return _PATCHES

    def parts(self) -> Iterator[Part]:
        yield self.image

    def modalities(self) -> frozenset[str]:
        return frozenset({"tags"})


@dataclass(frozen=True)
class Job:
    """What a run's operations have in common."""

    model: str = DEFAULT_MODEL
    options: ModelOptions = ModelOptions()
    keep_loaded: bool = True
    run_on_modal: bool = False


@dataclass(frozen=True)
class Device:
    kind: str  # cpu, cuda, mps, or gpu for ROCm, XPU and Vulkan
    name: str
    total: int
    index: int = 0
    uuid: str = ""
    capability: float = 0  # CUDA's compute capability

    @property
    def label(self) -> str:
        return f"{self.kind}:{self.index}" if self.kind in ("cuda", "gpu") else self.kind

    @property
    def pool(self) -> str:
        """Devices with the same pool compete for the same memory."""
        return "system" if self.kind in ("cpu", "mps") else self.label


@dataclass(frozen=True)
class LoadSpec:
    """All that makes a resident model. Its paths belong to the machine that loads it."""

    engine: str
    label: str
    path: str
    device: Device
    stamp: str = ""  # a mark that changes when the model's files do
    program: str = ""  # the llama-server to start, if not the wheel's
    gpu: str = ""  # the engine's own name for the device, where it sees several
    projector: str = ""
    precision: str = "auto"
    bits: int = 0  # quantise to this while loading
    context: int = 0  # 0 for an engine whose cache grows as needed
    gpu_layers: int = -1  # -1 for all, or as many as an engine that fits itself finds room for
    split: bool = False  # whether part of the model is to stay in system memory
    min_image_tokens: int = 0
    max_image_tokens: int = 0
    lora: str = ""
    lora_strength: float = 1.0
    speculative: str = "off"
    tries_head: bool = False  # mtp takes the place of `speculative`, if a trial on this machine shows it to be faster
    drafter: str = ""
    compiled: bool = False
    memory: int = 0  # the model's share of memory, for an engine that must be told it
    cache_memory: int = 0
    memory_cap: int = 0  # the most bytes that the engine may take of the device
    reserve: int = 0  # the bytes that it is to leave free on the device
    slots: int = 1  # the number of requests that its context is laid out for


@dataclass(frozen=True)
class Room:
    """What a loaded model may take for a run."""

    item_tokens: int  # the tokens for one operation
    cache_tokens: int  # the tokens for all operations that run together
    rows: int  # the number of operations that run together
    memory_cap: int = 0  # the most bytes that the engine may take of the device in this run


def round_up(value: float, step: int) -> int:
    return math.ceil(value / step) * step
