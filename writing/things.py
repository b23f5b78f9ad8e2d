"""The subjects, counts and colours of an English idea, and whether a prompt still has them."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import snowballstemmer

from . import lexicon
from .quotes import without_quotes

_WORD_OR_MARK = re.compile(r"__\S+__|o'clock|[^\W\d_]+(?:-[^\W\d_]+)*|\d+(?:[.:]\d+)?|'s\b|[^\w\s]")
_LONGEST_PHRASE = 5
_SHORTEST_COMPOUND_PART = 4


@dataclass(frozen=True)
class Thing:
    wording: str  # as the idea has it, such as "two red foxes"
    names: tuple[str, ...]  # one of these is what it is, where grammar alone cannot tell which
    qualities: tuple[str, ...]  # its count and its colours
    is_unwanted: bool  # as in "without a hat"

    def is_in(self, sentences: Sequence[str]) -> bool:
        """Each of its qualities has to share a sentence with it."""
        about_it = [sentence for sentence in sentences if any(has_word(sentence, name) for name in self.names)]
        has_qualities = all(any(has_word(one, quality) for one in about_it) for quality in self.qualities)
        return bool(about_it) and has_qualities


@functools.lru_cache(4096)
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))  # a stemmer is not safe to share between threads


def _words_in(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", without_quotes(text).casefold())


def has_word(text: str, word: str) -> bool:
    """In any of its forms, under another name for the same thing, or as the end of a compound such as sailboat."""
    stem = _stem(word.replace("-", ""))
    groups = [group for group in lexicon.SAME_THINGS if stem in map(_stem, group)]
    wanted = {stem, *(_stem(other) for group in groups for other in group)}
    words = _words_in(text)
    stems = {_stem(one) for one in (*words, *map("".join, itertools.pairwise(words)))}
    is_in_a_compound = len(stem) >= _SHORTEST_COMPOUND_PART and any(
        _stem(one).endswith(stem) or one.startswith(word) for one in words
    )
    return bool(wanted & stems) or is_in_a_compound


def things_in(idea: str, leave_out: Collection[str] = ()) -> list[Thing]:
    """The phrases that begin the idea, or follow an article or a number. `leave_out` are words that mean nothing."""
    ignored = {word for phrase in leave_out for word in _words_in(phrase)}
    words = [word for word in _WORD_OR_MARK.findall(without_quotes(idea).casefold()) if word not in ignored]
    things = []
    is_unwanted = False
    for at, word in enumerate(words):
        if word in lexicon.NEGATIONS:
            is_unwanted = word not in ("turn", "drop", "change", "lose") or at == 0 or words[at - 1] in ("and", ",")
        elif _begins_a_phrase(words, at):
            things += _thing(words, at, is_unwanted=is_unwanted)
            is_unwanted = is_unwanted and "or" in words[at : at + _LONGEST_PHRASE]
        elif not word[0].isalnum() or word in ("to", "into", "with"):
            is_unwanted = False
    return list(dict.fromkeys(things))


def colours_in(idea: str, things: Sequence[Thing]) -> list[str]:
    """Those that belong to none of the things, as in "make it blue"."""
    words = _words_in(idea)
    settled = {word for thing in things for word in _words_in(thing.wording)}
    return [
        word
        for before, word in itertools.pairwise(["", *words])
        if word in lexicon.COLOURS - settled and before not in lexicon.NEGATIONS | {"from"}
    ]


def has_people(text: str) -> bool:
    return bool(_of_kind(text, lexicon.PEOPLE))


def newcomers(text: str, known: str, *, with_props: bool) -> list[str]:
    """The people, and perhaps props, that a text has and `known` lacks."""
    people = _of_kind(text, lexicon.PEOPLE - {"he", "she", "him", "his", "her", "human"})
    if has_people(known):  # who may then be called a man or a woman, but not be joined by another
        joining = [word for word in people if re.search(rf"\b(another|other|second) {word}", text, re.IGNORECASE)]
        people = [*joining, *_of_kind(text, lexicon.BYSTANDERS)]
    props = _of_kind(text, lexicon.PROPS) if with_props else []
    return [word for word in dict.fromkeys([*people, *props]) if not has_word(known, word)]


def _of_kind(text: str, kind: Collection[str]) -> list[str]:
    return [word for word in _words_in(text) if word in kind or (word.endswith("s") and word[:-1] in kind)]


def _count(word: str) -> str:
    """As a word. Blank unless it is two to twelve."""
    if word.isdecimal():
        return lexicon.NUMBERS.get(int(word[:3]), "")
    return word if word in lexicon.NUMBERS.values() else ""


def _is_opener(word: str) -> bool:
    return word in lexicon.DETERMINERS or bool(_count(word))


def _begins_a_phrase(words: Sequence[str], at: int) -> bool:
    if _count(words[at]):
        numbers_something = at > 0 and words[at - 1] in lexicon.NOT_THINGS
        return not numbers_something and not lexicon.UNITS.intersection(words[at + 1 : at + 2])
    is_first = at == 0 or words[at - 1] in ("no", "without")
    return _is_opener(words[at]) or (is_first and words[at] not in lexicon.SMALL_WORDS)


def _is_a_noun(word: str) -> bool:
    """As far as its looks tell."""
    is_inflected = word.endswith(("ing", "ed", "ly")) and word not in lexicon.NOUNS_THAT_LOOK_OTHERWISE
    return word not in lexicon.MODIFIERS and not is_inflected


def _is_plural(word: str) -> bool:
    return word in ("men", "women", "children", "people") or (word.endswith("s") and not word.endswith(("ss", "us")))


def _phrase(words: Sequence[str], *, is_one: bool) -> list[str]:
    """Up to its last noun."""
    phrase: list[str] = []
    for word in words[:_LONGEST_PHRASE]:
        has_a_noun = any(map(_is_a_noun, phrase))
        is_the_verb = has_a_noun and (_is_plural(phrase[-1]) or (is_one and _is_plural(word)))
        is_over = word in lexicon.SMALL_WORDS or _is_opener(word) or not word[0].isalpha()
        if is_over or is_the_verb or (has_a_noun and not _is_a_noun(word) and word not in lexicon.COLOURS):
            break
        phrase.append(word)
    while phrase and not _is_a_noun(phrase[-1]):
        phrase.pop()
    return phrase


def _thing(words: Sequence[str], at: int, *, is_unwanted: bool) -> Iterator[Thing]:
    opener = [words[at]] if _is_opener(words[at]) else []
    phrase = _phrase(words[at + len(opener) :], is_one=words[at] in lexicon.ONE)
    if not phrase:
        return
    nouns = list(filter(_is_a_noun, phrase))
    count = _count(words[at])
    # In "the man walks" and "the oak trees", either may be the thing.
    names = nouns[-2:] if _is_plural(nouns[-1]) and not count else nouns[-1:]
    if not any(name.removesuffix("s") in lexicon.NOT_THINGS for name in names):
        qualities = [*filter(None, [count]), *(word for word in phrase if word in lexicon.COLOURS)]
        yield Thing(" ".join([*opener, *phrase]), tuple(names), tuple(qualities), is_unwanted)
