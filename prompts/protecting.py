"""What a model must not be trusted to copy: a prompt's syntax, and trigger words. Code carries them past it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .encoder_syntax import WILDCARD, Span, syntax_spans, words_of
from .prompt_syntax import enclosed, masked

_SPACED_LETTER = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"  # Thai, Lao, Japanese and Chinese set no spaces
_ANY_SPELLING = {" ": "[ _]", "_": "[ _]", "(": r"\\?\(", ")": r"\\?\)"}


@dataclass(frozen=True)
class Phrase:
    typed: str
    words: str = ""  # the same, bare
    before: str = ""  # the words on either side, which tell one use of them from another
    after: str = ""

    def place_in(self, answer: str, taken: Sequence[Span]) -> re.Match[str] | None:
        """Never inside quoted lettering, or a piece that has its place."""
        closed = [span for span in enclosed(answer) if answer[span[0]] not in "(\\"]

        def is_free(place: re.Match[str]) -> bool:
            overlaps = any(start < place.end() and place.start() < end for start, end in taken)
            return not overlaps and not any(start < edge < end for start, end in closed for edge in place.span())

        def neighbours(place: re.Match[str]) -> int:
            before, after = _words_around(answer, *place.span())
            return (before == self.before != "") + (after == self.after != "")

        for words in self._wordings():
            pattern = "".join(_ANY_SPELLING.get(character, re.escape(character)) for character in words)
            if places := [place for place in _uses(pattern, answer, re.IGNORECASE) if is_free(place)]:
                return max(places, key=neighbours)
        return None

    def _wordings(self) -> Iterator[str]:
        """What a model may have made of it, the nearest first."""
        if self.words.casefold() in ("", "a", "an", "the"):  # any answer has those
            return
        yield self.words
        if WILDCARD.fullmatch(self.words):
            yield self.words.strip("_")
        elif name := self.words.partition("(")[0].strip(" _"):
            yield name


@dataclass(frozen=True)
class Protected:
    plain: str  # what the model gets
    phrases: tuple[Phrase, ...] = ()
    keep_words: tuple[str, ...] = ()

    def restored(self, answer: str) -> str:
        """Each in the place of its words. If the model has dropped those, a trigger leads and all else follows."""
        for phrase in sorted(self.phrases, key=lambda phrase: -len(phrase.words)):  # "cat ears" before "cat"
            answer = self._placed(phrase, answer)
        for phrase in self.phrases:
            if not _places_of(phrase.typed, answer):
                answer = _followed_by(answer, phrase.typed)
        return self._with_keep_words(answer)

    def _placed(self, phrase: Phrase, answer: str) -> str:
        typed = [other.typed for other in self.phrases]
        if len(_places_of(phrase.typed, answer)) >= typed.count(phrase.typed):
            return answer
        taken = [span for piece in typed for span in _places_of(piece, answer)]
        taken += [span for span in syntax_spans(answer) if answer[span[0]] in "([{（"]
        place = phrase.place_in(answer, taken)
        return answer[: place.start()] + phrase.typed + answer[place.end() :] if place else answer

    def _with_keep_words(self, answer: str) -> str:
        leading = []
        for words in self.keep_words:
            if _uses(re.escape(words), answer):
                continue
            places = _uses(re.escape(words), masked(answer), re.IGNORECASE) if words.strip("_") else []
            if places:
                answer = answer[: places[0].start()] + words + answer[places[0].end() :]
            else:
                leading.append(words)
        return ", ".join(filter(None, (*leading, answer)))


def protect(text: str, keep_words: Sequence[str]) -> Protected:
    plain = ""
    places: list[tuple[str, Span]] = []
    read_to = 0
    for start, end in syntax_spans(text):
        words = words_of(text[start:end])
        plain += text[read_to:start] + words
        places.append((text[start:end], (len(plain) - len(words), len(plain))))
        read_to = end
    plain += text[read_to:]
    phrases = [Phrase(typed, plain[start:end], *_words_around(plain, start, end)) for typed, (start, end) in places]
    return Protected(_without_gaps(plain) if phrases else plain, tuple(phrases), tuple(keep_words))


def _without_gaps(text: str) -> str:
    """The commas and spaces that pieces have left behind. Those in quotes are the user's own."""
    for gap in reversed(list(re.finditer(r"(?: *,){2,}|  +", masked(text)))):
        text = text[: gap.start()] + ("," if "," in gap[0] else " ") + text[gap.end() :]
    return text.strip(" ,")


def _places_of(piece: str, text: str) -> list[Span]:
    """Where it stands by itself. Inside a choice or a schedule, it would apply only at times."""
    brackets = [span for span in syntax_spans(text) if text[span[0]] in "([{（"]
    spans = (found.span() for found in re.finditer(re.escape(piece), text))
    return [span for span in spans if not any(start < span[0] and span[1] < end for start, end in brackets)]


def _followed_by(text: str, piece: str) -> str:
    if not text:
        return piece
    return f"{text} {piece}" if text.endswith((".", "!", "?", ",")) else f"{text}, {piece}"


def _uses(pattern: str, text: str, flags: int = 0) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?<!{_SPACED_LETTER}){pattern}(?!{_SPACED_LETTER})", text, flags))


def _words_around(text: str, start: int, end: int) -> tuple[str, str]:
    before = text[:start].rstrip().rpartition(" ")[2]
    after = text[end:].lstrip().partition(" ")[0]
    return before.casefold(), after.rstrip(",.").casefold()
