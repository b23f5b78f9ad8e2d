"""A tool as a model is offered it."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.values import Tool

_MOST_LINES = 60
_MOST_CHARACTERS = 8000
SKIP = {"type": "integer", "minimum": 0, "description": "How many to pass over, to see more of a long list."}


class Returned(NamedTuple):
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class OfferedTool:
    listed_as: str  # the tool's name on LLM Tools
    tool: Tool
    run: Callable[[dict[str, Any]], Returned]


def built_in(
    name: str, about: str, fields: Mapping[str, object], run: Callable[..., Returned], required: Sequence[str] = ()
) -> OfferedTool:
    parameters = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    return OfferedTool(name, Tool(name, about, json.dumps(parameters)), lambda arguments: run(**arguments))


def words(about: str) -> dict[str, str]:
    return {"type": "string", "description": about}


def listing(lines: Sequence[str], search: str, things: str, skip: int) -> Returned:
    """Lists lines, those with most words of `search` first.

    Parts of words count, since file names run them together.
    """
    if not lines:
        return Returned(f"There are no {things}.")
    wanted = _folded(search).replace(",", " ").split()

    def matches(line: str) -> int:
        folded = _folded(line)
        return sum(word in folded for word in wanted)

    found = sorted(filter(matches, lines), key=matches, reverse=True)
    heading = f"{len(found)} of {len(lines)} {things} match" if found else f"There are {len(lines)} {things}"
    if wanted and not found:
        heading = f"None matches {search}. {heading}"
    start = int(skip)
    left = (found or lines)[start:]
    sizes = itertools.accumulate(map(len, left[:_MOST_LINES]))
    count = max(sum(size <= _MOST_CHARACTERS for size in sizes), 1)
    rest = [f"{len(left) - count} more are not shown. Search, or set skip to {start + count}."] if left[count:] else []
    return Returned("\n".join([f"{heading}:", *left[:count], *rest]))


def _folded(text: str) -> str:
    """Folds case and spelling, so that watercolour finds watercolor, and grey gray."""
    return text.casefold().replace("our", "or").replace("grey", "gray")
