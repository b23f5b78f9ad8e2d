"""Structured output: a schema as the user gives it, and answers checked against it."""

import json
from collections.abc import Iterator

from ..core.errors import AnswerError, InputError
from ..core.events import Json
from .field_lines import EXAMPLES, schema_from_lines
from .json_fields import not_json

_CONSTRAINING = {"type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_DATA_KEYWORDS = ("const", "enum", "default", "examples")


def parse_schema(text: str) -> str:
    """From field lines or a JSON Schema."""
    import jsonschema

    text = text.strip().lstrip("\ufeff")
    try:
        schema = json.loads(text, parse_constant=not_json) if text.startswith(("{", "[")) else schema_from_lines(text)
        if not isinstance(schema, dict):
            raise InputError("A JSON Schema must be an object, in { }.")
        if "type" not in schema and isinstance(wrapped := schema.get("schema"), dict):  # as OpenAI's API does
            schema = wrapped
        if not schema.keys() & _CONSTRAINING or not isinstance(schema.get("$schema", ""), str):
            raise InputError(
                "That JSON is not a JSON Schema, and would constrain nothing. Write one field a line, such "
                f"as {EXAMPLES}."
            )
        for keyword, target in _references(schema):
            if target.startswith("#/"):
                _require_target(schema, target)
            if not (target.startswith("#") or (keyword == "$id" and target == schema.get("$id"))):
                raise InputError(
                    f"The schema refers to {target}, and nothing is ever fetched. Paste that part under $defs."
                )
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The schema is not valid JSON: {error}.") from error
    except jsonschema.SchemaError as error:
        raise InputError(f"The schema is not a valid JSON Schema at {error.json_path}: {error.message}.") from error
    return json.dumps(schema, ensure_ascii=False)


def _require_target(schema: dict[str, Json], target: str) -> None:
    import referencing.jsonschema

    resource = referencing.jsonschema.DRAFT202012.create_resource(schema)
    try:
        referencing.Registry().resolver_with_root(resource).lookup(target)
    except referencing.exceptions.Unresolvable as error:
        raise InputError(f"The schema refers to {target}, which is not in it.") from error


def _references(node: Json, names: bool = False) -> Iterator[tuple[str, str]]:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if key in ("$ref", "$dynamicRef", "$recursiveRef", "$id") and isinstance(value, str):
            yield str(key), value
        elif names or key not in _DATA_KEYWORDS:
            yield from _references(
                value, not names and key in ("properties", "$defs", "definitions", "patternProperties")
            )


def instruction_for(schema: str) -> str:
    if isinstance(choices := json.loads(schema).get("enum"), list):
        return (
            "Answer with exactly one of these: "
            f"{', '.join(json.dumps(choice, ensure_ascii=False) for choice in choices)}."
        )
    return f"Answer with JSON that follows this schema: {schema}"


def validated(answer: str, schema: str) -> str:
    import jsonschema
    import referencing

    rules = json.loads(schema)
    try:
        # An empty registry fetches nothing.
        jsonschema.validators.validator_for(rules)(rules, registry=referencing.Registry()).validate(json.loads(answer))
    except ValueError as error:
        raise AnswerError(
            f"The answer is not whole JSON ({error}). Remove any stop strings. It was: {answer[:300]}"
        ) from error
    except jsonschema.ValidationError as error:
        raise AnswerError(
            f"The answer breaks a rule that the engine cannot enforce, at {error.json_path}: {error.message[:300]}"
        ) from error
    except referencing.exceptions.Unresolvable as error:
        raise InputError(f"The schema refers to {error.ref}, which is not in it.") from error
    return answer
