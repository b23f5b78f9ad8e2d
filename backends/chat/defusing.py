"""Keeps text from steering a chat, whether it comes from a user, a file or a tool."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace

from ...core.values import Round, Tool, ToolCall

_MATCHES_NOTHING = "(?!)"
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
Defuser = Callable[[str], str]


def defuse(text: str, tokens: "re.Pattern[str]") -> str:
    """Put a zero-width space inside each control token, which makes it ordinary text to every tokenizer."""
    return tokens.sub(lambda match: match[0] + "\u200b", text)


def control_pattern(tokens: Collection[str]) -> "re.Pattern[str]":
    """Matches the first character of each token, so that overlapping tokens are all found."""
    by_start: dict[str, list[str]] = {}
    for token in tokens:
        if len(token.strip()) > 2:
            by_start.setdefault(token[0], []).append(re.escape(token[1:]))
    choices = [f"{re.escape(start)}(?={'|'.join(rests)})" for start, rests in by_start.items()]
    return re.compile("|".join(choices) or _MATCHES_NOTHING)


def defused_tool(tool: Tool, safe: Defuser) -> Tool:
    return replace(tool, description=safe(tool.description), parameters=_in_json(tool.parameters, safe))


def defused_round(one: Round, safe: Defuser) -> Round:
    def defused(call: ToolCall) -> ToolCall:
        arguments = _in_json(json.dumps(call.fields), safe)
        return replace(call, name=safe(call.name), arguments=arguments, result=safe(call.result))

    return Round(tuple(map(defused, one.calls)), thought=safe(one.thought))


def _in_json(document: str, safe: Defuser) -> str:
    """Defuse each string of a JSON document. It is unescaped first, as a template will write it."""
    return _JSON_STRING.sub(lambda string: json.dumps(safe(json.loads(string[0])), ensure_ascii=False), document)
