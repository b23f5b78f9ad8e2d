"""Timed words, as cues that a viewer can read, and those as text, SRT and JSON."""

import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...core.values import Spoken

_LINE_COLUMNS = 42  # two such lines at most, as subtitlers have it
_MOST_SECONDS = 7.0
_LEAST_SECONDS = 1.0  # the shortest time that a cue stays on the screen
_PAUSE_SECONDS = 1.0  # ends a cue even in mid-sentence
_PARAGRAPH_SECONDS = 3.0
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)[.!?…。！？؟।][\"”’»」)\]]*$")
_CLAUSE_END = re.compile(r"[,;:，、；：—–]$")
_COMMA_BONUS = 0.3  # how far from a cue's middle, as a share of its width, a comma is still the better place to break
_PAUSE_BONUS = 0.6  # the same, for each second of a pause


@dataclass(frozen=True)
class Transcript:
    words: Sequence[Spoken] = ()  # each with the space before it, in a language that has spaces
    language: str = ""
    warnings: tuple[str, ...] = ()
    damage: str = ""  # names what could not be read. The words have a mark for each gap

    @property
    def text(self) -> str:
        pieces = [word.text for word in self.words[:1]]
        for earlier, word in itertools.pairwise(self.words):
            is_new_paragraph = word.start - earlier.end > _PARAGRAPH_SECONDS and _ends_a_sentence(earlier)
            pieces.append(f"\n{word.text.lstrip()}" if is_new_paragraph else word.text)
        return "".join(pieces).strip()

    @property
    def cues(self) -> list[Spoken]:
        return [_joined(words) for words in self._words_by_cue()]

    def srt(self) -> str:
        by_cue = self._words_by_cue()
        next_starts = [*(words[0].start for words in by_cue[1:]), math.inf]
        entries = []
        for number, (words, next_start) in enumerate(zip(by_cue, next_starts, strict=False), 1):
            start = words[0].start
            end = min(max(words[-1].end, start + _LEAST_SECONDS), next_start)
            lines = "\n".join(_joined(line).text for line in _lines(words))
            entries.append(f"{number}\n{_srt_time(start)} --> {_srt_time(end)}\n{lines}\n")
        return "\n".join(entries)

    def segments_json(self) -> str:
        return json.dumps([vars(cue) for cue in self.cues], ensure_ascii=False)

    def _words_by_cue(self) -> list[Sequence[Spoken]]:
        return [cue for sentence in _sentences(self.words) for cue in _readable(sentence)]


def _ends_a_sentence(word: Spoken) -> bool:
    return bool(_SENTENCE_END.search(word.text))


def _sentences(words: Sequence[Spoken]) -> Iterator[Sequence[Spoken]]:
    start = 0
    for at, (word, following) in enumerate(itertools.pairwise(words), 1):
        if _ends_a_sentence(word) or following.text.startswith(" [") or following.start - word.end > _PAUSE_SECONDS:
            yield words[start:at]
            start = at
    if words:
        yield words[start:]


def _readable(words: Sequence[Spoken]) -> list[Sequence[Spoken]]:
    fits = _columns(words) <= 2 * _LINE_COLUMNS and all(_columns(line) <= _LINE_COLUMNS for line in _lines(words))
    if len(words) == 1 or (fits and words[-1].end - words[0].start <= _MOST_SECONDS):
        return [words]
    at = _best_break(words, range(1, len(words)))
    return [*_readable(words[:at]), *_readable(words[at:])]


def _lines(words: Sequence[Spoken]) -> list[Sequence[Spoken]]:
    if len(words) == 1 or _columns(words) <= _LINE_COLUMNS:
        return [words]
    places = range(1, len(words))
    fitting = [at for at in places if max(_columns(words[:at]), _columns(words[at:])) <= _LINE_COLUMNS]
    at = _best_break(words, fitting or places)
    return [words[:at], words[at:]]


def _best_break(words: Sequence[Spoken], places: Sequence[int]) -> int:
    """Picks a break near the middle, and rather at a comma or a pause."""
    widths = list(itertools.accumulate(len(word.text) for word in words))

    def merit(at: int) -> float:
        off_the_middle = abs(widths[at - 1] / widths[-1] - 0.5)
        comma = _COMMA_BONUS if _CLAUSE_END.search(words[at - 1].text) else 0
        return comma + _PAUSE_BONUS * min(words[at].start - words[at - 1].end, 0.5) - off_the_middle

    return max(places, key=merit)


def _columns(words: Sequence[Spoken]) -> int:
    """Measures the words' width, in which a Chinese or Japanese character takes two columns."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in _joined(words).text)


def _joined(words: Sequence[Spoken]) -> Spoken:
    text = "".join(word.text for word in words).strip()
    return Spoken(start=round(words[0].start, 3), end=round(words[-1].end, 3), text=text)


def _srt_time(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02},{milliseconds:03}"
