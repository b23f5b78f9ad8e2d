"""What a small model writes beside a prompt: a next turn, its own labels, the blank form, and talk of its task."""

import re
from collections.abc import Mapping, Sequence

from ...prompts.words import keys_in
from .layout import Line

_NEXT_TURN = re.compile(r"(?:^|(?<=[.!?] ))User:", re.MULTILINE)
_MADE_UP_LABEL = re.compile(r"(?<=\n)[A-Z][a-z]+(?: [a-z]+)?: (?=[A-Z])")
_ABOUT_THE_TASK = re.compile(r"\bthe idea (?:is|to translate)\b|\bth(?:e|is) prompt\b", re.IGNORECASE)


def before_the_next_turn(answer: str, idea: str) -> str:
    return answer if "User:" in idea else _NEXT_TURN.split(answer)[0]


def without_made_up_labels(text: str, idea: str) -> str:
    """As in a last line "Medium: Loose watercolour", which the form does not have."""
    return _MADE_UP_LABEL.sub(lambda label: label[0] if label[0] in idea else "", text)


def without_the_blank_form(lines: Sequence[Line], hints: Mapping[str, str]) -> Sequence[Line]:
    """Drops the form if each of its lines only repeats its hint. A few may be words that a guide prescribes."""
    is_blank = all(keys_in(text) == keys_in(hints[label]) for label, text in lines if label in hints)
    return [line for line in lines if line.label not in hints] if is_blank else lines


def talks_of_its_task(text: str, idea: str) -> bool:
    return any(words.casefold() not in idea.casefold() for words in _ABOUT_THE_TASK.findall(text))
