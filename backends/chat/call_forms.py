"""How a model writes a tool call. Transformers parses it, and the template shows which form is the model's own."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.values import Round, Tool, ToolCall
from .rendering import PROBE, Renderer, Turn

_NAME = r"(?P<name>[\w.-]+)"
_NAMED = {"name": "{name}", "arguments": "{content}"}


@dataclass(frozen=True)
class CallForm:
    opening: str  # the text that opens each call
    rules: Mapping[str, Any]  # how to parse the rest of a call, as a field of Transformers' response templates
    marks: tuple[str, ...] = ()  # further tokens that an engine must not drop
    endings: tuple[str, ...] = ()  # tokens after which the model would make a result up

    @property
    def tokens(self) -> tuple[str, ...]:
        return (self.opening, *self.marks, *self.endings)

    def calls_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        """Parse the calls in a text. A call that cannot be read comes back without a name."""
        return [self._call(self.opening + written, tools) for written in text.split(self.opening)[1:]]

    def _call(self, text: str, tools: Sequence[Tool]) -> ToolCall:
        from transformers.utils.chat_parsing import parse_response  # imported late, since it takes a second

        call = {"transform": {"function": _NAMED}, **self.rules}
        template = {"start_anchor": self.opening, "fields": {"call": call, "other": {}}}
        with contextlib.suppress(ValueError, KeyError, RecursionError):
            parsed = parse_response(text, template, prefix="", tools=[tool.declaration for tool in tools])
            function = parsed["call"]["function"]
            if isinstance(function, dict) and isinstance(function["name"], str):
                return ToolCall(function["name"], json.dumps(function.get("arguments", {}), ensure_ascii=False))
        return ToolCall("", text)


def _in_tags(**rules: object) -> CallForm:
    return CallForm("<tool_call>", rules, marks=("</tool_call>",), endings=("<tool_response>",))


_QWEN_3_5 = _in_tags(
    open_pattern=rf"<tool_call>\s*<function={_NAME}>",
    close="</function>",
    content="xml-inline",
    content_args={
        "tag_pattern": r"<parameter=(?P<key>[^>\n]+)>\n?(?P<value>.*?)\n?</parameter>",
        "value_parser": {"name": "text", "args": {"strip": False}},
    },
)
_HERMES = _in_tags(open="<tool_call>", close="</tool_call>", content="json", transform={"function": "{content}"})
_GEMMA_4 = CallForm(
    opening="<|tool_call>",
    rules={
        "open_pattern": rf"<\|tool_call>call:{_NAME}(?=\{{)",
        "close": "<tool_call|>",
        "content": "json",
        "content_args": {"unquoted_keys": True, "string_delims": [['<|"|>', '<|"|>']]},
    },
    marks=("<tool_call|>", '<|"|>'),
    endings=("<|tool_response>",),
)
_GPT_OSS = CallForm(
    opening="to=functions.",
    rules={"open_pattern": rf"to=functions\.{_NAME}.*?<\|message\|>", "close": "<|end|>", "content": "json"},
    marks=("<|constrain|>",),
    endings=("<|call|>",),
)
_MINISTRAL = CallForm(
    opening="[TOOL_CALLS]",
    rules={"open_pattern": rf"\[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w*)?\[ARGS\]", "close": "</s>", "content": "json"},
    marks=("[ARGS]", "[CALL_ID]"),
    endings=("[TOOL_RESULTS]",),
)
FORMS = (_QWEN_3_5, _HERMES, _GEMMA_4, _GPT_OSS, _MINISTRAL)

_FIELDS = {"words": {"type": "string", "description": ""}, "count": {"type": "integer", "description": ""}}
_PROBE_TOOL = Tool("qztool", "qzabout", json.dumps({"type": "object", "properties": _FIELDS, "required": []}))
_PROBE_CALL = ToolCall("qztool", json.dumps({"count": 2, "words": "1"}), result="qzresult")


def call_form(renderer: Renderer) -> CallForm | None:
    """Find the form that reads back a made-up call as the template writes it. With an old Transformers, none does."""
    turns = [renderer.turn("user", PROBE), *turns_of([Round((_PROBE_CALL,))], renderer)]
    text = renderer.attempt(turns, tools=[_PROBE_TOOL.declaration])
    written, has_result, _ = text.partition(PROBE)[2].partition(_PROBE_CALL.result)
    if not has_result or _PROBE_TOOL.description not in text:
        return None
    for form in FORMS:
        with contextlib.suppress(ImportError, TypeError):
            calls = form.calls_in(written.partition(form.endings[0])[0], [_PROBE_TOOL])
            if [(call.name, call.fields) for call in calls] == [(_PROBE_CALL.name, _PROBE_CALL.fields)]:
                return form
    return None


def turns_of(rounds: Sequence[Round], renderer: Renderer) -> list[Turn]:
    """Write each call and its result as turns of their own, since some templates write only a turn's first call."""
    turns: list[Turn] = []
    for one in rounds:
        thoughts = dict.fromkeys(("reasoning_content", "thinking"), one.thought)
        for call in one.calls:
            key = f"call{len(turns):05}"  # Mistral's templates insist on nine characters
            written = {"id": key, "type": "function", "function": {"name": call.label, "arguments": call.fields}}
            turns.append({**renderer.turn("assistant", ""), "tool_calls": [written], **thoughts})
            turns.append({**renderer.turn("tool", call.result), "name": call.label, "tool_call_id": key})
            thoughts = dict.fromkeys(thoughts, "")
    return turns
