"""What comes out of the pipeline: progress, warnings, text, and one result or failure for each item."""

from dataclasses import dataclass, field, replace

from .errors import ContextError, LLMError, error_class
from .values import Spoken, ToolCall

Json = bool | int | float | str | list["Json"] | dict[str, "Json"] | None


@dataclass(frozen=True)
class Progress:
    # The kind of work: resolve, verify, download, install, deploy, upload, wait, load or prefill. A prompt adds survey
    # and plan, a queue adds ahead, and a tool adds connect and call. A dataset adds survey, sort, caption, and file,
    # which names the item whose number is `done`. A sound or a video adds save, and listen and watch, which count
    # seconds.
    stage: str
    detail: str = ""
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Warned:
    """A warning that is shown at once, since a long run may be worth stopping over it."""

    text: str


@dataclass(frozen=True)
class Delta:
    """Streamed text, for display. The result is what counts."""

    item: int
    text: str = ""
    reasoning: str = ""
    tokens: int = 0
    restart: bool = False  # discard what was streamed for this item so far


@dataclass(frozen=True)
class Answer:
    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


LEAST_TRUSTED = 0.1  # the least probability that a question's answers need together, for their shares to mean much


@dataclass(frozen=True)
class Scores:
    probabilities: tuple[tuple[float, ...], ...]  # by question, then by answer; the rest goes to other replies

    def shares(self) -> list[list[float]]:
        """Scale each question's probabilities to add up to 1, as if the model had to give one of the answers."""
        return [[probability / sum(row) for probability in row] for row in self.probabilities]


@dataclass(frozen=True)
class Heard:
    words: tuple[Spoken, ...] = ()  # the spoken words, each with the space before it
    language: str = ""
    certainty: float = 1.0  # the probability of `language`
    is_cut_short: bool = False  # whether the transcript was ended at a loop


@dataclass(frozen=True)
class Classes:
    likely: tuple[tuple[int, float], ...] = ()  # pairs of a tag's place in the tagger's list and its chance
    count: int = 0  # the number of tags that the tagger scores


ResultPart = Answer | Reasoning | Scores | Heard | Classes | ToolCall


@dataclass(frozen=True)
class Result:
    item: int
    parts: tuple[ResultPart, ...]
    metadata: dict[str, Json] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def response(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Answer))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def scores(self) -> Scores:
        return next((part for part in self.parts if isinstance(part, Scores)), Scores(()))

    @property
    def heard(self) -> Heard:
        return next((part for part in self.parts if isinstance(part, Heard)), Heard())

    @property
    def classes(self) -> Classes:
        return next((part for part in self.parts if isinstance(part, Classes)), Classes())

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """The tool calls: from an engine, those that the model asks for; in a finished result, all that were made."""
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def error(self) -> str:
        """The error of a failed list item whose place this result holds, or else ""."""
        return str(self.metadata.get("error") or "")

    def with_response(self, text: str) -> "Result":
        others = [part for part in self.parts if not isinstance(part, Answer)]
        return replace(self, parts=(*others, Answer(text)))

    def with_warning(self, warning: str) -> "Result":
        warnings = (*self.warnings, warning)
        return replace(self, warnings=warnings, metadata={**self.metadata, "warnings": list(warnings)})


@dataclass(frozen=True)
class Failure:
    item: int  # -1 when the whole run failed
    kind: str
    message: str
    needed_tokens: int = 0

    @classmethod
    def of(cls, item: int, error: LLMError) -> "Failure":
        needed = error.needed if isinstance(error, ContextError) else 0
        return cls(item, kind=type(error).__name__, message=str(error), needed_tokens=needed)

    def error(self) -> LLMError:
        kind = error_class(self.kind)
        return ContextError(self.message, self.needed_tokens) if kind is ContextError else kind(self.message)


Outcome = Result | Failure
Event = Progress | Warned | Delta | Outcome
