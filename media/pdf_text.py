"""The text of a PDF page, with raised and lowered letters marked."""

import ctypes
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import pypdfium2
from pypdfium2 import raw

from .reading import SUBSCRIPT, SUPERSCRIPT

# These bounds are shares of the ordinary letters' size. Much smaller letters are the text beside a drop cap.
_SCRIPT_SIZE = (0.48, 0.9)
_RAISED = (0.15, 0.7)
_LOWERED = (-0.5, -0.08)
_NEXT_LETTER = (-1.0, 1.4)
_WORD_STEP = 0.6  # a longer step after a raised or lowered letter holds a space
_NO_MARKS = ("", "")
_UNKNOWN_LETTER = "[\x00-\x08\ufffd\ue000-\uf8ff]"
_HYPHEN_AT_A_LINE_END = "[\x02\ufffe]"


@dataclass(frozen=True)
class _Letter:
    """A letter's size, and the direction in which its line runs."""

    size: float
    cosine: float = 1.0
    sine: float = 0.0

    @classmethod
    def at(cls, letters: pypdfium2.PdfTextPage, index: int) -> "_Letter":
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(letters, index, matrix)
        angle = math.atan2(matrix.b, matrix.a)
        size = abs(raw.FPDFText_GetFontSize(letters, index)) * math.hypot(matrix.c, matrix.d)
        return cls(size or 1.0, math.cos(angle), math.sin(angle))

    def offset(self, start: tuple[float, float], end: tuple[float, float]) -> tuple[float, float]:
        """Measures from `start` to `end` along the line and above it, in units of this letter's size."""
        x = end[0] - start[0]
        y = end[1] - start[1]
        along = x * self.cosine + y * self.sine
        above = y * self.cosine - x * self.sine
        return along / self.size, above / self.size


def page_text(page: pypdfium2.PdfPage) -> str:
    """Returns the page's text, or none if its fonts do not say which letters they draw."""
    text = "".join(_pieces(page.get_textpage()))
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins the halves of an emoji
    text = re.sub(_HYPHEN_AT_A_LINE_END, "-\n", text).replace("\r\n", "\n").strip()
    unknown_letters = len(re.findall(_UNKNOWN_LETTER, text))
    return text if unknown_letters <= len(text) / 4 else ""


def _pieces(letters: pypdfium2.PdfTextPage) -> Iterator[str]:
    x = ctypes.c_double()
    y = ctypes.c_double()
    handle = letters.raw
    ordinary_index = -1
    ordinary_place = (0.0, 0.0)
    last_place = (0.0, 0.0)
    marks = _NO_MARKS
    gap = ""
    for index in range(letters.count_chars()):
        character = chr(min(raw.FPDFText_GetUnicode(handle, index), sys.maxunicode))
        if character.isspace():
            gap += character
            continue
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        place = (x.value, y.value)
        before = marks
        if ordinary_index >= 0 and (any(marks) or place[1] != last_place[1]):
            ordinary = _Letter.at(letters, ordinary_index)
            step, _ = ordinary.offset(last_place, place)
            _, rise = ordinary.offset(ordinary_place, place)
            is_adjacent = _is_within(step, _NEXT_LETTER)
            marks = _NO_MARKS
            if is_adjacent:
                marks = _marks(_Letter.at(letters, index).size / ordinary.size, rise)
            if marks != before and is_adjacent:  # PDFium takes a change of height for a new line
                lacks_space = step > _WORD_STEP and not any(marks) and " " not in gap
                gap = gap.replace("\r\n", " " if lacks_space else "")
        if marks != before:
            gap = before[1] + gap + marks[0]
        yield gap + character
        gap = ""
        last_place = place
        if not any(marks):
            ordinary_index = index
            ordinary_place = place
    yield marks[1]


def _marks(size: float, rise: float) -> tuple[str, str]:
    if not _is_within(size, _SCRIPT_SIZE):
        return _NO_MARKS
    if _is_within(rise, _RAISED):
        return SUPERSCRIPT
    if _is_within(rise, _LOWERED):
        return SUBSCRIPT
    return _NO_MARKS


def _is_within(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value <= bounds[1]
