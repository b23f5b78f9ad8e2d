"""Checks schemas and answers. A pattern or a reference can make a check endless, so this runs in the helper."""

import difflib
import functools
import json
from collections.abc import Iterator
from fractions import Fraction

import jsonschema
import referencing
import referencing.jsonschema

from ..core.errors import AnswerError, InputError
from .field_lines import EXAMPLES
from .json_fields import not_json
from .schema_keywords import ONLY_CHECKED, Schema, for_engines, may_be_text, subschemas

_CONSTRAINING = {"type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_KEYWORDS = {*jsonschema.Draft202012Validator.VALIDATORS, *jsonschema.Draft7Validator.VALIDATORS}
_FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid")


def checked_schema(text: str) -> Iterator[str]:
    try:
        schema = _unwrapped(json.loads(text, parse_constant=not_json))
        validator = jsonschema.validators.validator_for(schema)
        for part in subschemas(schema):
            _require_references(part, schema)
        validator.check_schema(schema)
        for part in subschemas(schema):
            _require_enforceable(part, set(validator.VALIDATORS))
    except (ValueError, RecursionError, OverflowError) as error:
        raise InputError(f"The schema is not valid JSON: {error}.") from error
    except jsonschema.SchemaError as error:
        cause = f" ({error.cause})" if error.cause else ""
        raise InputError(
            f"The schema is not a valid JSON Schema at {error.json_path}: {error.message}{cause}."
        ) from error
    text = json.dumps(schema, ensure_ascii=False)
    _require_grammar(text)
    yield text


def _unwrapped(schema: object) -> Schema:
    if not isinstance(schema, dict):
        raise InputError("A JSON Schema must be an object, in { }.")
    for wrapper in ("json_schema", "function", "schema", "parameters"):  # as OpenAI's API has them, outermost first
        is_wrapped = schema.get("type", "function") in ("json_schema", "function") and "properties" not in schema
        if is_wrapped and isinstance(inner := schema.get(wrapper), dict):
            schema = inner
    if not schema.keys() & _CONSTRAINING or not isinstance(schema.get("$schema", ""), str):
        raise InputError(
            f"That JSON is not a JSON Schema, and would constrain nothing. Write one field a line, such as {EXAMPLES}."
        )
    return schema


def _require_references(part: Schema, schema: Schema) -> None:
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef", "$id"):
        target = part.get(keyword)
        if not isinstance(target, str) or (keyword == "$id" and target == schema.get("$id")):
            continue
        if not target.startswith("#"):
            raise InputError(
                f"The schema refers to {target}, and nothing is ever fetched. Paste that part under $defs."
            )
        if target.startswith("#/") and keyword != "$id":
            resource = referencing.jsonschema.DRAFT202012.create_resource(schema)
            try:
                referencing.Registry().resolver_with_root(resource).lookup(target)
            except referencing.exceptions.Unresolvable as error:
                raise InputError(f"The schema refers to {target}, which is not in it.") from error


def _require_enforceable(part: Schema, checked_keywords: set[str]) -> None:
    """Refuses keywords and formats that would do nothing, since a validator silently skips what it does not know."""
    for keyword in part:
        if keyword in ONLY_CHECKED and keyword not in checked_keywords:
            raise InputError(f"The schema's {keyword} belongs to another draft of JSON Schema. Name that in $schema.")
        if keyword not in _KEYWORDS and (meant := difflib.get_close_matches(keyword, _KEYWORDS, n=1, cutoff=0.8)):
            raise InputError(f"The schema's {keyword} is no keyword, and would do nothing. Did you mean {meant[0]}?")
    if "format" in part and may_be_text(part) and part["format"] not in _FORMATS:
        raise InputError(
            f"The schema's format {part['format']} cannot be enforced. Remove it, or use one of {', '.join(_FORMATS)}."
        )


def _require_grammar(schema: str) -> None:
    from llguidance import LLMatcher

    from ..backends.chat.constraint import JSON_LAYOUT

    try:
        grammar = LLMatcher.grammar_from_json_schema(for_engines(schema), overrides=JSON_LAYOUT)
        problem = LLMatcher.validate_grammar(grammar)
    except ValueError as error:
        problem = str(error)
    if problem:
        raise InputError(f"No engine can follow the schema: {' '.join(problem.split())[:500]}")


def _has_format(name: str, value: object) -> bool:
    """Checks a format by the engines' own grammar, since jsonschema skips one for which a package is missing."""
    from llguidance import LLMatcher, LLTokenizer

    if not isinstance(value, str):
        return True
    grammar = LLMatcher.grammar_from_json_schema(json.dumps({"format": name}))
    matcher = LLMatcher(LLTokenizer("byte"), grammar, log_level=0)
    tokens = list(json.dumps(value).encode())
    return bool(matcher.consume_tokens(tokens) and matcher.is_accepting())


def _multiple_of(validator: object, step: float, value: object, schema: object) -> Iterator[Exception]:
    """Checks multipleOf in decimal, as the numbers are written. In binary, 0.7 is no multiple of 0.1."""
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def broken_rules(answer: str, schema: str) -> Iterator[str]:
    rules = json.loads(schema)
    formats = jsonschema.FormatChecker(())
    for name in _FORMATS:
        formats.checks(name)(functools.partial(_has_format, name))
    draft = jsonschema.validators.extend(jsonschema.validators.validator_for(rules), {"multipleOf": _multiple_of})
    registry = referencing.Registry()  # an empty registry fetches nothing
    validator = draft(rules, registry=registry, format_checker=formats)
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(json.loads(answer)))
    except referencing.exceptions.Unresolvable as missing:
        raise InputError(f"The schema refers to {missing.ref}, which is not in it.") from missing
    except RecursionError as endless:
        raise AnswerError("The answer cannot be checked: a $ref of the schema leads round in a loop.") from endless
    if error:
        yield f"{error.validator or 'false'} at {error.json_path}: {error.message[:300]}"
