"""How a record is stored: its tables, its captions as JSON, and the migration from format 1."""

import contextlib
import dataclasses
import json
import os
import sqlite3
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core import limits
from ..core.encodings import certain_text
from ..core.errors import InputError
from ..core.storage import rename
from .parts import Caption, Piece
from .text import fingerprint, read_bytes
from .versions import METADATA

FORMAT = 2
_FIRST_TABLES = """
CREATE TABLE versions (id INTEGER PRIMARY KEY, name BLOB, before BLOB, after TEXT, original BLOB,
    caption TEXT, step INTEGER, kind TEXT, depth INTEGER, is_landed INTEGER);
CREATE INDEX by_name ON versions (name);
CREATE INDEX by_text ON versions (after);
CREATE TABLE marks (name BLOB, kind TEXT, detail BLOB, PRIMARY KEY (name, kind));
PRAGMA user_version = 1;
"""
_COLUMNS_OF_FORMAT_2 = (
    "written_as BLOB",
    "earlier TEXT",
    "extension TEXT DEFAULT ''",
    "detail BLOB DEFAULT x''",
    "picture TEXT DEFAULT ''",
    "stamp TEXT DEFAULT ''",
    "look BLOB DEFAULT x''",
    "reverts INTEGER DEFAULT 0",
)


class NewerFormatError(Exception):
    pass


def create(path: Path) -> None:
    """Creates a record in one rename, so that an empty record is always a damaged one."""
    scratch = path.with_name(f".resident-llm-{uuid.uuid4().hex[:12]}.tmp")
    try:
        with contextlib.closing(_connect(scratch)) as connection:
            connection.execute("PRAGMA journal_mode = MEMORY")
            connection.executescript(_FIRST_TABLES)
            _migrate(connection, path.parent)
        rename(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def opened(path: Path, as_a_copy: bool) -> sqlite3.Connection:
    """Opens a record in today's format. A read-only record is migrated `as_a_copy`, in memory."""
    with contextlib.ExitStack() as cleanup:
        connection = cleanup.enter_context(contextlib.closing(_connect(path)))
        found = _format_of(connection)
        if found > FORMAT:
            raise NewerFormatError
        if found < 1:
            raise sqlite3.DatabaseError("it is empty")
        if found < FORMAT and as_a_copy:
            copy = _connect(":memory:")
            connection.backup(copy)
            _migrate(copy, path.parent)
            return copy
        if found < FORMAT:
            _migrate(connection, path.parent)
        cleanup.pop_all()
        return connection


def as_blob(text: str) -> bytes:
    """Encodes a text for storing, also a file's name that is not valid Unicode."""
    return text.encode("utf-8", "surrogatepass")


def as_text(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogatepass")


def caption_to_json(caption: Caption) -> str:
    return json.dumps(dataclasses.asdict(caption))


def caption_from_json(stored: str) -> Caption:
    fields = _known_fields(json.loads(stored), Caption)
    for key in ("pieces", "merged"):
        fields[key] = tuple(Piece(**_known_fields(piece, Piece)) for piece in fields[key])
    return Caption(**fields)


def _known_fields(fields: dict[str, Any], kind: type[Caption | Piece]) -> dict[str, Any]:
    if fields.keys() - kind.__dataclass_fields__.keys():
        raise NewerFormatError
    return fields


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30, isolation_level=None)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA trusted_schema = OFF")  # the record may have come with someone else's dataset
    return connection


def _format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection, folder: Path) -> None:
    connection.execute("BEGIN IMMEDIATE")
    if _format_of(connection) == 1:  # another process may have been first
        for column in _COLUMNS_OF_FORMAT_2:
            connection.execute(f"ALTER TABLE versions ADD COLUMN {column}")
        connection.execute("UPDATE versions SET written_as = name")
        _fill_new_columns(connection, folder)
        connection.execute(f"PRAGMA user_version = {FORMAT}")
    connection.execute("COMMIT")


def _fill_new_columns(connection: sqlite3.Connection, folder: Path) -> None:
    rows = connection.execute("SELECT * FROM versions ORDER BY id").fetchall()
    extensions = {row["step"]: _extension(row) for row in rows if as_text(row["name"]) != METADATA}
    exports = _exported_texts(rows, folder)
    by_name: dict[bytes, sqlite3.Row] = {}
    by_text: dict[str, sqlite3.Row] = {}
    for row in rows:
        previous = by_name.get(row["name"])
        source = by_text.get(fingerprint(row["before"]))
        # Format 1 did not follow renames: a renamed file's next write began a history of its own.
        if not previous and source and not os.path.lexists(folder / as_text(source["name"])):
            connection.execute("UPDATE versions SET name = ? WHERE name = ?", (row["name"], source["name"]))
            previous = source
        caption = caption_from_json(row["caption"])
        if as_text(row["name"]) == METADATA:
            caption = Caption(base=exports.get(row["after"], ""))
        newest = [*caption.merged, *caption.pieces][-1:]
        values = {
            "id": row["id"],
            "caption": caption_to_json(caption),
            "earlier": caption_to_json(_replaced_by(row, previous)),
            "extension": extensions.get(row["step"], "txt"),
            "picture": newest[0].picture if newest else "",
            "stamp": newest[0].stamp if newest else "",
        }
        assignments = ", ".join(f"{column} = :{column}" for column in values)
        connection.execute(f"UPDATE versions SET {assignments} WHERE id = :id", values)
        by_name[row["name"]] = by_text[row["after"]] = row


def _extension(row: sqlite3.Row) -> str:
    return as_text(row["name"]).rpartition(".")[2]


def _replaced_by(row: sqlite3.Row, previous: sqlite3.Row | None) -> Caption:
    text = certain_text(row["before"]) or ""
    if not previous or not text:
        return Caption(base=text)
    caption = caption_from_json(previous["caption"])
    return caption if previous["after"] == fingerprint(row["before"]) else caption.corrected_to(text)


def _exported_texts(rows: list[sqlite3.Row], folder: Path) -> Mapping[str, str]:
    """Returns the texts written to metadata.jsonl, by fingerprint. Format 1 kept each only as the next's `before`."""
    contents = [row["before"] for row in rows if as_text(row["name"]) == METADATA]
    if contents:
        with contextlib.suppress(InputError):
            contents.append(read_bytes(folder / METADATA, limits.DOCUMENT_BYTES))
    return {fingerprint(data): certain_text(data) or "" for data in contents}
