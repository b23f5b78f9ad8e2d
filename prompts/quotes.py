"""Speech and lettering. A model shows where each quote goes, and code puts the user's own characters there."""

import difflib
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from .prompt_syntax import spliced

_QUOTED = re.compile(
    r'(?<![A-Za-z0-9"])"([^"]+)"|“([^“”]+)”|„([^„“”"]+)[“”"]|«([^«»]+)»|»([^«»]+)«|「([^「」]+)」|『([^『』]+)』|'
    r"(?<![^\s(:,])['‘]((?=\w)(?:[^'‘’\n]|(?<=\w)['’](?=\w)){2,})(?<!\s)['’](?!\w)"
)
_LEAST_LIKENESS = 0.55
_COMPARED_LETTERS = 1000


class Quote(NamedTuple):
    words: str
    start: int  # with its quotation marks
    end: int


def quotes_in(text: str) -> list[Quote]:
    return [Quote(_words_of(found), *found.span()) for found in _QUOTED.finditer(text)]


def quoted_in(*texts: str) -> list[str]:
    return [quote.words for text in texts for quote in quotes_in(text)]


def _words_of(found: re.Match[str]) -> str:
    words = found[found.lastindex or 0]
    return words.strip() if found[0].startswith("«") else words  # French sets spaces inside the marks


def without_quotes(text: str) -> str:
    """Returns a text of the same length, with spaces in place of its quotes."""
    return _QUOTED.sub(lambda found: " " * len(found[0]), text)


def requoted(text: str, mark: str) -> str:
    return _QUOTED.sub(lambda found: f"{mark}{_words_of(found)}{mark}", text)


def likeness(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, _letters(first), _letters(second)).ratio()


def with_exact_quotes(texts: Sequence[str], wanted: Sequence[str], *, may_be_translated: bool = False) -> list[str]:
    """Puts each wanted quote in place of the model's own version, be that reworded or without its marks."""
    written = [(at, quote) for at, text in enumerate(texts) for quote in quotes_in(text)]
    exact = _paired([quote.words for _, quote in written], wanted, may_be_translated=may_be_translated)
    mended = list(texts)
    for place in sorted(exact, reverse=True):
        at, quote = written[place]
        mended[at] = _replaced(mended[at], quote, exact[place])
    for words in wanted:
        if words not in exact.values():
            mended = _with_marks_around(words, mended)
    return mended


def _paired(written: Sequence[str], wanted: Sequence[str], *, may_be_translated: bool) -> dict[int, str]:
    """Maps the place of a written quote to the wanted one that it stands for."""
    paired = {}
    for place, words in enumerate(written):
        nearest = words if words in wanted else max(wanted, key=functools.partial(likeness, words), default="")
        if nearest and likeness(words, nearest) >= _LEAST_LIKENESS:
            paired[place] = nearest
    unpaired = [place for place in range(len(written)) if place not in paired]
    missing = [words for words in wanted if words not in paired.values()]
    # If the counts differ, there is no telling which translation stands for which quote.
    if may_be_translated and len(unpaired) == len(missing):
        paired |= dict(zip(unpaired, missing, strict=True))
    return paired


def _replaced(text: str, quote: Quote, words: str) -> str:
    """Replaces a quote's words, and moves a full stop that the model put inside the marks behind them."""
    is_last = quote.words.endswith(".") and not re.search(r"[.!?…。！？]$", words)
    stop = "." if is_last and not text[quote.end :].startswith(".") else ""
    return spliced(text, {(quote.start, quote.end): f'"{words}"{stop}'})


def _with_marks_around(words: str, texts: list[str]) -> list[str]:
    """Marks a copy that has the user's own capitals. Words in lower case may be the model's prose."""
    if words == words.lower() and words.isascii():
        return texts
    use = re.compile(rf"(?<=[\w,:] )['‘]?{re.escape(words)}['’]?(?!\w)")
    for at, text in enumerate(texts):
        if found := use.search(without_quotes(text)):
            return [*texts[:at], spliced(text, {found.span(): f'"{words}"'}), *texts[at + 1 :]]
    return texts


def _letters(text: str) -> str:
    return ("".join(filter(str.isalnum, text.casefold())) or text)[:_COMPARED_LETTERS]
