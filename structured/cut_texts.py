"""Mends texts that an engine closed at the schema's longest length, wherever it had got to, even inside a word."""

import json
from typing import Any

from ..prompts.prompt_syntax import ended

_FEWEST_WORDS = 4  # a name or a title that fills its field may well be whole


def with_texts_ended(answer: str, schema: str) -> tuple[str, list[str]]:
    """Returns the JSON with each cut text taken back to a sentence or tag, and the names of their fields."""
    cut: list[str] = []

    def mended(value: Any, rules: Any, name: str) -> Any:
        if not isinstance(rules, dict):
            return value
        if isinstance(value, dict):
            properties = rules.get("properties", {})
            return {key: mended(entry, properties.get(key), key) for key, entry in value.items()}
        if isinstance(value, list):
            return [mended(entry, rules.get("items"), name) for entry in value]
        if not isinstance(value, str) or not _was_cut(value, rules):
            return value
        cut.append(name)
        whole = ended(value)
        may_shorten = len(value.split()) >= _FEWEST_WORDS and len(whole) >= rules.get("minLength", 0)
        return whole if may_shorten else value

    before = json.loads(answer)
    after = mended(before, json.loads(schema), "the answer")
    if after != before:
        answer = json.dumps(after, ensure_ascii=False)
    return answer, list(dict.fromkeys(cut))


def _was_cut(text: str, rules: dict[str, Any]) -> bool:
    has_fixed_form = rules.keys() & {"enum", "const", "pattern", "format"} or rules.get("minLength") == len(text)
    ends_a_sentence = text.endswith((".", "!", "?", "。"))
    return len(text) == rules.get("maxLength") and not has_fixed_form and not ends_a_sentence
