"""A tool as a model is offered it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.values import Tool

_MOST_LINES = 60


class Returned(NamedTuple):
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class OfferedTool:
    listed_as: str  # on LLM Tools
    tool: Tool
    run: Callable[[dict[str, Any]], Returned]


def built_in(
    name: str, about: str, fields: Mapping[str, object], run: Callable[..., Returned], required: Sequence[str] = ()
) -> OfferedTool:
    parameters = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    return OfferedTool(name, Tool(name, about, json.dumps(parameters)), lambda arguments: run(**arguments))


def words(about: str) -> dict[str, str]:
    return {"type": "string", "description": about}


def listing(lines: Sequence[str], search: str, things: str) -> Returned:
    """Those with the most words of `search` first. Parts of words count, since file names run theirs together."""
    if not lines:
        return Returned(f"There are no {things}.")
    wanted = search.casefold().replace(",", " ").split()

    def matches(line: str) -> int:
        return sum(word in line.casefold() for word in wanted)

    found = sorted(filter(matches, lines), key=matches, reverse=True)
    heading = f"{len(found)} of {len(lines)} {things} match" if found else f"There are {len(lines)} {things}"
    if wanted and not found:
        heading = f"None matches {search}. {heading}"
    shown = found or lines
    rest = [f"{len(shown) - _MOST_LINES} more are not shown. Search to find them."] if shown[_MOST_LINES:] else []
    return Returned("\n".join([f"{heading}:", *shown[:_MOST_LINES], *rest]))
