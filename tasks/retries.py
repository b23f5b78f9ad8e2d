"""Asks again where an answer is empty, refuses, loops or was cut off."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..core.errors import BrokenOffError, ContextError, CutOffError, FlawedAnswerError, LLMError, LoopError
from ..core.events import Result
from ..core.options import MAX_SEED
from ..core.values import Chat, Message, Text
from ..models.recommended import PENALTIES
from ..prompts.answer_check import has_default_limit
from .asking import Send, Steps, T, directly

_LEAST_TEMPERATURES = (0.7, 0.9)  # one for each further try
_SEED_STEP = 1_000_003  # clear of the seeds that variations and redos take
_MORE_ROOM = 3
_LOOP_PENALTY_STEP = 0.3


@dataclass(frozen=True)
class Tries:
    """A request, and the further tries that follow if its answer cannot be used."""

    first: Chat
    send: Send = directly
    is_checked: bool = True  # False where the user is to get what the model said
    may_be_long: bool = False  # True for a copy or a translation. A prompt or a caption that runs on is a fault

    def until_usable(self, finish: Callable[[Result], T]) -> Steps[T]:
        """Asks until `finish` accepts an answer. It raises an AnswerError for one that cannot be used."""
        request = self.first
        errors: list[LLMError] = []
        while True:
            try:
                return finish((yield from self.send(request)))
            except LLMError as error:
                if isinstance(error, ContextError) and errors:  # there was no room for the longer try
                    raise errors[-1] from error
                if len(errors) == len(_LEAST_TEMPERATURES) or not self._may_go_better(error, errors):
                    raise
                request = self._next_request(request, error, tries=len(errors) + 1)
                errors.append(error)

    def _may_go_better(self, error: LLMError, earlier: Sequence[LLMError]) -> bool:
        if isinstance(error, BrokenOffError | LoopError):
            return True
        if isinstance(error, CutOffError):
            has_had_more_room = any(isinstance(one, CutOffError) for one in earlier)
            return has_default_limit(self.first.sampling) and (self.may_be_long or not has_had_more_room)
        return self.is_checked and isinstance(error, FlawedAnswerError)

    def _next_request(self, request: Chat, error: LLMError, tries: int) -> Chat:
        if isinstance(error, CutOffError):
            room = request.sampling.max_new_tokens * _MORE_ROOM
            return replace(request, sampling=replace(request.sampling, max_new_tokens=room))
        request = _with_another_seed(request)
        if self.is_checked and not isinstance(error, BrokenOffError):
            request = _with_least_temperature(request, _LEAST_TEMPERATURES[tries - 1])
        return self._against_loops(request, tries) if isinstance(error, LoopError) else request

    def _against_loops(self, request: Chat, tries: int) -> Chat:
        if self.is_checked:
            request = replace(request, loop_penalty=request.loop_penalty + _LOOP_PENALTY_STEP)
        is_last_try = tries == len(_LEAST_TEMPERATURES)
        may_be_meant = request.schema or not self.first.stops_at_loop
        if is_last_try and may_be_meant:  # JSON and plain answers can repeat themselves rightly
            left_open = _without(request.left_to_the_model, *PENALTIES)
            return replace(request, stops_at_loop=False, left_to_the_model=left_open)
        return request


def reminded(request: Chat, reminder: str) -> Chat:
    """Makes the request for a second try. It lacks the faulty answer, which a small model would copy."""
    *earlier, last = request.messages
    asking = Message(last.role, (*last.parts, Text(f"\nRemember: {reminder}")))
    return _with_another_seed(replace(request, messages=(*earlier, asking)))


def _with_another_seed(request: Chat) -> Chat:
    seed = (request.sampling.seed + _SEED_STEP) % (MAX_SEED + 1)
    return replace(request, sampling=replace(request.sampling, seed=seed))


def _with_least_temperature(request: Chat, temperature: float) -> Chat:
    """Raises a low temperature, at which another seed gives the same answer."""
    return replace(
        request,
        sampling=replace(request.sampling, temperature=max(request.sampling.temperature, temperature)),
        left_to_the_model=_without(request.left_to_the_model, "temperature"),
    )


def _without(names: tuple[str, ...], *unwanted: str) -> tuple[str, ...]:
    return tuple(name for name in names if name not in unwanted)
