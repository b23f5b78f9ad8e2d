"""The record in each folder of captions: every version that we wrote, with what it replaced.

It is one hidden SQLite file that holds no path, so the folder can be moved, copied or renamed.
A version is noted before its file is written, and marked as landed after. A kill between the two loses nothing.
"""

import contextlib
import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import StorageError
from .caption import Caption, Piece

RECORD = ".resident-llm-captions"
_FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS versions (id INTEGER PRIMARY KEY, name BLOB, before BLOB, after TEXT, original BLOB,
    caption TEXT, step INTEGER, kind TEXT, depth INTEGER, is_landed INTEGER);
CREATE INDEX IF NOT EXISTS by_name ON versions (name);
CREATE INDEX IF NOT EXISTS by_text ON versions (after);
CREATE TABLE IF NOT EXISTS marks (name BLOB, kind TEXT, detail BLOB, PRIMARY KEY (name, kind));
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Step:
    """What one undo takes back."""

    id: int  # when it began, in nanoseconds
    kind: str  # run, or replace


@dataclass(frozen=True)
class Version:
    name: str
    before: bytes | None  # None where there was no file
    after: str  # the fingerprint of what we wrote
    original: bytes | None  # as it was before we first wrote to it
    caption: Caption
    step: Step | None  # None once it cannot be undone
    depth: int = 0  # of its folder, below the one that the step was for
    is_landed: bool = False
    id: int = 0


class RecordError(StorageError):
    """Without the record, no caption of its folder can be written safely."""


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / RECORD
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def versions_of(self, name: str) -> list[Version]:
        """The newest first, here and below."""
        return self._versions("name = ?", _blob(name))

    def versions_reading(self, fingerprint: str) -> list[Version]:
        return self._versions("after = ? AND is_landed", fingerprint, most=50)

    def versions_in(self, step: Step) -> list[Version]:
        return self._versions("step = ?", step.id)

    def unlanded(self) -> list[Version]:
        return self._versions("NOT is_landed")

    def last_step(self, least_depth: int = 0) -> Step | None:
        found = self._versions("step = (SELECT max(step) FROM versions WHERE depth >= ?)", least_depth, most=1)
        return found[0].step if found else None

    def note(self, version: Version) -> Version:
        step = (version.step.id, version.step.kind) if version.step else (None, None)
        caption = json.dumps(dataclasses.asdict(version.caption))
        values = (_blob(version.name), version.before, version.after, version.original, caption, *step, version.depth)
        row = self._change("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *values, version.is_landed)
        return dataclasses.replace(version, id=row)

    def set_landed(self, version: Version, is_landed: bool) -> None:
        self._change("UPDATE versions SET is_landed = ? WHERE id = ?", is_landed, version.id)

    def keep_for_good(self, version: Version) -> None:
        self._change("UPDATE versions SET step = NULL WHERE id = ?", version.id)

    def forget(self, version: Version) -> None:
        self._change("DELETE FROM versions WHERE id = ?", version.id)

    def marks(self, name: str) -> dict[str, str]:
        with self._explained():
            rows = self._read("SELECT kind, detail FROM marks WHERE name = ?", _blob(name))
            return {kind: _text(detail) for kind, detail in rows}

    def mark(self, name: str, kind: str, detail: str) -> None:
        self._change("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", _blob(name), kind, _blob(detail))

    def unmark(self, name: str) -> None:
        if self.marks(name):
            self._change("DELETE FROM marks WHERE name = ?", _blob(name))

    def _versions(self, condition: str, *values: object, most: int = -1) -> list[Version]:
        with self._explained():
            rows = self._read(f"SELECT * FROM versions WHERE {condition} ORDER BY id DESC LIMIT ?", *values, most)
            return [_version(*row) for row in rows]

    def _read(self, query: str, *values: object) -> list[Any]:
        if not self._connection and not os.path.lexists(self._path):
            return []
        return self._connected().execute(query, values).fetchall()

    def _change(self, statement: str, *values: object) -> int:
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            return self._connected().execute(statement, values).lastrowid or 0

    def _connected(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        if self._path.is_symlink():
            raise RecordError(f"{self._path} is a link, which is never followed. Put the file itself there.")
        self._connection = sqlite3.connect(self._path, timeout=30, isolation_level=None)
        self._connection.execute("PRAGMA trusted_schema = OFF")  # it may have come with someone else's dataset
        [(found,)] = self._connection.execute("PRAGMA user_version")
        if found > _FORMAT:
            raise RecordError(f"{self._path} was written by a newer Resident LLM. Update the pack.")
        if not found:
            self._connection.executescript(_TABLES)
        return self._connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with contextlib.ExitStack() as on_error:
                on_error.callback(self.close)
                yield
                on_error.pop_all()
        except (sqlite3.OperationalError, OSError) as error:
            raise RecordError(
                f"Cannot use {self._path} ({error}). Check that the disk has room and is not read-only, or set "
                "output_folder."
            ) from error
        except (sqlite3.DatabaseError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise RecordError(
                f"{self._path} is damaged ({error}). Delete it to go on: the captions stay, and then count as your own."
            ) from error


def _blob(text: str) -> bytes:
    """A file's name need not be valid Unicode."""
    return text.encode("utf-8", "surrogatepass")


def _text(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogatepass")


def _version(*columns: Any) -> Version:
    row, name, before, after, original, caption, step, kind, depth, is_landed = columns
    undone_with = Step(step, kind) if step else None
    return Version(_text(name), before, after, original, _caption(caption), undone_with, depth, bool(is_landed), row)


def _caption(stored: str) -> Caption:
    fields = json.loads(stored)
    pieces = {key: tuple(Piece(**piece) for piece in fields[key]) for key in ("pieces", "merged")}
    return Caption(**{**fields, **pieces})
