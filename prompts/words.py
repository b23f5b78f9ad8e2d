"""A text as its words, so that two texts can be compared whatever their case, accents and punctuation."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese set no spaces
_EMOJI = r"\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = re.compile(rf"[{UNSPACED}{_EMOJI}]|(?:[^\W_{UNSPACED}]|[\u0300-\u036f])+")
_LENGTHS_WITH_SLIPS = range(5, 30)
ARTICLES = frozenset({"a", "an", "the"})
# English grammar's joining words. They are skipped where a text is searched or counted, and decide nothing.
SMALL_WORDS = ARTICLES | frozenset(
    [
        "about",
        "above",
        "across",
        "against",
        "along",
        "among",
        "and",
        "are",
        "around",
        "as",
        "at",
        "be",
        "behind",
        "below",
        "beneath",
        "beside",
        "between",
        "but",
        "by",
        "for",
        "from",
        "has",
        "have",
        "he",
        "her",
        "here",
        "him",
        "his",
        "in",
        "inside",
        "into",
        "is",
        "it",
        "its",
        "near",
        "next",
        "of",
        "off",
        "on",
        "onto",
        "or",
        "out",
        "over",
        "s",
        "she",
        "some",
        "that",
        "their",
        "them",
        "there",
        "these",
        "they",
        "this",
        "those",
        "through",
        "to",
        "toward",
        "towards",
        "under",
        "up",
        "was",
        "were",
        "which",
        "while",
        "who",
        "with",
    ]
)


class Word(NamedTuple):
    key: str
    start: int
    end: int


def words_in(text: str) -> list[Word]:
    return [Word(_key(found[0]), *found.span()) for found in _WORD.finditer(text)]


def keys_in(text: str) -> tuple[str, ...]:
    return tuple(word.key for word in words_in(text))


def stems_in(text: str) -> list[str]:
    """Lists the words that carry a text's content, each without its ending."""
    return [stem(key) for key in keys_in(text) if key not in SMALL_WORDS]


@functools.lru_cache(2**14)
def stem(key: str) -> str:
    import snowballstemmer  # late, so that the nodes appear without it

    return str(snowballstemmer.stemmer("english").stemWord(key))  # a stemmer is not safe to share between threads


def _key(word: str) -> str:
    if word.isascii():
        return word.lower()
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))


def _slips_of(key: str) -> list[str]:
    """Lists a word, and what it is without each of its letters. Two words that differ by a slip share one of those."""
    is_long = len(key) in _LENGTHS_WITH_SLIPS and key.isalpha()
    return [key, *(key[:at] + key[at + 1 :] for at in range(len(key)) if is_long)]


class WordIndex:
    """Finds a run of words without reading the whole text for each."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = tuple(keys)
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, key in enumerate(keys):
            self._places[key].append(place)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def has_nearly(self, key: str) -> bool:
        """Tells whether the text has the word, or one that it could be a slip of the keyboard for."""
        return key in self or not self._with_slips.isdisjoint(_slips_of(key))

    @functools.cached_property
    def _with_slips(self) -> set[str]:
        return {slip for key in self._places for slip in _slips_of(key)}

    def starts_of(self, run: Sequence[str], slack: int = 0) -> Iterator[int]:
        """Yields each place where the run stands in its order, with at most `slack` other words inside it."""
        rarest = min(range(len(run)), key=lambda at: len(self._places.get(run[at], ())))
        for place in self._places.get(run[rarest], ()):
            for start in range(max(place - rarest - slack, 0), place - rarest + 1):
                following = iter(self._keys[start : start + len(run) + slack])
                if self._keys[start] == run[0] and all(key in following for key in run):
                    yield start
