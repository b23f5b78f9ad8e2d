"""Reasoning split from the answer as it streams, and stop strings."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .core.options import Sampling


@dataclass(frozen=True)
class ReasoningFormat:
    name: str
    opening: str
    closing: str
    tokens: tuple[str, ...]  # an engine must not drop these from its output
    header: tuple[str, str] | None = None  # start and end of a header that stands before the answer
    answer_header: str = ""
    next_turn: str = ""
    ending: str = ""  # a tag that closes the answer without ending the turn

    @property
    def handover(self) -> str:
        """What takes the model from its thought to its answer."""
        return self.closing + self.next_turn + self.answer_header


THINK = ReasoningFormat("think", "<think>", "</think>", ("<think>", "</think>"), next_turn="\n\n")
GEMMA = ReasoningFormat("gemma", "<|channel>thought", "<channel|>", ("<|channel>", "<channel|>"))
MISTRAL = ReasoningFormat("mistral", "[THINK]", "[/THINK]", ("[THINK]", "[/THINK]"))
HARMONY = ReasoningFormat(
    "harmony",
    "<|channel|>analysis<|message|>",
    "<|end|>",
    ("<|channel|>", "<|message|>", "<|end|>", "<|start|>"),
    header=("<|channel|>", "<|message|>"),
    answer_header="<|channel|>final<|message|>",
    next_turn="<|start|>assistant",
)
_FINAL = "[BEGIN FINAL RESPONSE]"  # Apriel's templates tell of their form only in prose
APRIEL = ReasoningFormat("apriel", "Here are my reasoning steps:", _FINAL, (_FINAL,), ending="[END FINAL RESPONSE]")
FORMATS = (HARMONY, GEMMA, MISTRAL, APRIEL, THINK)


def detect_format(template: str, tokens: Collection[str]) -> ReasoningFormat | None:
    """The template outranks the vocabulary, which may hold tags that the model never uses."""
    for known in (template, tokens):
        for form in FORMATS:
            # Some templates only ever write one of the two think tags.
            if (any if form is THINK else all)(token in known for token in form.tokens):
                return form
    return None


def reasoning_budget(sampling: Sampling) -> int:
    return sampling.reasoning_budget or sampling.max_new_tokens - min(sampling.max_new_tokens // 2, 1024)


def _unfinished(text: str, markers: Iterable[str]) -> int:
    """How many characters at the end of `text` could be the start of a marker."""
    return max((n for marker in markers for n in range(1, len(marker)) if text.endswith(marker[:n])), default=0)


def _first(text: str, markers: Iterable[str]) -> tuple[int, str] | None:
    """The marker that is complete first, so that the chunking of the stream cannot change the choice."""
    ends = [(at + len(marker), at, marker) for marker in markers if (at := text.find(marker)) >= 0]
    return min(ends)[1:] if ends else None


class Splitter:
    """Sorts a stream into `reasoning` and `answer`. Text that may be part of a tag waits for the next chunk."""

    def __init__(
        self, form: ReasoningFormat, *, opened: bool = False, stop: Iterable[str] = (), unseen_opening: bool = True
    ) -> None:
        """`opened`: the prompt ends inside a thought. `unseen_opening`: a lone closing tag ends one too."""
        self.reasoning = self.answer = ""
        self.state = "thought" if opened else "start"
        self.reasoned = opened
        self._form = form
        self._stop = (*stop, *filter(None, [form.ending]))
        self._unseen_opening = unseen_opening and not form.header and form.closing != form.ending
        self._waiting = ""

    def feed(self, chunk: str) -> None:
        self._waiting += chunk
        steps = {"start": self._start, "thought": self._thought, "header": self._header, "answer": self._answer}
        while self.state != "stopped" and steps[self.state]():
            pass

    def begin_answer(self) -> None:
        """Forgets any start of an answer, because it will be generated again."""
        self.answer = ""
        self._waiting = ""
        self.state = "answer"

    def finish(self) -> None:
        if self.state == "thought":
            self.reasoning += self._waiting
        elif self.state in ("start", "answer"):
            self.answer += self._waiting
        self._waiting = ""

    def _start(self) -> bool:
        form = self._form
        text = self._waiting = self._waiting.lstrip()
        preludes = [] if form.header else list(filter(None, (form.next_turn.strip(), form.answer_header.strip())))
        if text.startswith(form.opening):
            self._waiting = text.removeprefix(form.opening)
            self.state = "thought"
            self.reasoned = True
        elif any(marker.startswith(text) and marker != text for marker in (form.opening, *preludes)):
            return False
        elif prelude := next(filter(text.startswith, preludes), ""):
            self._waiting = text.removeprefix(prelude)
        else:
            self.state = "header" if form.header and text.startswith(form.header[0]) else "answer"
        return True

    def _thought(self) -> bool:
        thought, closing = self._until([self._form.closing])
        self.reasoning += thought
        if closing:
            self.state = "header" if self._form.header else "start"
        return bool(closing)

    def _header(self) -> bool:
        end = self._form.header[1] if self._form.header else ""
        header, found, rest = self._waiting.partition(end)
        if found:
            again = (header + found).endswith(self._form.opening)
            self._waiting = rest
            self.state = "thought" if again else "answer"
        return bool(found)

    def _answer(self) -> bool:
        if not self.answer:
            self._waiting = self._waiting.lstrip()
        closings = [self._form.closing] if self._unseen_opening and not self.reasoned else []
        text, marker = self._until([*self._stop, *closings])
        self.answer += text
        if marker in closings:  # the prompt had opened the thought where we could not see it
            self.reasoning = self.answer
            self.answer = ""
            self.state = "start"
            self.reasoned = True
        elif marker:
            self.state = "stopped"
            self._waiting = ""
        return bool(marker)

    def _until(self, markers: list[str]) -> tuple[str, str]:
        text = self._waiting
        at, marker = _first(text, markers) or (len(text) - _unfinished(text, markers), "")
        self._waiting = text[at + len(marker) :]
        return text[:at], marker
