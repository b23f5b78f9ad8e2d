"""Lists of words, stop strings and logit biases, as they are typed into a widget."""

import re

from .errors import InputError

_END_OF_A_BIAS = re.compile(r"([:=]\s*[-+]?\d*\.?\d+)(?:\s*[,;](?!\d+\s*$)|\s)")  # several biases may share a line


def _unescaped(text: str) -> str:
    return re.sub(r"\\([nt\\])", lambda match: {"n": "\n", "t": "\t", "\\": "\\"}[match[1]], text)


def parse_lines(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line.strip() for line in text.splitlines() if line.strip()))


def parse_stop_strings(text: str) -> tuple[str, ...]:
    return tuple(_unescaped(line) for line in text.splitlines() if line.strip())


def parse_logit_bias(text: str) -> tuple[tuple[int | str, float], ...]:
    """Parse lines of `word: bias` or `token id: bias`. Quotes keep spaces, and make digits a word."""
    biases: list[tuple[int | str, float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        entries = _END_OF_A_BIAS.sub("\\1\n", line).split("\n")
        for entry in filter(str.strip, entries):
            match = re.fullmatch(r'\s*(?:"(.+)"|(\d{1,9})|(\S.*?))\s*[:=]\s*([-+]?\d*\.?\d+)\s*', entry)
            if not match:
                raise InputError(f"Line {number} of logit_bias must look like `word: -5` or `1234: 2.5`, not {line!r}.")
            quoted, token_id, word, bias = match.groups()
            token = int(token_id) if token_id else _unescaped(quoted or word)
            biases.append((token, float(bias)))
    return tuple(biases)
