"""Structured output: a schema as the user gives it, and answers checked against it."""

import json

from ..core import limits
from ..core.errors import AnswerError, InputError
from ..core.process.isolated import Budget, isolated
from ..core.watcher import Watcher
from .field_lines import schema_from_lines
from .schema_checks import broken_rules, checked_schema
from .schema_keywords import is_quick_to_check

_SIMPLIFY = "Simplify the schema's pattern or $ref: a repeat inside a repeat, as in (a+)+, can take for ever."


def parse_schema(text: str, watcher: Watcher = Watcher()) -> str:
    """Returns a JSON Schema from field lines or JSON. A schema that passes is enforced on every engine."""
    text = text.strip().lstrip("\ufeff")
    if len(text) > limits.SCHEMA_CHARACTERS:
        raise InputError(f"The schema is over the limit of {limits.SCHEMA_CHARACTERS:,} characters.")
    if not text.startswith(("{", "[")):
        return json.dumps(schema_from_lines(text), ensure_ascii=False)
    budget = Budget("Checking the schema", limits.SCHEMA_SECONDS, advice="Simplify it.")
    [schema] = isolated(checked_schema, text, budget=budget, watcher=watcher)
    return schema


def require_valid(answer: str, schema: str, has_stop_strings: bool, watcher: Watcher) -> None:
    try:
        json.loads(answer)
    except (ValueError, RecursionError) as error:
        cause = "Remove the stop strings." if has_stop_strings else "The engine did not follow the schema."
        raise AnswerError(f"The answer is not whole JSON ({error}). {cause} It was: {answer[:300]}") from error
    if broken := broken_rule(answer, schema, watcher):
        raise AnswerError(
            f"The answer breaks the schema's {broken}. The engine cannot enforce that rule as it writes, "
            "so ask for it in the prompt too, or try another seed."
        )


def broken_rule(document: str, schema: str, watcher: Watcher) -> str:
    """Describes the broken rule that says most about what is wrong. Blank if none is broken."""
    if is_quick_to_check(schema):
        return "".join(broken_rules(document, schema))
    budget = Budget("Checking the answer", limits.SCHEMA_SECONDS, advice=_SIMPLIFY, error=AnswerError)
    return "".join(isolated(broken_rules, document, schema, budget=budget, watcher=watcher))
