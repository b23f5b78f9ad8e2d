"""Stop strings and logit biases, as they are typed into a widget."""

import re

from .errors import InputError


def _unescaped(text: str) -> str:
    return re.sub(r"\\([nt\\])", lambda match: {"n": "\n", "t": "\t", "\\": "\\"}[match[1]], text)


def parse_stop_strings(text: str) -> tuple[str, ...]:
    return tuple(_unescaped(line) for line in text.splitlines() if line.strip())


def parse_logit_bias(text: str) -> tuple[tuple[int | str, float], ...]:
    """Lines of `word: bias` or `token id: bias`. Quotes keep spaces, and make digits a word."""
    biases: list[tuple[int | str, float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        if not (match := re.fullmatch(r'\s*(?:"(.+)"|(\d{1,9})|(\S.*?))\s*[:=]\s*([-+]?\d*\.?\d+)\s*', line)):
            raise InputError(f"Line {number} of logit_bias must look like `word: -5` or `1234: 2.5`, not {line!r}.")
        biases.append((int(match[2]) if match[2] else _unescaped(match[1] or match[3]), float(match[4])))
    return tuple(biases)
