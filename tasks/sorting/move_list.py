"""The list of what sorting has moved. It lies among the moved files."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import pydantic

from ...core.errors import StorageError
from ...core.forms import Form, MisfitError
from ...core.storage import disk_errors, read_record, write_record
from ...dataset.items import MOVE_LIST
from ...dataset.versions import METADATA


class Row(Form):
    file: str  # a metadata.jsonl, inside the dataset
    at: int
    line: str
    ending: str = ""  # the file's line break, which goes with its last row


class Entry(Form):
    name: str
    companions: list[str] = pydantic.Field(default_factory=list, description="a list")  # its captions and masks
    rows: list[Row] = pydantic.Field(default_factory=list, description="a list")
    handover: int = 0  # the id of the step that gave its caption to a twin

    def joined_with(self, earlier: "Entry | None") -> "Entry":
        """Keeps what stayed away when the user dragged only the image back."""
        if not earlier:
            return self
        companions = list(dict.fromkeys([*earlier.companions, *self.companions]))
        rows = self.rows or earlier.rows
        return Entry(name=self.name, companions=companions, rows=rows, handover=self.handover or earlier.handover)


def entries_in(folder: Path) -> list[Entry]:
    path = folder / MOVE_LIST
    try:
        stored = read_record(path).get("entries", [])
        entries = [Entry.filled(entry) for entry in stored]  # type: ignore[attr-defined]
        if all(map(_stays_in_its_folder, entries)):
            return entries
    except (ValueError, TypeError, MisfitError):
        pass
    raise StorageError(f"{path} is damaged. Move the files in that folder back by hand, and then delete it.")


def write_entries(folder: Path, entries: Sequence[Entry]) -> None:
    """Writes the list. With no entries, it removes the list and the folders that are empty."""
    if entries:
        return write_record(folder / MOVE_LIST, {"entries": [entry.model_dump() for entry in entries]})
    with disk_errors(folder):
        (folder / MOVE_LIST).unlink(missing_ok=True)
    for inside, _, _ in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):  # a folder that is not empty stays
            os.rmdir(inside)


def _stays_in_its_folder(entry: Entry) -> bool:
    """Checks that an entry's paths stay inside the folder, since the list may have come with someone else's dataset."""
    names = [entry.name, *entry.companions, *(row.file for row in entry.rows)]
    are_plain = all(
        name and "\0" not in name and not Path(name).anchor and ".." not in Path(name).parts for name in names
    )
    return are_plain and all(Path(row.file).name == METADATA for row in entry.rows)
