"""Begins an answer again when it falls into a loop, each time with more against repeating."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...core.events import Delta, Event, Result
from ...core.options import MAX_SEED, Sampling
from ...core.values import Chat, Room
from ..engine import Abort, Engine
from .responder import Responder

_RETRIES = 2


@dataclass(frozen=True)
class RetryingResponder:
    engine: Engine
    item: int
    request: Chat
    emit: Callable[[Event], None]
    abort: Abort

    def respond(self, room: Room) -> Result:
        request = self.request
        for retries_left in range(_RETRIES, -1, -1):
            if request.schema and not retries_left:  # JSON is of use only when it is whole
                request = replace(request, retries_loops=False)
            result = Responder(self.engine, self.item, request, self.emit, self.abort).respond(room)
            if result.metadata["finish_reason"] != "loop":
                break
            self.emit(Delta(self.item, restart=True))
            request = replace(request, sampling=_less_repetitive(request.sampling))
        return result


def _less_repetitive(sampling: Sampling) -> Sampling:
    """A frequency penalty, because every server takes it, and it spares a word's first use."""
    return replace(
        sampling,
        seed=(sampling.seed + 1) % MAX_SEED,
        temperature=max(sampling.temperature, 0.6),
        frequency_penalty=min(max(sampling.frequency_penalty, 0) + 0.3, 2),
    )
