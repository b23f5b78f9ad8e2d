"""Which keywords of a JSON Schema steer the engines as they write, and which only a check of the answer can enforce."""

import json
import re
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_HOLD_ONE = (
    *("items", "additionalItems", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties", "contentSchema"),
)
_HOLD_LISTS = ("items", "prefixItems", "allOf", "anyOf", "oneOf")
_HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
ONLY_CHECKED = (
    *("uniqueItems", "not", "if", "contains", "propertyNames", "dependencies", "dependentRequired"),
    *("dependentSchemas", "unevaluatedItems", "unevaluatedProperties"),
)
_COMPANIONS = ("then", "else", "minContains", "maxContains", "contentEncoding", "contentMediaType", "contentSchema")
_BEYOND_A_GRAMMAR = re.compile(r"\(\?(?:[=!]|<[=!]|P=)|\\[1-9bB]")  # looking around, and referring back
_QUICK_TO_CHECK = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "title", "description"),
    *("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"),
}


def subschemas(schema: object) -> Iterator[Schema]:
    """Yields the schema, and then every schema inside it. A part may be changed before the walk goes into it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword, value in schema.items():
        if keyword in _HOLD_LISTS and isinstance(value, list):
            parts = value
        elif keyword in _HOLD_NAMED and isinstance(value, dict):
            parts = list(value.values())
        elif keyword in _HOLD_ONE:
            parts = [value]
        else:
            continue
        for part in parts:
            yield from subschemas(part)


def is_quick_to_check(schema: str) -> bool:
    return all(part.keys() <= _QUICK_TO_CHECK for part in subschemas(json.loads(schema)))


def may_be_text(part: Schema) -> bool:
    return "string" in part.get("type", "string")


def for_engines(schema: str) -> str:
    """Strips a schema of what an engine cannot follow, since some would drop the whole schema over it."""
    relaxed = json.loads(schema)
    for part in subschemas(relaxed):
        dropped = [*ONLY_CHECKED, *_COMPANIONS]
        if _BEYOND_A_GRAMMAR.search(part.get("pattern", "")):
            dropped += ["pattern"]
        if any(map(_BEYOND_A_GRAMMAR.search, part.get("patternProperties", ()))):
            dropped += ["patternProperties", "additionalProperties"]
        optional_fields = part.get("properties", {}).keys() - set(part.get("required", ()))
        if optional_fields:
            dropped += ["minProperties", "maxProperties"]
        if not may_be_text(part):
            dropped += ["format"]
        for keyword in dropped:
            part.pop(keyword, None)
    return json.dumps(relaxed, ensure_ascii=False)
