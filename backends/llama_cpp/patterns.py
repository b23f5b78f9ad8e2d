"""A schema's patterns as llama.cpp's grammar needs them. At `\\d`, `\\w` or `\\s` it would accept any text."""

import json
import re
from typing import Any

_CLASSES = {r"\d": "0-9", r"\s": " ", r"\w": "0-9A-Za-z_À-ÖØ-öø-ɏα-ωА-яぁ-ゖァ-ヺ一-鿋가-힣"}
_SET_OR_ESCAPE = r"\[(?:\\.|[^\]\\])*\]|\\."


def with_plain_patterns(schema: str) -> dict[str, Any]:
    def rewritten(part: dict[str, Any]) -> dict[str, Any]:
        is_of_a_text = isinstance(part.get("pattern"), str) and "type" in part
        return {**part, "pattern": _spelt_out(part["pattern"])} if is_of_a_text else part

    return dict(json.loads(schema, object_hook=rewritten))


def _spelt_out(pattern: str) -> str:
    def piece(match: re.Match[str]) -> str:
        text = match[0]
        if text.startswith("["):  # inside a set, a class needs no brackets of its own
            return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), text)
        return f"[{_CLASSES[text]}]" if text in _CLASSES else text

    return re.sub(_SET_OR_ESCAPE, piece, pattern)
