"""The rows and columns that a sheet hides, which openpyxl tells only of a workbook that it holds whole."""

import re
import textwrap
from dataclasses import dataclass, field

from ..core.values import number_ranges

_LAST_COLUMN = 16_384
_MOST_NAMED = 200  # characters; a filter may hide thousands of rows


@dataclass
class HiddenCells:
    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    _row: int = 0  # the number of the last row met, since a row may leave its number out

    def note(self, tag: str, attributes: dict[str, str]) -> None:
        """Takes in a sheet's `row` or `col` element."""
        is_hidden = attributes.get("hidden") in ("1", "true")
        if tag == "row":
            self._row = int(float(attributes.get("r", self._row + 1)))
            self.rows.update([self._row] if is_hidden else [])
        elif is_hidden and len(self.columns) < _LAST_COLUMN:
            self.columns.update(range(max(int(attributes["min"]), 1), min(int(attributes["max"]), _LAST_COLUMN) + 1))

    def __contains__(self, place: str) -> bool:
        from openpyxl.utils import range_boundaries

        column, row, *_ = range_boundaries(place)
        return row in self.rows or column in self.columns

    def __str__(self) -> str:
        from openpyxl.utils import get_column_letter

        lettered = re.sub(r"\d+", lambda number: get_column_letter(int(number[0])), number_ranges(self.columns))
        kinds = {"rows": number_ranges(self.rows), "columns": lettered}
        return " and ".join(
            f"{kind} {textwrap.shorten(ranges, _MOST_NAMED)}" for kind, ranges in kinds.items() if ranges
        )
