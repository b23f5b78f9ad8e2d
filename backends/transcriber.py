"""One Transcribe on one engine."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ..core.events import Event, Progress, Result
from ..core.values import Room, Transcribe
from .engine import Abort, SpeechEngine


@dataclass(frozen=True)
class Transcriber:
    engine: SpeechEngine
    item: int
    operation: Transcribe
    emit: Callable[[Event], None]
    abort: Abort

    def respond(self, room: Room) -> Result:
        started = time.monotonic()
        heard = self.engine.transcribe(self.operation, room, self.abort, lambda: self.emit(Progress("prefill")))
        self.abort.check()
        metadata = {**self.engine.details(), "generation_seconds": round(time.monotonic() - started, 4)}
        return Result(self.item, (heard,), metadata)
