"""Lines such as `steps: integer 1..50`, to a JSON Schema."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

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
_LIST = rf"list(?:\s+of)?\s+{_NUMBER}(?:\s*(?:\.\.|to|-)\s*{_NUMBER})?|list"
_COUNT_KEYWORDS = {"array": ("minItems", "maxItems"), "string": ("minLength", "maxLength")}
_DEEPEST_LIST = 16
EXAMPLES = "`title: text`, `steps: integer 1..50`, `mood: calm | tense` or `tags: list 1..5 of text`"


@dataclass
class _Line:
    number: int
    text: str
    name: str
    kind: str
    hint: str
    inner: list["_Line"] = field(default_factory=list)

    @property
    def indent(self) -> int:
        spaced = self.text.expandtabs(4)
        return len(spaced) - len(spaced.lstrip())

    @property
    def may_hold_fields(self) -> bool:
        is_bare = self.kind == "" and ":" in self.text.partition("#")[0]
        return is_bare or bool(re.fullmatch(rf"(?:{_LIST})(?:\s+of)?:?", self.kind, re.IGNORECASE))

    def wrong(self, problem: str = f"must look like {EXAMPLES}") -> InputError:
        return InputError(f"Line {self.number} of the schema, {self.text.strip()[:200]!r}, {problem}.")


def schema_from_lines(text: str) -> dict[str, Json]:
    """Builds a schema from field lines. Lines that are indented under `name:` or `name: list` are its fields."""
    outermost: list[_Line] = []
    parents: list[_Line] = []
    for line in _lines(text):
        while parents and (line.indent <= parents[-1].indent or not parents[-1].may_hold_fields):
            parents.pop()
        if len(parents) > _DEEPEST_LIST:
            raise line.wrong("is nested too deeply")
        siblings = parents[-1].inner if parents else outermost
        siblings.append(line)
        parents.append(line)
    if not outermost:
        raise InputError(f"The schema is blank. Write one field a line, such as {EXAMPLES}.")
    return _object(outermost)


def _lines(text: str) -> Iterator[_Line]:
    for number, typed in enumerate(text.splitlines(), 1):
        definition, *hint = re.split(r"(?:^|\s)#(?:\s|$)", typed, maxsplit=1)
        if definition.strip():
            without_bullet = re.sub(r"^\s*[-*•]\s+", "", definition)
            name, colon, kind = (part.strip() for part in without_bullet.partition(":"))
            line = _Line(number=number, text=typed, name=name, kind=kind, hint="".join(hint).strip())
            name_pattern = r"\w[\w -]*" if colon else r"[\w-]+"
            if not re.fullmatch(name_pattern, name):
                raise line.wrong()
            yield line


def _object(lines: list[_Line]) -> dict[str, Json]:
    fields: dict[str, Json] = {}
    for line in lines:
        if line.name in fields:
            raise line.wrong(f"repeats the field {line.name}")
        described = _described(line)
        if described is None:
            raise line.wrong()
        if line.hint:
            described["description"] = line.hint
        fields[line.name] = described
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _described(line: _Line) -> dict[str, Json] | None:
    """Returns a line's schema. Here and in the functions below, None stands for what a line cannot say."""
    if not line.inner:
        return _field(line.kind or "text")
    if not line.kind:
        return _object(line.inner)
    outer_list = _field(re.sub(r"(?i)(?: of)?:?$", "", line.kind))
    if outer_list is None:
        return None
    return {**outer_list, "items": _object(line.inner)}


def _field(kind: str, depth: int = 0) -> dict[str, Json] | None:
    if depth > _DEEPEST_LIST:
        return None
    if match := re.fullmatch(rf"(?:{_LIST})(?:\s+of\s+(.+))?", kind, re.IGNORECASE):
        items = _field(match[3] or "text", depth + 1)
        bounds = _bounds(low=match[1], high=match[2] or match[1], kind="array")
        return None if items is None or bounds is None else {"type": "array", "items": items, **bounds}
    if "|" in kind:
        labels = list[Json](dict.fromkeys(label.strip() for label in kind.split("|") if label.strip()))
        types_meant = set(map(str, labels)) <= {*_TYPES, "null"}  # as in `integer | null`, which a line cannot say
        return None if types_meant else {"type": "string", "enum": labels}
    match = re.fullmatch(rf"([a-z/]+){_RANGE}", kind.lower())
    if match and match[1] in _TYPES:
        bounds = _bounds(low=match[2], high=match[3], kind=_TYPES[match[1]])
        return None if bounds is None else {"type": _TYPES[match[1]], **bounds}
    return None


def _bounds(low: str | None, high: str | None, kind: str) -> dict[str, Json] | None:
    if low is None or high is None:
        return {}
    if kind == "boolean" or float(low) > float(high):
        return None
    if kind != "number" and "." in low + high:
        return None
    if kind in _COUNT_KEYWORDS and float(low) < 0:
        return None
    number = float if kind == "number" else int
    low_keyword, high_keyword = _COUNT_KEYWORDS.get(kind, ("minimum", "maximum"))
    return {low_keyword: number(low), high_keyword: number(high)}
