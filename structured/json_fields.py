"""Fields picked from JSON, and what they are as text, a number or a truth."""

import json
import re
import sys

from ..core.errors import InputError
from ..core.events import Json


def not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def pick(document: str, path: str) -> Json:
    """Returns the value at a path such as `people[0].name` or `people[*].name`. A blank path is the whole document."""
    fenced = re.fullmatch(r"```\w*\n(.*)```", document.strip(), re.DOTALL)
    text = fenced[1] if fenced else document.lstrip("\ufeff")
    try:
        value: Json = json.loads(text, parse_constant=not_json)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The text is not JSON ({error}). Connect an LLM Schema to the node that wrote it.") from error
    typed = path.strip()
    if isinstance(value, dict) and typed in value:  # a key may hold dots or brackets
        return value[typed]
    steps = re.findall(r"[^.\[\]]+", typed.removeprefix("$"))
    return _at(value, steps, path)


def _at(value: Json, steps: list[str], path: str) -> Json:
    for taken, step in enumerate(steps, 1):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, dict | list) and step == "*":
            return _at_each(value, steps[taken:], path)
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            raise InputError(
                f"The JSON has no {step!r} in the path {path!r}. At that place it has {_described(value)}."
            )
    return value


def _at_each(container: dict[str, Json] | list[Json], steps: list[str], path: str) -> list[Json]:
    """Follows the path in each entry. Several stars in a path still give one flat list."""
    entries = container.values() if isinstance(container, dict) else container
    found: list[Json] = []
    for entry in entries:
        picked = _at(entry, steps, path)
        if "*" in steps and isinstance(picked, list):
            found += picked
        else:
            found.append(picked)
    return found


def _described(value: Json) -> str:
    if isinstance(value, dict):
        return f"the fields {', '.join(value)}"
    if isinstance(value, list):
        return f"{len(value)} entries; [0] takes the first, and [*] all"
    return "a plain value"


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
