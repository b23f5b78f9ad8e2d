"""Lines such as `steps: integer 1..50`, to a JSON Schema."""

import re

from ..core.errors import InputError
from ..core.events import Json

_TYPES = {
    **dict.fromkeys(("text", "string", "str"), "string"),
    **dict.fromkeys(("integer", "int"), "integer"),
    **dict.fromkeys(("number", "float"), "number"),
    **dict.fromkeys(("boolean", "bool", "yes/no"), "boolean"),
}
_NUMBER = r"(-?\d{1,20}(?:\.\d+)?)"
_RANGE = rf"(?:\s+{_NUMBER}\s*(?:\.\.|to|-)\s*{_NUMBER})?"
_DEEPEST_LIST = 16
EXAMPLES = "`title: text`, `steps: integer 1..50`, `mood: calm | tense` or `tags: list 1..5 of text`"


def schema_from_lines(text: str) -> dict[str, Json]:
    fields: dict[str, Json] = {}
    follows_a_bare_colon = False
    for number, line in enumerate(text.splitlines(), 1):
        definition, *note = re.split(r"(?:^|\s)#(?:\s|$)", line, maxsplit=1)
        if not definition.strip():
            continue
        name, colon, kind = (part.strip() for part in re.sub(r"^\s*[-*•]\s+", "", definition).partition(":"))
        if fields and definition.startswith(("  ", "\t")) and follows_a_bare_colon:
            raise InputError(f"Line {number} of the schema is nested. For nested fields, paste a full JSON Schema.")
        described = _field(kind or "text") if re.fullmatch(r"\w[\w -]*" if colon else r"[\w-]+", name) else None
        if not name or described is None or name in fields:
            problem = f"repeats the field {name}" if name in fields else f"must look like {EXAMPLES}"
            raise InputError(f"Line {number} of the schema, {line.strip()!r}, {problem}.")
        fields[name] = {**described, "description": note[0].strip()} if note else described
        follows_a_bare_colon = line.rstrip().endswith(":")
    if not fields:
        raise InputError(f"The schema is blank. Write one field a line, such as {EXAMPLES}.")
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _field(kind: str, depth: int = 0) -> dict[str, Json] | None:
    if depth > _DEEPEST_LIST:
        return None
    if match := re.fullmatch(rf"list{_RANGE}(?:\s+of\s+(.+))?", kind, re.IGNORECASE):
        items, bounds = _field(match[3] or "text", depth + 1), _bounds(match[1], match[2], "array")
        return None if items is None or bounds is None else {"type": "array", "items": items, **bounds}
    if "|" in kind:
        labels = list[Json](dict.fromkeys(label.strip() for label in kind.split("|") if label.strip()))
        types_meant = set(map(str, labels)) <= {*_TYPES, "null"}  # as in `integer | null`, which a line cannot say
        return None if types_meant else {"type": "string", "enum": labels}
    if (match := re.fullmatch(rf"([a-z/]+){_RANGE}", kind.lower())) and match[1] in _TYPES:
        bounds = _bounds(match[2], match[3], _TYPES[match[1]])
        return None if bounds is None else {"type": _TYPES[match[1]], **bounds}
    return None


def _bounds(low: str | None, high: str | None, kind: str) -> dict[str, Json] | None:
    if low is None or high is None:
        return {}
    counted = {"array": ("minItems", "maxItems"), "string": ("minLength", "maxLength")}
    if (
        kind == "boolean"
        or float(low) > float(high)
        or (kind != "number" and "." in low + high)
        or (kind in counted and float(low) < 0)
    ):
        return None
    number = float if kind == "number" else int
    return dict(zip(counted.get(kind, ("minimum", "maximum")), (number(low), number(high)), strict=True))
