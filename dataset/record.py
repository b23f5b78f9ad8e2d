"""The record in each folder of captions: every version that we wrote, with what it replaced.

It is one hidden SQLite file that holds no path, so the folder can be moved, copied or renamed.
A version is noted before its file is written, and marked as landed after. A kill between the two loses nothing.
"""

import contextlib
import dataclasses
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import StorageError
from . import record_format
from .record_format import NewerFormatError, as_blob, as_text, caption_from_json, caption_to_json
from .versions import Content, Step, Version

RECORD = ".resident-llm-captions"
_VERSION_COLUMNS = (
    "id, name, written_as, CAST(before AS BLOB) AS before, after, step, kind, extension, detail, picture, stamp, "
    "CAST(look AS BLOB) AS look, depth, reverts, is_landed"
)


class RecordError(StorageError):
    """A record cannot be used, and without it no caption of its folder can be written safely."""


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / RECORD
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @property
    def is_read_only(self) -> bool:
        return any(os.path.exists(path) and not os.access(path, os.W_OK) for path in (self.folder, self._path))

    def lineages(self) -> dict[str, list[Version]]:
        """Returns each file's versions, by its name. Here and in the methods below, the newest comes first."""
        by_name = defaultdict(list)
        for version in self._versions("true"):
            by_name[version.name].append(version)
        return dict(by_name)

    def versions_of(self, name: str) -> list[Version]:
        return self._versions("name = ?", as_blob(name))

    def versions_reading(self, fingerprint: str) -> list[Version]:
        return self._versions("after = ? AND is_landed", fingerprint, most=50)

    def unlanded(self) -> list[Version]:
        return self._versions("NOT is_landed")

    def content(self, version: Version) -> Content:
        with self._explained():
            query = "SELECT caption, earlier, CAST(original AS BLOB) FROM versions WHERE id = ?"
            [(caption, earlier, original)] = self._read(query, version.id)
            return Content(caption_from_json(caption), caption_from_json(earlier), original)

    def last_step_id(self) -> int:
        with self._explained():
            rows = self._read("SELECT max(step) FROM versions")
            return int(rows[0][0] or 0) if rows else 0

    def note(self, version: Version, content: Content) -> Version:
        step = version.step
        row = {
            "name": as_blob(version.name),
            "written_as": as_blob(version.written_as),
            "before": version.before,
            "after": version.after,
            "step": step.id if step else None,
            "kind": step.kind if step else None,
            "extension": step.extension if step else "",
            "detail": as_blob(step.detail if step else ""),
            "picture": version.picture,
            "stamp": version.stamp,
            "look": version.look,
            "depth": version.depth,
            "reverts": version.reverts,
            "is_landed": version.is_landed,
            "caption": caption_to_json(content.caption),
            "earlier": caption_to_json(content.earlier),
            "original": content.original,
        }
        statement = f"INSERT INTO versions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return dataclasses.replace(version, id=self._change(statement, *row.values()))

    def land(self, version: Version) -> None:
        self._change("UPDATE versions SET is_landed = true WHERE id = ?", version.id)

    def forget(self, version: Version) -> None:
        """Deletes a version.

        Use it only if its file was never written, or another folder's record has taken it over.
        """
        self._change("DELETE FROM versions WHERE id = ?", version.id)

    def rename(self, lineage: Sequence[Version], name: str) -> None:
        self.unmark(lineage[0].name)
        self.unmark(name)
        for version in lineage:
            self._change("UPDATE versions SET name = ? WHERE id = ?", as_blob(name), version.id)

    def marks(self, name: str) -> dict[str, str]:
        with self._explained():
            rows = self._read("SELECT kind, detail FROM marks WHERE name = ?", as_blob(name))
            return {kind: as_text(detail) for kind, detail in rows}

    def mark(self, name: str, kind: str, detail: str) -> None:
        self._change("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", as_blob(name), kind, as_blob(detail))

    def unmark(self, name: str) -> None:
        if self.marks(name):
            self._change("DELETE FROM marks WHERE name = ?", as_blob(name))

    def unmark_kind(self, name: str, kind: str) -> None:
        self._change("DELETE FROM marks WHERE name = ? AND kind = ?", as_blob(name), kind)

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        self._change("BEGIN IMMEDIATE")
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.close)  # closing rolls back
            yield
            on_error.pop_all()
        self._change("COMMIT")

    def _versions(self, condition: str, *values: object, most: int = -1) -> list[Version]:
        with self._explained():
            query = f"SELECT {_VERSION_COLUMNS} FROM versions WHERE {condition} ORDER BY id DESC LIMIT ?"
            return [_version(row) for row in self._read(query, *values, most)]

    def _read(self, query: str, *values: object) -> list[Any]:
        if not self._connection and not os.path.lexists(self._path):
            return []
        return self._connected().execute(query, values).fetchall()

    def _change(self, statement: str, *values: object) -> int:
        with self._explained():
            if self.is_read_only:
                raise PermissionError("it is read-only")
            if not self._connection and not os.path.lexists(self._path):
                record_format.create(self._path)
            return self._connected().execute(statement, values).lastrowid or 0

    def _connected(self) -> sqlite3.Connection:
        if not self._connection:
            if self._path.is_symlink():
                raise RecordError(f"{self._path} is a link, which is never followed. Put the file itself there.")
            self._connection = record_format.opened(self._path, as_a_copy=self.is_read_only)
        return self._connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with contextlib.ExitStack() as on_error:
                on_error.callback(self.close)
                yield
                on_error.pop_all()
        except NewerFormatError as error:
            raise RecordError(f"{self._path} was written by a newer Resident LLM. Update the pack.") from error
        except (sqlite3.OperationalError, OSError) as error:
            raise RecordError(
                f"Cannot use {self._path} ({error}). Check that the disk has room and is not read-only, or set "
                "output_folder."
            ) from error
        except (sqlite3.DatabaseError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise RecordError(
                f"{self._path} is damaged ({error}). It holds the captions that runs replaced, so put back a copy of "
                "it if you have one. Otherwise move it out of the folder, and keep it: today's captions then count "
                "as your own, and append adds to them."
            ) from error


def _version(row: sqlite3.Row) -> Version:
    step = None
    if row["step"]:
        step = Step(id=int(row["step"]), kind=row["kind"], extension=row["extension"], detail=as_text(row["detail"]))
    return Version(
        name=as_text(row["name"]),
        written_as=as_text(row["written_as"]),
        before=row["before"],
        after=row["after"],
        step=step,
        picture=row["picture"],
        stamp=row["stamp"],
        look=row["look"],
        depth=int(row["depth"]),
        reverts=int(row["reverts"]),
        is_landed=bool(row["is_landed"]),
        id=row["id"],
    )
