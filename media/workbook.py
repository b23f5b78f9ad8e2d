"""An Excel workbook as CSV, sheet by sheet, with values as they are shown."""

import csv
import datetime
import functools
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import COMMENTS_NS
from openpyxl.xml.functions import fromstring

from ..core.events import Warned
from .reading import GrowingText, Reading


def read_workbook(data: bytes, name: str, has_formulas: bool) -> Reading:
    values, output = _opened(data, as_calculated=True), GrowingText(name)
    formulas = _opened(data, as_calculated=False) if has_formulas else None
    paths = {entry.name: link.target for entry, link in values.parser.find_sheets()}
    writer = csv.writer(output, lineterminator="\n")
    for sheet in values.wb.worksheets:
        if sheet.sheet_state != "visible":
            yield Warned(f"The hidden sheet {sheet.title} of {name} was left out.")
            continue
        rows = _rows(sheet, formulas.wb[sheet.title] if formulas else None)
        first, notes = list(itertools.islice(rows, 1)), list(_notes(values, paths[sheet.title]))
        if first or notes:
            output.write(f"[Sheet {sheet.title}]\n")
            writer.writerows(itertools.chain(first, rows))
            output.write("".join(notes))
    yield output.text()


def _opened(data: bytes, as_calculated: bool) -> ExcelReader:
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=as_calculated, keep_links=False)
    reader.read()
    for sheet in reader.wb.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size
    return reader


def _rows(sheet: Any, as_written: Any) -> Iterator[list[str]]:
    """A formula that was never calculated has no value, so it stands for itself."""
    written_rows = as_written.iter_rows(values_only=True) if as_written else ()
    for row, written in itertools.zip_longest(sheet.iter_rows(), written_rows, fillvalue=()):
        texts = [
            _cell_text(formula if cell.value is None else cell.value, cell.number_format or "")
            for cell, formula in itertools.zip_longest(row, written)
        ]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            yield texts


def _notes(reader: ExcelReader, sheet_path: str) -> Iterator[str]:
    """openpyxl reads these only when it holds the whole workbook in memory."""
    if (links := get_rels_path(sheet_path)) in reader.valid_files:
        for link in get_dependents(reader.archive, links).find(COMMENTS_NS):
            for place, comment in CommentSheet.from_tree(fromstring(reader.archive.read(link.target))).comments:
                yield f"[Note on {place}] {' '.join(comment.text.split())}\n"


def _cell_text(value: object, number_format: str) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        currency, is_scaled, least_digits, percent = _number_style(number_format)
        return currency + (f"{value * 100:.13g}" if is_scaled else f"{value:.15g}".zfill(least_digits)) + percent
    return "" if value is None else str(getattr(value, "text", value))  # an array formula is an object


@functools.lru_cache
def _number_style(number_format: str) -> tuple[str, bool, int, str]:
    shown = re.sub(
        r"\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].", lambda match: match[1] or "", number_format.partition(";")[0]
    )
    is_scaled = "%" in re.sub(r'"[^"]*"|\\.', "", shown)  # a quoted or escaped % is only a sign
    currency = "".join(re.findall("[$€£¥₹₩]", shown)[:1])
    return currency, is_scaled, len(shown) if set(shown) == {"0"} else 0, "%" * ("%" in shown)
