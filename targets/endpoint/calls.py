"""Tool calls in OpenAI's protocol: gathered from a stream, and sent back with their results."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...backends.http.client import Reply, ServerError
from ...core.values import Round, ToolCall

_WANTED_BACK = ("id", "extra_content")  # Gemini signs its calls, and refuses one that comes back unsigned


@dataclass
class _Arriving:
    index: object
    name: str
    envelope: Reply
    arguments: str = ""

    @property
    def is_whole(self) -> bool:
        return not ToolCall(self.name, self.arguments).is_garbled

    def is_ended_by(self, next_name: object) -> bool:
        """Whether a new name starts another call.

        A call with no arguments never becomes whole, so only that ends it.
        """
        return bool(next_name) and (self.is_whole or next_name != self.name)


class CallsSoFar:
    def __init__(self) -> None:
        self._calls: list[_Arriving] = []

    def add(self, delta: Reply) -> None:
        for piece, function in _pieces(delta):
            call = self._continued_by(piece, function)
            if call is None:
                call = _Arriving(piece.get("index"), name=str(function.get("name") or ""), envelope={})
                self._calls.append(call)
            call.envelope |= {key: piece[key] for key in _WANTED_BACK if piece.get(key)}
            call.arguments += _arguments(function)

    def _continued_by(self, piece: Reply, function: Reply) -> _Arriving | None:
        """Find the call that a streamed piece continues, if any.

        Gemini and Ollama send whole calls with no index, and some gateways repeat the name in each piece.
        """
        for call in reversed(self._calls):
            if piece.get("id") and call.envelope.get("id"):
                is_the_same = piece["id"] == call.envelope["id"]
            else:
                is_the_same = call.index == piece.get("index") and not call.is_ended_by(function.get("name"))
            if is_the_same:
                return call
        return None

    def whole(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(call.name, call.arguments.strip() or "{}", envelope=json.dumps(call.envelope))
            for call in self._calls
        )


def _pieces(delta: Reply) -> Iterator[tuple[Reply, Reply]]:
    for piece in delta.get("tool_calls") or ():
        yield piece, piece.get("function") or {}


def _arguments(function: Reply) -> str:
    written = function.get("arguments") or ""
    return written if isinstance(written, str) else json.dumps(written, ensure_ascii=False)


def size_of_calls(delta: Reply) -> int:
    return sum(len(str(function.get("name") or "")) + len(_arguments(function)) for _, function in _pieces(delta))


def messages_of(rounds: Sequence[Round], with_thoughts: bool) -> list[Reply]:
    """Write rounds of calls as messages. DeepSeek insists on having its thoughts back; others refuse the field."""
    messages: list[Reply] = []
    for one in rounds:
        calls = [
            {
                "id": f"call{len(messages) + at:05}",
                "type": "function",
                "function": {"name": call.label, "arguments": call.arguments},
                **json.loads(call.envelope),
            }
            for at, call in enumerate(one.calls)
        ]
        thought = {"reasoning_content": one.thought} if with_thoughts else {}
        messages.append({"role": "assistant", "content": None, "tool_calls": calls, **thought})
        for call, sent in zip(one.calls, calls, strict=True):
            messages.append({"role": "tool", "tool_call_id": sent["id"], "content": call.result})
    return messages


def refuses_tools(error: ServerError) -> bool:
    """Whether an error refuses tools. OpenRouter answers 404 for a model that has none, and llama-server 500."""
    return error.status in (400, 404, 422, 500, 501) and bool(re.search(r"tool|function", str(error), re.IGNORECASE))
