"""A schema in plain words. Shown raw JSON Schema, a small model answers with the schema's own words."""

import json
from collections.abc import Iterator

from .schema_keywords import Schema, is_quick_to_check

_KINDS = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}


def instruction_for(schema: str) -> str:
    rules = json.loads(schema)
    if isinstance(rules.get("enum"), list):
        return f"Answer with exactly one of these: {_listed(rules['enum'])}."
    if not is_quick_to_check(schema) or not _fields(rules):  # some rules can only be told as JSON Schema
        return f"Answer with JSON that follows this schema: {schema}"
    whole = "a JSON list, with these fields in each entry" if "items" in rules else "JSON, with these fields"
    return "\n".join([f"Answer in {whole}. Fill each with its real content.", *_lines(rules, "")])


def _listed(values: list[object]) -> str:
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in values)


def _fields(rules: object) -> Schema:
    if not isinstance(rules, dict):
        return {}
    return rules.get("properties") or _fields(rules.get("items"))


def _lines(rules: Schema, indent: str) -> Iterator[str]:
    for name, given in _fields(rules).items():
        field = given if isinstance(given, dict) else {}  # true and false are schemas too
        hint = f" It should answer: {field['description']}" if field.get("description") else ""
        yield f"{indent}- {name} is {_kind(field)}.{hint}"
        yield from _lines(field, f"{indent}  ")


def _kind(field: object) -> str:
    if not isinstance(field, dict):
        return "anything"
    if "enum" in field:
        return f"one of {_listed(field['enum'])}"
    if field.get("type") == "array":
        count = _range(field.get("minItems"), field.get("maxItems"))
        size = f" of {count} entries" if count else ""
        return f"a list{size}, each {_kind(field.get('items'))}"
    if field.get("type") == "object":
        return "an object"
    return _plain_kind(field)


def _plain_kind(field: Schema) -> str:
    types = field.get("type", [])
    if isinstance(types, str):
        types = [types]
    kind = " or ".join(_KINDS.get(name, name) for name in types) or "anything"
    shortest = field.get("minLength") or None  # "at least 0" says nothing
    if length := _range(shortest, field.get("maxLength")):
        return f"{kind} of {length} characters"
    if bounds := _range(field.get("minimum"), field.get("maximum")):
        return f"{kind}, {bounds}"
    return kind


def _range(least: object, most: object) -> str:
    if least is None and most is None:
        return ""
    if most is None:
        return f"at least {least}"
    if least is None:
        return f"at most {most}"
    return str(least) if least == most else f"{least} to {most}"
