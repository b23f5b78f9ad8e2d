"""What a model must not be trusted to copy: a prompt's syntax, and trigger words. Code carries them past it."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..core import limits
from ..core.errors import InputError
from .encoder_syntax import syntax_pieces, with_brackets_escaped
from .prompt_syntax import Span, enclosed, masked, spliced
from .words import ARTICLES, UNSPACED, WordIndex, keys_in, words_in

_SPACED_LETTER = rf"[^\W_{UNSPACED}]"
_CLOSING_BRACKET = re.compile(r"\\?\)")
_MOST_USES_COMPARED = 8
Keys = tuple[str, ...]


@dataclass(frozen=True)
class Phrase:
    typed: str
    words: str = ""  # the bare words of `typed`
    before: str = ""  # the words on either side, which tell one use of `words` from another
    after: str = ""


@dataclass(frozen=True)
class Protected:
    plain: str  # what the model gets
    phrases: tuple[Phrase, ...] = ()
    keep_words: tuple[str, ...] = ()

    def restored(self, answer: str) -> str:
        """Puts each piece in the place of its words. Where those are gone, a trigger leads and all else follows."""
        if self.phrases:
            answer, lost = self.placed_in(answer)
            answer = _followed_by(answer, lost)
        return self._with_keep_words(answer)

    def restored_in_tags(self, tags: str) -> str:
        return self.restored(with_brackets_escaped(tags, typed={phrase.typed for phrase in self.phrases}))

    def placed_in(self, answer: str) -> tuple[str, list[str]]:
        """Gives the answer with the pieces whose words it has, and the other pieces."""
        places = _Places(answer)
        waiting = [phrase for phrase in self.phrases if not places.has_as_typed(phrase)]
        longest_first = sorted(enumerate(waiting), key=lambda entry: -len(entry[1].words))  # "cat ears" before "cat"
        lost = sorted(at for at, phrase in longest_first if not places.put(phrase))
        return spliced(answer, places.changes), [waiting[at].typed for at in lost]

    def _with_keep_words(self, answer: str) -> str:
        leading = []
        for words in self.keep_words:
            use = rf"(?<!{_SPACED_LETTER}){re.escape(words)}(?!{_SPACED_LETTER})"
            if re.search(use, answer):
                continue
            if words.strip("_") and (place := re.search(use, masked(answer), re.IGNORECASE)):
                answer = spliced(answer, {place.span(): words})
            else:
                leading.append(words)
        return ", ".join(filter(None, (*leading, answer)))


class _Places:
    """Where pieces can go in an answer: never inside quoted lettering, or inside another piece."""

    def __init__(self, answer: str) -> None:
        self.changes: dict[Span, str] = {}
        self._answer = answer
        self._words = words_in(answer)
        self._index = WordIndex([word.key for word in self._words])
        self._uses: dict[Keys, tuple[list[int], Iterator[int]]] = {}
        self._is_taken = bytearray(len(answer))
        self._copied = Counter[str]()
        self._marked: defaultdict[Keys, list[Span]] = defaultdict(list)  # the model's own brackets and quotes
        quotes = [(start, end, answer[start:end]) for start, end in enclosed(answer) if answer[start] in '"“「']
        for start, end, words in (*syntax_pieces(answer, with_emphasis=True), *quotes):
            self._copied[answer[start:end]] += 1
            if "\\(" not in answer[start:end]:  # an escaped name may have taken in the words before it
                self._marked[self._kind_and_keys(words)].append((start, end))
        self._is_marked = bytearray(len(answer))
        for start, end in itertools.chain(*self._marked.values()):
            self._is_marked[start:end] = b"\1" * (end - start)

    @staticmethod
    def _kind_and_keys(words: str) -> Keys:
        return ('"',) * words.startswith(tuple('"“「')) + keys_in(words)

    def has_as_typed(self, phrase: Phrase) -> bool:
        if not self._copied[phrase.typed]:
            return False
        self._copied[phrase.typed] -= 1
        spans = self._marked[self._kind_and_keys(phrase.words)]
        copy = next((span for span in spans if self._answer[slice(*span)] == phrase.typed), None)
        if copy:
            spans.remove(copy)
        else:
            self.put(phrase)
        return True

    def put(self, phrase: Phrase) -> bool:
        keys = keys_in(phrase.words)
        if not keys or ARTICLES.issuperset(keys):  # any answer has an article
            return False
        if marked := self._marked[self._kind_and_keys(phrase.words)]:
            span: Span | None = marked.pop(0)
        else:
            name = keys_in(phrase.words.partition("(")[0])
            span = self._bare_use(keys, phrase) or (self._bare_use(name, phrase) if name else None)
        if span:
            self.changes[span] = phrase.typed
            self._is_taken[slice(*span)] = b"\1" * (span[1] - span[0])
        return bool(span)

    def _bare_use(self, keys: Keys, phrase: Phrase) -> Span | None:
        """Picks the free use of these words whose neighbours are most like those in the idea."""
        seen, unseen = self._uses.setdefault(keys, ([], self._index.starts_of(keys)))
        seen[:] = [start for start in seen if self._free_span(start, len(keys))]
        free = (start for start in unseen if self._free_span(start, len(keys)))
        seen += itertools.islice(free, _MOST_USES_COMPARED - len(seen))

        def neighbours(start: int) -> int:
            before = [word.key for word in self._words[max(start - 1, 0) : start]]
            after = [word.key for word in self._words[start + len(keys) : start + len(keys) + 1]]
            return [before == [phrase.before], after == [phrase.after]].count(True)

        return self._free_span(max(seen, key=neighbours), len(keys)) if seen else None

    def _free_span(self, first: int, count: int) -> Span | None:
        start = self._words[first].start
        end = self._words[first + count - 1].end
        inside = self._answer[start:end]
        if inside.count("(") > inside.count(")") and (closing := _CLOSING_BRACKET.match(self._answer, end)):
            end = closing.end()
        cuts_a_piece = self._is_marked[start] or self._is_marked[end - 1 : end + 1] == b"\1\1"
        return None if cuts_a_piece or any(self._is_taken[start:end]) else (start, end)


def protect(text: str, keep_words: Sequence[str] = (), *, with_emphasis: bool = False) -> Protected:
    require_idea_size(text)
    pieces = syntax_pieces(text, with_emphasis=with_emphasis)
    if not pieces:
        return Protected(text, (), tuple(keep_words))
    edges = [0, *(edge for start, end, _ in pieces for edge in (start, end)), len(text)]
    between = [keys_in(text[start:end]) or ("",) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    phrases = [
        Phrase(text[start:end], words, before=between[at][-1], after=between[at + 1][0])
        for at, (start, end, words) in enumerate(pieces)
    ]
    plain = spliced(text, {(start, end): words for start, end, words in pieces})
    return Protected(without_gaps(plain), tuple(phrases), tuple(keep_words))


def require_idea_size(text: str) -> None:
    if len(text) > limits.IDEA_CHARACTERS:
        raise InputError(f"The text has {len(text):,} characters, over the limit of {limits.IDEA_CHARACTERS:,}.")


def without_gaps(text: str) -> str:
    """Removes the commas and spaces that pieces have left behind. Those in quotes are the user's own."""
    gaps = re.finditer(r"(?: *,){2,}|  +", masked(text))
    return spliced(text, {gap.span(): "," if "," in gap[0] else " " for gap in gaps}).strip(" ,")


def _followed_by(text: str, pieces: Sequence[str]) -> str:
    if not text or not pieces:
        return text or ", ".join(pieces)
    return text + (" " if text.endswith((".", "!", "?", ",")) else ", ") + ", ".join(pieces)
