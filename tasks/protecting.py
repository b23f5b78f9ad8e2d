"""What a model must not be trusted to copy: LoRAs, embeddings, weights and trigger words. Code carries them past it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .prompt_syntax import enclosed, masked

_FOR_THE_ENCODER = re.compile(r"<\w+:[^<>]*>|\bembedding:[^\s,()]+")
_WEIGHT = re.compile(r":\s*-?(?:\d+\.?\d*|\.\d+)\s*\)")
_BRACKETS = re.compile(r"\\.|[()]")
_SPACED_LETTER = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"  # Thai, Lao, Japanese and Chinese set no spaces


@dataclass(frozen=True)
class Phrase:
    typed: str
    words: str = ""  # the same, bare
    before: str = ""  # the words on either side, which tell one use of them from another
    after: str = ""

    def place_in(self, answer: str) -> re.Match[str] | None:
        """Never inside quoted lettering, or a phrase that has its weight."""
        closed = [span for span in enclosed(answer) if answer[span[0]] != "("] + _weighted(answer)

        def is_free(place: re.Match[str]) -> bool:
            return not any(start < edge < end for start, end in closed for edge in place.span())

        def neighbours(place: re.Match[str]) -> int:
            before, after = _words_around(answer, *place.span())
            return (before == self.before != "") + (after == self.after != "")

        return max(filter(is_free, _uses(self.words, answer)), key=neighbours, default=None)


@dataclass(frozen=True)
class Protected:
    plain: str  # what the model gets
    phrases: tuple[Phrase, ...] = ()
    keep_words: tuple[str, ...] = ()

    def restored(self, answer: str) -> str:
        """Each in the place of its words. If the model has dropped those, a trigger leads and all else follows."""
        for phrase in sorted(self.phrases, key=lambda phrase: -len(phrase.words)):  # "cat ears" before "cat"
            is_due = answer.count(phrase.typed) < sum(other.typed == phrase.typed for other in self.phrases)
            if is_due and (place := phrase.place_in(answer)):
                answer = answer[: place.start()] + phrase.typed + answer[place.end() :]
        for phrase in self.phrases:
            if phrase.typed not in answer:
                answer += (" " if answer.endswith((".", "!", "?", ",")) else ", ") * bool(answer) + phrase.typed
        leading = []
        for words in self.keep_words:
            if _uses(words, answer, flags=0):
                continue
            if places := _uses(words, masked(answer)):
                answer = answer[: places[0].start()] + words + answer[places[0].end() :]
            else:
                leading.append(words)
        return ", ".join(filter(None, (*leading, answer)))


def protect(text: str, keep_words: Sequence[str]) -> Protected:
    plain, places, at = "", [], 0
    for start, end in _weighted(text):
        words = re.sub(r"(?<!\\)[()]", "", _WEIGHT.sub("", _FOR_THE_ENCODER.sub("", text[start:end]))).strip(" ,")
        plain, at = plain + text[at:start] + words, end
        places.append((text[start:end], len(plain) - len(words), len(plain)))
    plain += text[at:]
    phrases = [Phrase(typed, plain[start:end], *_words_around(plain, start, end)) for typed, start, end in places]
    phrases += map(Phrase, _FOR_THE_ENCODER.findall(plain))
    if phrases:  # their commas and spaces would be left behind
        plain = re.sub(r"(?: *,){2,}", ",", re.sub("  +", " ", _FOR_THE_ENCODER.sub("", plain))).strip(" ,")
    return Protected(plain, tuple(phrases), tuple(keep_words))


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


def _uses(words: str, text: str, flags: int = re.IGNORECASE) -> list[re.Match[str]]:
    whole_words = rf"(?<!{_SPACED_LETTER}){re.escape(words)}(?!{_SPACED_LETTER})"
    return list(re.finditer(whole_words, text, flags)) if words.strip("_") else []


def _words_around(text: str, start: int, end: int) -> tuple[str, str]:
    before, after = text[:start].rstrip().rpartition(" ")[2], text[end:].lstrip().partition(" ")[0]
    return before.casefold(), after.rstrip(",.").casefold()
