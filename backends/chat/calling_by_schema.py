"""Tools for a model whose template has none: it is asked for its next call as JSON, and later for its answer."""

import json
from dataclasses import replace
from typing import Any

from ...core.values import Chat, Message, Text, ToolCall

_NO_TOOL = "none"
_DONE = json.dumps({"name": _NO_TOOL, "arguments": {}})
_OFFER = """You have these tools. Each is a function that looks something up or acts for you.

{tools}

Reply with one call, as JSON: {{"name": "the tool's name", "arguments": {{"a parameter's name": "its value"}}}}
Take the values from the user's request.
If no tool is of use, or you have all the results that you need, reply {done}"""
# This wording offers only to stop: invited to go on, a small model calls every tool in turn.
_RESULT = "The tool returned: {result}\n\nIf that is enough to answer my request, reply {done}"
_PLAIN_KEYWORDS = ("type", "enum", "required")
_DEEPEST = 4
_LEAST_TOKENS = 256  # a limit that asks for a short answer is not meant for a call


def choosing(chat: Chat) -> Chat:
    """Make the request for the next call. It is greedy unless it reasons: there is one right way to fill a call in."""
    offer = _OFFER.format(
        tools="\n".join(json.dumps(tool.declaration["function"], ensure_ascii=False) for tool in chat.tools),
        done=_DONE,
    )
    own = [part for message in chat.messages if message.role == "system" for part in (*message.parts, Text("\n\n"))]
    conversation = [message for message in chat.messages if message.role != "system"]
    for call in chat.calls:
        conversation.append(Message("assistant", (Text(_written(call.label, call.fields)),)))
        conversation.append(Message("user", (Text(_RESULT.format(result=call.result, done=_DONE)),)))
    calls = [_call_schema(tool.name, json.loads(tool.parameters)) for tool in chat.tools]
    calls.append(_call_schema(_NO_TOOL, {"properties": {}}))
    return replace(
        chat,
        tools=(),
        rounds=(),
        guide_messages=0,
        messages=(Message("system", (*own, Text(offer))), *conversation),
        sampling=replace(
            chat.sampling,
            stop=(),
            temperature=chat.sampling.temperature if chat.reasoning else 0,
            max_new_tokens=max(chat.sampling.max_new_tokens, _LEAST_TOKENS),
        ),
        schema=json.dumps({"type": "object", "anyOf": calls}, ensure_ascii=False),
        stops_at_loop=False,
    )


def chosen_call(answer: str, chat: Chat) -> ToolCall | None:
    """Read the chosen call, or None if it is time to answer. A small model shows that by repeating a call."""
    try:
        written, _ = json.JSONDecoder().raw_decode(answer, answer.index("{"))
        call = ToolCall(str(written["name"]), json.dumps(written.get("arguments", {}), ensure_ascii=False))
    except (ValueError, KeyError, RecursionError):  # not every engine can hold a model to a schema
        call = ToolCall("", answer)
    made = [(earlier.name, earlier.fields) for one in chat.rounds for earlier in one.calls]
    return None if call.name == _NO_TOOL or (call.name, call.fields) in made else call


def _written(name: str, arguments: dict[str, Any]) -> str:
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def _call_schema(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    fields = {"name": {"enum": [name]}, "arguments": _plain({**parameters, "type": "object"}, _DEEPEST)}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _plain(schema: object, depth: int) -> dict[str, Any]:
    """Reduce a schema to what every engine can follow, even inside another schema.

    The call is checked against the rest afterwards.
    """
    if not isinstance(schema, dict) or not depth:
        return {}
    plain = {keyword: schema[keyword] for keyword in _PLAIN_KEYWORDS if keyword in schema}
    if "items" in schema:
        plain["items"] = _plain(schema["items"], depth - 1)
    if "anyOf" in schema:
        plain["anyOf"] = [_plain(choice, depth - 1) for choice in schema["anyOf"]]
    if "properties" in schema:
        plain["properties"] = {name: _plain(field, depth - 1) for name, field in schema["properties"].items()}
        plain["additionalProperties"] = bool(schema.get("additionalProperties"))
    return plain
