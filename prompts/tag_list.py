"""A vocabulary of booru tags: a tagger's own list, or one in the form that tag completers use."""

import bisect
import csv
import functools
import heapq
import io
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core import limits
from ..core.errors import InputError
from .prompt_syntax import tag_key
from .words import SMALL_WORDS

GENERAL = 0  # Danbooru's categories
SERIES = 3
CHARACTER = 4
META = 5
RATING = 9
_COLUMNS = ("name", "category", "count", "aliases")
_OTHER_HEADINGS = {"tag": "name", "type": "category", "post_count": "count", "postcount": "count", "alias": "aliases"}
_LAST_CATEGORY = 20
_GROUPED = re.compile(r"\d{1,3}(?:[.,\s]\d{3})+")
_MOST_FOR_A_WORD = 300  # how many of the commonest tags with a word are compared
_WORD = re.compile(r"[^\W_]+")
_HAS_A_WORD = re.compile(r"[^\W\d_]{2}")
_QUALIFIER = re.compile(r"\(([^()]+)\)$")


class Tag(NamedTuple):
    name: str  # the tag as its list spells it
    category: int
    posts: int
    aliases: str = ""  # other names, between commas


def spelt(name: str) -> str:
    """Gives a tag with spaces, as trainers and encoders read it. A face such as ^_^ keeps its underscore."""
    return name.replace("_", " ") if _HAS_A_WORD.search(name) else name


def unqualified(name: str) -> str:
    """Drops a tag's qualifier, so that earth_(planet) gives earth_."""
    return _QUALIFIER.sub("", name)


def tags_in(text: str, origin: str) -> list[Tag]:
    """Reads a CSV, with or without a header. `origin` names it in an error."""
    first_line = text.lstrip()[:500].partition("\n")[0]
    rows = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=first_line.partition('"')[0].count))
    try:
        tags = list(_tags_of(rows, origin))
    except csv.Error as error:
        raise InputError(f"Line {rows.line_num} of {origin} cannot be read as CSV ({error}).") from None
    if not tags:
        raise InputError(f"There is no tag in {origin}.")
    *others, last = tags
    is_a_total = len(others) > 2 and last.posts == sum(tag.posts for tag in others) > 0
    return others if is_a_total else tags


def _tags_of(rows: Iterator[list[str]], origin: str) -> Iterator[Tag]:
    places: Sequence[int] = ()
    for number, cells in enumerate(rows, 1):
        if not "".join(cells).strip() or cells[0].startswith("sep="):
            continue
        if number > limits.TAGS:
            raise InputError(f"There are more than {limits.TAGS:,} tags in {origin}, which is the limit.")
        if not places:
            words = (cell.strip().lower() for cell in cells)
            headings = [_OTHER_HEADINGS.get(word, word) for word in words]
            has_a_header = "category" in headings
            places = _places_in(headings) if has_a_header else range(len(_COLUMNS))
            if has_a_header:
                continue
        try:
            yield _tag_of(*[cells[at].strip() if at < len(cells) else "" for at in places])
        except ValueError as error:
            raise InputError(f"Row {number} of {origin} {error}. A row has: {', '.join(_COLUMNS)}.") from None


def _tag_of(name: str, category: str, posts: str, aliases: str) -> Tag:
    if "\n" in name or "\n" in aliases:
        raise ValueError("has a quotation mark that is not closed")
    tag = Tag(name, _number(category, "category"), _number(posts or "0", "count"), aliases)
    if not name or tag.category > _LAST_CATEGORY:
        raise ValueError("is no tag")
    return tag


def _number(text: str, column: str) -> int:
    """Parses a whole number, also as a spreadsheet writes it."""
    if text.isdecimal():
        return int(text)
    try:
        return int(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else float(text))
    except (ValueError, OverflowError):
        raise ValueError(f"has {text[:20]!r} for its {column}, which is no number") from None


def _places_in(headings: list[str]) -> list[int]:
    """Finds each column's index. A column that the header lacks gets one beyond any row's end."""
    return [headings.index(column) if column in headings else sys.maxsize for column in _COLUMNS]


@dataclass(frozen=True, eq=False, repr=False)
class TagList:
    by_key: dict[str, Tag]  # the commonest first
    aliases: dict[str, Tag]
    with_the_word: dict[str, list[str]]

    @classmethod
    def of(cls, tags: Sequence[Tag]) -> "TagList":
        by_key = {}
        aliases: dict[str, Tag] = {}
        with_the_word = defaultdict(list)
        for tag in sorted(tags, key=lambda tag: -tag.posts):
            key = tag.name.replace("_", " ").lower()
            by_key[key] = tag
            for word in _WORD.findall(key):
                with_the_word[word].append(key)
            for alias in tag.aliases.replace("_", " ").split(",") if tag.aliases else ():
                aliases.setdefault(alias.strip(), tag)
        return cls(by_key, aliases, dict(with_the_word))

    def real(self, typed: str) -> Tag | None:
        return self.by_key.get(tag_key(typed)) or self.by_key.get(typed.strip().replace("_", " "))

    def meant_by(self, typed: str) -> Tag | None:
        """Finds a tag also by an alias, or by its plural. The reverse is a guess: "short" is not "shorts"."""
        key = tag_key(typed)
        forms = (key, key.removesuffix("s"), key.replace("-", " "), key.replace(" ", ""))
        found = (table.get(form) for form in forms for table in (self.by_key, self.aliases))
        return self.real(typed) or next(filter(None, found), None)

    def near(self, typed: str, categories: Sequence[int], count: int) -> list[Tag]:
        """Lists tags that share words with a phrase: first those with no others, and then the commonest."""
        words = forms_of(typed) - SMALL_WORDS
        keys = {key for word in words for key in self.with_the_word.get(word, ())[:_MOST_FOR_A_WORD]}

        def distance(key: str) -> tuple[int, int, int]:
            own = _words_of(unqualified(key))
            return len(own - words), -len(own & words), -self.by_key[key].posts

        fitting = (key for key in keys if self.by_key[key].category in categories)
        return [self.by_key[key] for key in heapq.nsmallest(count, fitting, key=distance)]

    def series_of(self, tag: Tag) -> Tag | None:
        """Finds a character's series, which a list tells only at the end of the tag, as in ganyu_(genshin_impact)."""
        qualifier = _QUALIFIER.search(tag.name) if tag.category == CHARACTER else None
        series = qualifier and self.meant_by(qualifier[1])
        return series if series and series.category == SERIES else None

    def starting_with(self, typed: str, count: int) -> list[Tag]:
        key = tag_key(typed)
        keys = self._sorted_keys
        found = (self.by_key[one] for one in keys[bisect.bisect_left(keys, key) : bisect.bisect(keys, f"{key}\uffff")])
        return heapq.nlargest(count, found, key=lambda tag: tag.posts)

    @functools.cached_property
    def _sorted_keys(self) -> list[str]:
        return sorted(self.by_key)


def forms_of(phrase: str) -> set[str]:
    """Guesses other forms of a phrase's words, such as "smile" for "smiling", among much that is no word.

    A bare stem would give "train" for "training".
    """
    words = _WORD.findall(tag_key(phrase))
    return {form for word in words for form in (word, word.removesuffix("s"), f"{word}s", re.sub("ing$", "e", word))}


def _words_of(key: str) -> set[str]:
    return set(_WORD.findall(key)) - SMALL_WORDS
