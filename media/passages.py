"""Cuts documents into passages, each with its place, and finds those that bear most on a question."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..core.values import Image, Passage, Text
from .documents import Document
from .search import SearchIndex

_PASSAGE_BYTES = 1200
_MOST_HEADING_CHARACTERS = 600
_MOST_HEADING_ROWS = 5
_CELL_MARK = " | "
_QUOTED = re.compile(r'"[^"]*"')
_NEIGHBOURS_SHARE = 0.3  # the share of a passage's score that its neighbours get, since an answer may run on
_PAGE_MARK = re.compile(r"\n?\[Page (\d+)\]\n")
_NAMED_PAGE = re.compile(r"\b(?:pages?|p\.|seite|p[aá]gina) ?(\d{1,4})\b|(\d{1,4}) ?(?:页|頁|ページ)", re.IGNORECASE)
_SHEET_MARK = re.compile(r"^(?=\[Sheet .*\]$)", re.MULTILINE)


@dataclass(frozen=True)
class Stretch:
    """A piece of a document with its place, from which a passage is made."""

    document: Document
    unit: str  # page, line or part
    first: int
    last: int
    text: str
    heading: str = ""  # a table's first row, without which the others mean little
    picture: Image | None = None  # the image of its page

    @property
    def labelled(self) -> str:
        unit = self.unit.capitalize()
        place = f"{unit} {self.first}" if self.first == self.last else f"{unit}s {self.first}-{self.last}"
        return f"[{place}]\n{self.heading}{self.text.strip()}\n"

    def as_passage(self, rank: int, among: int) -> Passage:
        return Passage(
            self.labelled,
            file=self.document.name,
            unit=self.unit,
            first=self.first,
            last=self.last,
            rank=rank,
            among=among,
        )


class Searchable:
    def __init__(self, documents: tuple[Document, ...]) -> None:
        self.stretches = [stretch for document in documents for stretch in _stretches(document)]
        self._index = SearchIndex(stretch.text for stretch in self.stretches)

    def best_first(self, question: str) -> list[int]:
        """Returns indices of `stretches`, best first.

        Pages that the question names lead, then the stretches with a word of it, and their neighbours.
        """
        own = self._index.scores(question)
        near = {at + step for at in own for step in (-1, 0, 1)}

        def score(at: int) -> float:
            return own.get(at, 0) + _NEIGHBOURS_SHARE * max(own.get(at - 1, 0), own.get(at + 1, 0))

        matching = sorted((at for at in range(len(self.stretches)) if at in near), key=score, reverse=True)
        pages = {int(before or after) for before, after in _NAMED_PAGE.findall(question)}
        named = [at for at, stretch in enumerate(self.stretches) if stretch.unit == "page" and stretch.first in pages]
        return list(dict.fromkeys([*named, *matching]))


searchable = functools.lru_cache(maxsize=2)(Searchable)


def _stretches(document: Document) -> Iterator[Stretch]:
    if document.kind == "pdf":
        yield from _of_pages(document)
        return
    text = "".join(part.text for part in document.content if isinstance(part, Text))
    is_workbook = document.kind == "office" and _SHEET_MARK.match(text)
    is_table = is_workbook or document.name.lower().endswith((".csv", ".tsv"))
    line = 1
    count = 0
    for section in _SHEET_MARK.split(text) if is_workbook else [text]:
        heading = _heading(section) if is_table else ""
        for at, piece in enumerate(_pieces(section)):
            count += 1
            repeated = f"{heading}\n" if heading and at else ""
            if not is_table:
                repeated, heading = _carried_heading(piece, heading)
            if document.kind == "text":
                first = line + piece[: len(piece) - len(piece.lstrip())].count("\n")
                last = first + piece.strip().count("\n")
                yield Stretch(document, "line", first=first, last=last, text=piece, heading=repeated)
            else:
                yield Stretch(document, "part", first=count, last=count, text=piece, heading=repeated)
            line += piece.count("\n")


def _carried_heading(piece: str, heading: str) -> tuple[str, str]:
    """Returns the heading to repeat above a piece, and that of the table it ends in, for tables amid other text."""
    rows = piece.strip("\n").split("\n")
    repeated = f"{heading}\n" if heading and _CELL_MARK in rows[0] else ""
    for row in rows:
        heading = (heading or row[:_MOST_HEADING_CHARACTERS]) if _CELL_MARK in row else ""
    return repeated, heading


def _heading(table: str) -> str:
    """Returns a table's rows down to the first of the widest, since a title may stand above the columns' names."""
    rows = table.split("\n", _MOST_HEADING_ROWS)[:_MOST_HEADING_ROWS]
    widths = [len(re.findall(r"[^,;\t]+", _QUOTED.sub("x", row))) for row in rows]
    return "\n".join(rows[: widths.index(max(widths)) + 1])[:_MOST_HEADING_CHARACTERS]


def _of_pages(document: Document) -> Iterator[Stretch]:
    texts: dict[int, str] = {}
    pictures: dict[int, Image] = {}
    number = 0
    for part in document.content:
        if isinstance(part, Image):
            pictures[number] = part
        elif mark := _PAGE_MARK.fullmatch(part.text):
            number = int(mark[1])
            texts[number] = ""
        else:
            texts[number] += part.text
    for number, text in texts.items():
        for piece in _pieces(text) or [""]:
            yield Stretch(document, "page", first=number, last=number, text=piece, picture=pictures.pop(number, None))


def _pieces(text: str) -> list[str]:
    """Cuts text into pieces of about one size in any script, at a paragraph, or else a line, a sentence or a word."""
    most = _PASSAGE_BYTES * len(text) // max(len(text.encode()), 1) or 1
    ends = (r"\n\n", r"(?<!-)\n", r"[.!?]\s", "[。！？]", r"(?<!-)\s")  # never inside a hyphenated word
    endings = "|".join(f".{{{most // 2},{most}}}{end}" for end in ends)
    return re.findall(rf".{{1,{most}}}\Z|{endings}|.{{{most}}}", text, re.DOTALL)
