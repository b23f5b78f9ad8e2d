"""Ranks texts against a question, with SQLite's full-text search."""

import re
import sqlite3
import threading
import unicodedata
from collections.abc import Iterable

# Thai, Hangul, kana and Chinese characters, in which spaces do not mark the ends of words.
_UNSPACED = re.compile("[\u0e01-\u0e5b\uac00-\ud7af\u3041-\u30fa\u30fc\u3400-\u9fff]+")
# A word broken at a line's end. Its halves are indexed too, since "well-known" may also break at its hyphen.
_BROKEN_WORD = re.compile(r"\b([^\W\d_]{1,40})(?:[-\u2010\u00ad] ?\r?\n ?|\u00ad)([^\W\d_]+)")
_FIRST_IDEOGRAPH = "\u3400"
_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
_BETWEEN_WORDS = re.compile(r"[\s\x00-/:-@\[-`{-\x7f\u2010-\u2027\u3001-\u3003\ud800-\udfff]+")
# Words that documents seldom have, so that BM25 would take them for important.
_QUESTION_WORD = re.compile(r"(?i)what|which|where|when|who|why|how|do|does|did|i|me|my|please|tell")
_MOST_WORDS_ASKED = 1000
_LEAST_OPEN_ENDED = 6  # the letters that a word needs to match as a prefix


class SearchIndex:
    def __init__(self, texts: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute(f"CREATE VIRTUAL TABLE texts USING fts5(words, content='', tokenize=\"{_TOKENIZER}\")")
        self._database.executemany("INSERT INTO texts(rowid, words) VALUES (?, ?)", enumerate(map(_spaced, texts)))

    def scores(self, question: str) -> dict[int, float]:
        """Returns BM25 scores by each text's index. A text with none of the question's words has no entry."""
        asked = dict.fromkeys(filter(None, _BETWEEN_WORDS.split(_spaced(question))))
        words = [word for word in asked if not _QUESTION_WORD.fullmatch(word)]
        if not words:
            return {}
        any_word = " OR ".join(map(_as_asked, words[-_MOST_WORDS_ASKED:]))
        with self._lock:
            return dict(self._database.execute("SELECT rowid, -bm25(texts) FROM texts(?)", [any_word]))


def _as_asked(word: str) -> str:
    """Quotes a word for the query. A long one matches as a prefix, so Kündigung finds Kündigungsfrist."""
    return f'"{word}"*' if len(word) >= _LEAST_OPEN_ENDED and word.isalpha() else f'"{word}"'


def _spaced(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    joined = [first + second for first, second in _BROKEN_WORD.findall(text)]
    return _UNSPACED.sub(_as_words, " ".join([text, *joined]))


def _as_words(match: re.Match[str]) -> str:
    """Splits unspaced text into pairs of neighbours, and lone Chinese characters, since many words have only one."""
    letters = match[0]
    pairs = [letters[at : at + 2] for at in range(max(len(letters) - 1, 1))]
    ideographs = [letter for letter in letters if _FIRST_IDEOGRAPH <= letter <= "\u9fff"]
    return f" {' '.join(pairs + ideographs)} "
