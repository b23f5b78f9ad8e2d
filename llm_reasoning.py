"""Reasoning and tool calls split from the answer as it streams, and stop strings."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .core.options import Sampling


@dataclass(frozen=True)
class ReasoningFormat:
    name: str
    opening: str
    closing: str
    tokens: tuple[str, ...]  # the tokens that an engine must not drop from its output
    header: tuple[str, str] | None = None  # start and end of a header that stands before the answer
    answer_header: str = ""
    next_turn: str = ""
    ending: str = ""  # a tag that closes the answer without ending the turn

    @property
    def handover(self) -> str:
        """The text that takes the model from its thought to its answer."""
        return self.closing + self.next_turn + self.answer_header


THINK = ReasoningFormat(
    name="think", opening="<think>", closing="</think>", tokens=("<think>", "</think>"), next_turn="\n\n"
)
GEMMA = ReasoningFormat(
    name="gemma", opening="<|channel>thought", closing="<channel|>", tokens=("<|channel>", "<channel|>")
)
MISTRAL = ReasoningFormat(name="mistral", opening="[THINK]", closing="[/THINK]", tokens=("[THINK]", "[/THINK]"))
HARMONY = ReasoningFormat(
    name="harmony",
    opening="<|channel|>analysis<|message|>",
    closing="<|end|>",
    tokens=("<|channel|>", "<|message|>", "<|end|>", "<|start|>"),
    header=("<|channel|>", "<|message|>"),
    answer_header="<|channel|>final<|message|>",
    next_turn="<|start|>assistant",
)
_FINAL = "[BEGIN FINAL RESPONSE]"  # Apriel's templates tell of their form only in prose
APRIEL = ReasoningFormat(
    name="apriel",
    opening="Here are my reasoning steps:",
    closing=_FINAL,
    tokens=(_FINAL,),
    ending="[END FINAL RESPONSE]",
)
FORMATS = (HARMONY, GEMMA, MISTRAL, APRIEL, THINK)
_MOST_KEPT_FOR_THE_ANSWER = 1024  # tokens


def detect_format(template: str, tokens: Collection[str]) -> ReasoningFormat | None:
    """Find a model's reasoning format. The template outranks the vocabulary, which may hold tags that it never uses."""
    for known in (template, tokens):
        for form in FORMATS:
            found = [token in known for token in form.tokens]
            # Some templates only ever write one of the two think tags.
            if all(found) or (form is THINK and any(found)):
                return form
    return None


def reasoning_budget(sampling: Sampling) -> int:
    if sampling.reasoning_budget:
        return sampling.reasoning_budget
    for_the_answer = min(sampling.max_new_tokens // 2, _MOST_KEPT_FOR_THE_ANSWER)
    return sampling.max_new_tokens - for_the_answer


def _partial_marker_length(text: str, markers: Iterable[str]) -> int:
    """How many characters at the end of `text` could be the start of a marker."""
    lengths = (length for marker in markers for length in range(1, len(marker)) if text.endswith(marker[:length]))
    return max(lengths, default=0)


def _first_marker(text: str, markers: Iterable[str]) -> tuple[int, str] | None:
    """Find the marker that is complete first, so that the chunking of the stream cannot change the choice."""
    found = []
    for marker in markers:
        start = text.find(marker)
        if start >= 0:
            found.append((start + len(marker), start, marker))
    if not found:
        return None
    _, start, marker = min(found)
    return start, marker


class Splitter:
    """Sorts a stream into `reasoning` and `answer`. Text that may be part of a tag waits for the next chunk."""

    def __init__(
        self, form: ReasoningFormat, *, opened: bool = False, stop: Iterable[str] = (), unseen_opening: bool = True
    ) -> None:
        """`opened`: the prompt ends inside a thought. `unseen_opening`: a lone closing tag ends one too."""
        self.reasoning = ""
        self.answer = ""
        self.calls = ""  # the tool calls as they were written, from the first one's opening on
        self.state = "thought" if opened else "start"
        self.reasoned = opened
        self._form = form
        self._stop = list(stop)
        if form.ending:
            self._stop.append(form.ending)
        self._unseen_opening = unseen_opening and not form.header and form.closing != form.ending
        self._waiting = ""
        self._call_openings: list[str] = []
        self._call_endings: list[str] = []

    def expect_calls(self, opening: str, endings: Iterable[str]) -> None:
        """Watch for tool calls, but only in the answer: a call inside a thought is merely being considered."""
        self._call_openings = [opening]
        self._call_endings = list(endings)

    def feed(self, chunk: str) -> None:
        self._waiting += chunk
        steps = {
            "start": self._start,
            "thought": self._thought,
            "header": self._header,
            "answer": self._answer,
            "calls": self._calls,
        }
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
        elif self.state == "calls":
            self.calls += self._waiting
        self._waiting = ""

    def _start(self) -> bool:
        form = self._form
        self._waiting = self._waiting.lstrip()
        text = self._waiting
        preludes = []  # what a model may write between its thought and its answer
        if not form.header:
            preludes = [marker for marker in (form.next_turn.strip(), form.answer_header.strip()) if marker]
        if text.startswith(form.opening):
            self._waiting = text.removeprefix(form.opening)
            self.state = "thought"
            self.reasoned = True
        elif any(marker.startswith(text) and marker != text for marker in (form.opening, *preludes)):
            return False
        elif prelude := next(filter(text.startswith, preludes), ""):
            self._waiting = text.removeprefix(prelude)
        elif form.header and text.startswith(form.header[0]):
            self.state = "header"
        else:
            self.state = "answer"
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
        if not found:
            return False
        if call := _first_marker(header, self._call_openings):
            self._waiting = self._waiting[call[0] :]
            self.state = "calls"
            return True
        announces_a_call = self._call_openings and "commentary" in header
        is_a_thought = (header + found).endswith(self._form.opening) or announces_a_call
        self._waiting = rest
        self.state = "thought" if is_a_thought else "answer"
        return True

    def _answer(self) -> bool:
        if not self.answer:
            self._waiting = self._waiting.lstrip()
        closings = [self._form.closing] if self._unseen_opening and not self.reasoned else []
        text, marker = self._until([*self._stop, *closings, *self._call_openings])
        self.answer += text
        if marker in closings:  # the prompt had opened the thought where we could not see it
            self.reasoning = self.answer
            self.answer = ""
            self.state = "start"
            self.reasoned = True
        elif marker in self._call_openings:
            self._waiting = marker + self._waiting
            self.state = "calls"
        elif marker:
            self.state = "stopped"
            self._waiting = ""
        return bool(marker)

    def _calls(self) -> bool:
        text, ending = self._until(self._call_endings)
        self.calls += text
        if ending:
            self.state = "stopped"
        return bool(ending)

    def _until(self, markers: list[str]) -> tuple[str, str]:
        """Take the text before the first marker, and the marker. With no marker, text that may start one waits."""
        text = self._waiting
        if found := _first_marker(text, markers):
            at, marker = found
        else:
            at = len(text) - _partial_marker_length(text, markers)
            marker = ""
        self._waiting = text[at + len(marker) :]
        return text[:at], marker
