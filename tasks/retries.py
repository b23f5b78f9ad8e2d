"""Asks again, within the same run, where an answer cannot be used or a tool has given its result."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace

from ..core.errors import (
    AnswerError,
    BrokenOffError,
    ContextError,
    CutOffError,
    FlawedAnswerError,
    LLMError,
    LoopError,
    UnfaithfulError,
)
from ..core.events import Failure, Outcome, Result
from ..core.options import MAX_SEED
from ..core.values import Chat, Job, Message, Text
from ..core.watcher import Watcher
from ..models.recommended import PENALTIES
from ..pipeline import Pipeline
from ..prompts.answer_check import has_default_limit

_LEAST_TEMPERATURES = (0.7, 0.9)  # one for each further try
_SEED_STEP = 1_000_003  # clear of the seeds that variations and redos take
_MORE_ROOM = 3
_LOOP_PENALTY_STEP = 0.3


@dataclass(frozen=True)
class Asked:
    request: Chat
    finish: Callable[[Result], Result]  # raises an AnswerError if the answer cannot be used
    is_checked: bool  # False where the user is to get what the model said
    may_be_long: bool  # as a copy or a translation is. A prompt or a caption that runs on and on is a fault
    go_on: Callable[[Chat, Result], Chat | Result] = lambda request, result: result  # after a call of a tool


def answers(
    pipeline: Pipeline, job: Job, questions: Iterable[Asked], watcher: Watcher, expected: int
) -> Generator[Outcome, None, None]:
    """A finished result or a failure for each, as it comes."""
    under_way: dict[int, _Tries] = {}

    def requests() -> Iterator[Chat]:
        for item, asked in enumerate(questions):
            under_way[item] = _Tries(asked)
            yield asked.request

    def review(outcome: Outcome) -> Outcome | Chat:
        verdict = under_way[outcome.item].after(outcome)
        if not isinstance(verdict, Chat):
            del under_way[outcome.item]
        return verdict

    return pipeline.run(job, requests(), watcher, expected, review)


class _Tries:
    def __init__(self, asked: Asked) -> None:
        self._asked = asked
        self._request = asked.request
        self._errors: list[LLMError] = []

    def after(self, outcome: Outcome) -> Outcome | Chat:
        """The outcome that stands, or the request for another try."""
        if isinstance(outcome, Failure):
            error = outcome.error()
        else:
            step = self._asked.go_on(self._request, outcome)
            if isinstance(step, Chat):
                self._request = step
                return step
            try:
                return self._asked.finish(step)
            except AnswerError as flaw:
                error = flaw
        if isinstance(error, ContextError) and self._errors:  # there was no room for the longer try
            return Failure.of(outcome.item, self._errors[-1])
        if len(self._errors) == len(_LEAST_TEMPERATURES) or not self._may_go_better(error):
            return Failure.of(outcome.item, error)
        self._errors.append(error)
        self._request = self._next_request(error)
        return self._request

    def _may_go_better(self, error: LLMError) -> bool:
        if isinstance(error, BrokenOffError | LoopError):
            return True
        if isinstance(error, UnfaithfulError):
            return not any(isinstance(earlier, UnfaithfulError) for earlier in self._errors)
        if isinstance(error, CutOffError):
            has_had_more_room = any(isinstance(earlier, CutOffError) for earlier in self._errors)
            is_our_limit = self._asked.is_checked and has_default_limit(self._asked.request.sampling)
            return is_our_limit and (self._asked.may_be_long or not has_had_more_room)
        return self._asked.is_checked and isinstance(error, FlawedAnswerError)

    def _next_request(self, error: LLMError) -> Chat:
        request = self._request
        if isinstance(error, CutOffError):
            room = request.sampling.max_new_tokens * _MORE_ROOM
            return replace(request, sampling=replace(request.sampling, max_new_tokens=room))
        seed = (request.sampling.seed + _SEED_STEP) % (MAX_SEED + 1)
        request = replace(request, sampling=replace(request.sampling, seed=seed))
        if isinstance(error, UnfaithfulError):
            return _reminded(request, error.reminder)
        if self._asked.is_checked and not isinstance(error, BrokenOffError):
            request = self._bolder(request)
        return self._against_loops(request) if isinstance(error, LoopError) else request

    def _bolder(self, request: Chat) -> Chat:
        """At a low temperature, another seed gives the same answer."""
        temperature = max(request.sampling.temperature, _LEAST_TEMPERATURES[len(self._errors) - 1])
        return replace(
            request,
            sampling=replace(request.sampling, temperature=temperature),
            left_to_the_model=_without(request.left_to_the_model, "temperature"),
        )

    def _against_loops(self, request: Chat) -> Chat:
        if self._asked.is_checked:
            request = replace(request, loop_penalty=request.loop_penalty + _LOOP_PENALTY_STEP)
        is_last_try = len(self._errors) == len(_LEAST_TEMPERATURES)
        may_be_meant = request.schema or not self._asked.request.stops_at_loop
        if is_last_try and may_be_meant:  # JSON and plain answers can repeat themselves rightly
            left_open = _without(request.left_to_the_model, *PENALTIES)
            return replace(request, stops_at_loop=False, left_to_the_model=left_open)
        return request


def _reminded(request: Chat, reminder: str) -> Chat:
    """Without the faulty answer, which a small model would copy."""
    *earlier, last = request.messages
    return replace(request, messages=(*earlier, Message(last.role, (*last.parts, Text(f"\nRemember: {reminder}")))))


def _without(names: tuple[str, ...], *unwanted: str) -> tuple[str, ...]:
    return tuple(name for name in names if name not in unwanted)
