"""What a model must not be trusted to copy: LoRAs, embeddings, weights and trigger words. Code carries them past it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .prompt_syntax import masked

_FOR_THE_ENCODER = re.compile(r"<\w+:[^<>]*>|\bembedding:[^\s,()]+")
_WEIGHT = re.compile(r":\s*-?(?:\d+\.?\d*|\.\d+)\s*\)")
_BRACKETS = re.compile(r"\\.|[()]")


@dataclass(frozen=True)
class Protected:
    plain: str  # what the model gets
    phrases: tuple[tuple[str, str], ...] = ()  # each as it was typed, and its bare words if it has any
    keep_words: tuple[str, ...] = ()

    def restored(self, answer: str) -> str:
        """Each in the place of its words. If the model has dropped those, a trigger leads and all else follows."""
        missing = []
        for typed, words in self.phrases:
            if typed in answer:
                continue
            if place := _find(words, masked(answer)):
                answer = answer[: place.start()] + typed + answer[place.end() :]
            else:
                missing.append(typed)
        for typed in missing:
            answer += (" " if answer.endswith((".", "!", "?", ",")) else ", ") * bool(answer) + typed
        leading = []
        for words in self.keep_words:
            if _find(words, answer, flags=0):
                continue
            if place := _find(words, masked(answer)):
                answer = answer[: place.start()] + words + answer[place.end() :]
            else:
                leading.append(words)
        return ", ".join(filter(None, (*leading, answer)))


def protect(text: str, keep_words: Sequence[str]) -> Protected:
    plain, phrases, at = "", [], 0
    for start, end in _weighted(text):
        words = re.sub(r"(?<!\\)[()]", "", _WEIGHT.sub("", _FOR_THE_ENCODER.sub("", text[start:end]))).strip(" ,")
        plain, at = plain + text[at:start] + words, end
        phrases.append((text[start:end], words))
    plain += text[at:]
    phrases += [(typed, "") for typed in _FOR_THE_ENCODER.findall(plain)]
    if phrases:  # their commas and spaces would be left behind
        plain = re.sub(r"(?: *,){2,}", ",", re.sub("  +", " ", _FOR_THE_ENCODER.sub("", plain))).strip(" ,")
    return Protected(plain, tuple(dict.fromkeys(phrases)), tuple(keep_words))


def _weighted(text: str) -> list[tuple[int, int]]:
    """The outermost brackets that give a weight, or that are doubled."""
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    weights = {weight.end() for weight in _WEIGHT.finditer(text)}
    for bracket in _BRACKETS.finditer(text):
        if bracket[0] == "(":
            opened.append(bracket.start())
        elif bracket[0] == ")" and opened:
            start, end = opened.pop(), bracket.end()
            if end in weights or (text.startswith("((", start) and text.endswith("))", 0, end)):
                spans = [*(span for span in spans if span[0] < start), (start, end)]
    return spans


def _find(words: str, text: str, flags: int = re.IGNORECASE) -> re.Match[str] | None:
    return re.search(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", text, flags) if words.strip("_") else None
