"""An Excel workbook as CSV, sheet by sheet, with values as they are shown."""

import csv
import datetime
import functools
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import COMMENTS_NS
from openpyxl.xml.functions import fromstring

from ..core.events import Warned
from .hidden_cells import HiddenCells
from .reading import GrowingText, Reading

_FORMAT_PIECE = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(General|.)')


def read_workbook(data: bytes, name: str, hidden_cells: Mapping[str, HiddenCells], has_formulas: bool) -> Reading:
    values = _opened(data, as_calculated=True)
    output = GrowingText(name)
    formulas = _opened(data, as_calculated=False) if has_formulas else None
    paths = {entry.name: link.target for entry, link in values.parser.find_sheets()}
    writer = csv.writer(output, lineterminator="\n")
    for sheet in values.wb.worksheets:
        if sheet.sheet_state != "visible":
            yield Warned(f"The hidden sheet {sheet.title} of {name} was left out.")
            continue
        hidden = hidden_cells.get(paths[sheet.title], HiddenCells())
        if hidden.rows or hidden.columns:
            yield Warned(f"The hidden {hidden} of the sheet {sheet.title} in {name} were left out.")
        notes = {place: note for place, note in _notes(values, paths[sheet.title]) if place not in hidden}
        as_written = formulas.wb[sheet.title] if formulas else None
        rows = _rows(sheet, as_written, notes, hidden)
        first = list(itertools.islice(rows, 1))
        if first or notes:
            output.write(f"[Sheet {sheet.title}]\n")
            writer.writerows(itertools.chain(first, rows))
            output.write("".join(f"[Note on {place}: {note}]\n" for place, note in notes.items()))
    yield output.text()


def _opened(data: bytes, as_calculated: bool) -> ExcelReader:
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=as_calculated, keep_links=False)
    reader.read()
    for sheet in reader.wb.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size
    return reader


def _rows(sheet: Any, as_written: Any, notes: dict[str, str], hidden: HiddenCells) -> Iterator[list[str]]:
    """Yields the visible rows, and takes the notes that it writes out of `notes`.

    A formula that was never calculated has no value, so it stands for itself.
    """
    written_rows = as_written.iter_rows(values_only=True) if as_written else ()
    for number, (row, written) in enumerate(itertools.zip_longest(sheet.iter_rows(), written_rows, fillvalue=()), 1):
        if number in hidden.rows:
            continue
        texts = [
            _cell_text(formula if cell.value is None else cell.value, cell.number_format or "")
            for cell, formula in itertools.zip_longest(row, written)
        ]
        if notes:
            for column, cell in enumerate(row):
                if texts[column] and cell.coordinate in notes:
                    texts[column] += f" [Note: {notes.pop(cell.coordinate)}]"
        if hidden.columns:
            texts = [text for column, text in enumerate(texts, 1) if column not in hidden.columns]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            yield texts


def _notes(reader: ExcelReader, sheet_path: str) -> Iterator[tuple[str, str]]:
    """Reads a sheet's notes, which openpyxl does only when it holds the whole workbook in memory."""
    links = get_rels_path(sheet_path)
    if links in reader.valid_files:
        for link in get_dependents(reader.archive, links).find(COMMENTS_NS):
            tree = fromstring(reader.archive.read(link.target))
            for place, comment in CommentSheet.from_tree(tree).comments:
                yield place, " ".join(comment.text.split())


def _cell_text(value: object, number_format: str) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta):  # hours go on past a day
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        hours, minutes = divmod(minutes, 60)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{hours}:{minutes:02}:{seconds:02}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number_style(number_format).written(value)
    if value is None:
        return ""
    return str(getattr(value, "text", value))  # an array formula is an object


@dataclass(frozen=True)
class _NumberStyle:
    before: str  # a currency or a unit, as is `after`
    after: str
    is_percentage: bool
    least_digits: int  # the width of a code with leading zeros

    def written(self, value: float) -> str:
        if self.is_percentage:
            return f"{self.before}{value * 100:.13g}{self.after}"
        digits = f"{value:.15g}".zfill(self.least_digits)
        return f"{self.before}{digits}{self.after}"


@functools.lru_cache
def _number_style(number_format: str) -> _NumberStyle:
    before = ""
    digits = ""
    after = ""
    is_percentage = False
    for quoted, escaped, currency, plain in _FORMAT_PIECE.findall(number_format.partition(";")[0]):
        if plain in ("0", "#", "?", ",", ".", "General"):
            digits += plain
            after = ""
            continue
        is_percentage |= plain == "%"
        symbol = plain if plain in "$€£¥₹₩% " else ""
        shown = quoted or escaped or currency or symbol
        if digits:
            after += shown
        else:
            before += shown
    if digits.endswith(","):  # the cell shows thousands or millions, so its unit is not the value's
        after = ""
    is_code = set(digits) == {"0"} and not before and not after
    return _NumberStyle(
        before=before.strip(),
        after=after.rstrip(),
        is_percentage=is_percentage,
        least_digits=len(digits) if is_code else 0,
    )
