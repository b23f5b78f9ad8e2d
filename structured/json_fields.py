"""Fields picked from JSON, and what they are as text, a number or a truth."""

import json
import re
import sys

from ..core.errors import InputError
from ..core.events import Json


def not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def pick(document: str, path: str) -> Json:
    """The value at a path such as `people[0].name` or `people[*].name`. A blank path is the whole document."""
    fenced = re.fullmatch(r"```\w*\n(.*)```", document.strip(), re.DOTALL)
    try:
        value: Json = json.loads(fenced[1] if fenced else document.lstrip("\ufeff"), parse_constant=not_json)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The text is not JSON ({error}). Connect an LLM Schema to the node that wrote it.") from error
    whole_key = isinstance(value, dict) and path.strip() in value
    return _at(value, [path.strip()] if whole_key else re.findall(r"[^.\[\]]+", path.strip().removeprefix("$")), path)


def _at(value: Json, steps: list[str], path: str) -> Json:
    for taken, step in enumerate(steps, 1):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, dict | list) and step == "*":
            found = [
                _at(entry, steps[taken:], path) for entry in (value.values() if isinstance(value, dict) else value)
            ]
            is_nested = "*" in steps[taken:]
            return [one for entry in found for one in (entry if is_nested and isinstance(entry, list) else [entry])]
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            raise InputError(
                f"The JSON has no {step!r} in the path {path!r}. At that place it has {_described(value)}."
            )
    return value


def _described(value: Json) -> str:
    if isinstance(value, dict):
        return f"the fields {', '.join(value)}"
    return f"{len(value)} entries; [0] takes the first, and [*] all" if isinstance(value, list) else "a plain value"


def as_text(value: Json) -> str:
    if isinstance(value, list) and not any(isinstance(entry, dict | list) for entry in value):
        return ", ".join(map(as_text, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_number(value: Json) -> int | float | None:
    if isinstance(value, str) and re.fullmatch(r"\s*-?\d{1,30}(\.\d+)?\s*", value):
        return float(value) if "." in value else int(value)
    return value if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def as_boolean(value: Json) -> bool | None:
    if isinstance(value, str):
        return {"true": True, "yes": True, "false": False, "no": False}.get(value.strip().lower())
    return bool(value) if isinstance(value, int | float) else None
