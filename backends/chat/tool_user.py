"""Runs a chat that may offer tools. Its result has either the calls that the model asks for, or a finished answer."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...core.errors import UnsupportedError
from ...core.events import Delta, Event, Reasoning, Result
from ...core.values import Chat, Room
from ..engine import Abort, ChatEngine
from .calling_by_schema import choosing, chosen_call
from .responder import Responder


@dataclass(frozen=True)
class ToolUser:
    engine: ChatEngine
    item: int
    chat: Chat
    emit: Callable[[Event], None]
    abort: Abort

    def respond(self, room: Room) -> Result:
        if self.chat.tools:
            if result := self._with_tools(room):
                return result
            self.emit(Delta(self.item, restart=True))
        return self._respond(self.chat.with_results_told(), room, self.emit)

    def _with_tools(self, room: Room) -> Result | None:
        """Offer the tools, and return the result, or None if the answer needs a pass of its own.

        A schema would forbid a call, so it applies only in that later pass.
        """
        if self.engine.takes_tools:
            with contextlib.suppress(UnsupportedError):  # the template or the server refuses these very tools
                result = self._respond(replace(self.chat, schema=None), room, self.emit)
                return result if result.calls or not self.chat.schema else None
        result = self._respond(choosing(self.chat), room, self._without_the_json)
        call = chosen_call(result.response, self.chat)
        return replace(result, parts=(Reasoning(result.reasoning), call)) if call else None

    def _respond(self, chat: Chat, room: Room, emit: Callable[[Event], None]) -> Result:
        return Responder(self.engine, self.item, chat, emit, self.abort).respond(room)

    def _without_the_json(self, event: Event) -> None:
        self.emit(replace(event, text="") if isinstance(event, Delta) else event)
