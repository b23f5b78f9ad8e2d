"""The lines of a `metadata.jsonl`, in the form of Hugging Face's image folders. An unchanged line keeps its text."""

import codecs
import json
import re
from dataclasses import dataclass
from typing import Any

from .text import encoded, required_text
from .versions import METADATA


@dataclass(frozen=True)
class MetadataRow:
    line: str
    fields: dict[str, Any] | None  # None for a line that is no row of a picture

    @classmethod
    def read(cls, line: str) -> "MetadataRow":
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            return cls(line, None)
        is_a_row = isinstance(fields, dict) and isinstance(fields.get("file_name"), str)
        return cls(line, fields if is_a_row else None)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "MetadataRow":
        return cls(json.dumps(fields, ensure_ascii=False), fields)

    @property
    def name(self) -> str:
        return str((self.fields or {}).get("file_name", "")).replace("\\", "/").removeprefix("./")

    @property
    def text(self) -> str | None:
        text = (self.fields or {}).get("text")
        return text.strip() if isinstance(text, str) else None

    @property
    def has_other_columns(self) -> bool:
        return bool((self.fields or {}).keys() - {"file_name", "text"})

    @property
    def meaning(self) -> str:
        """The row in a form that is equal for all its spellings."""
        if self.fields is None:
            return self.line.strip()
        text = {} if self.text is None else {"text": self.text}
        return json.dumps(self.fields | {"file_name": self.name} | text, sort_keys=True)

    def with_name(self, name: str) -> "MetadataRow":
        return self.changed(name, self.text)

    def changed(self, name: str, text: str | None) -> "MetadataRow":
        changes = {}
        if name != self.name:
            changes["file_name"] = name
        if text != self.text:
            changes["text"] = text or ""
        return MetadataRow.of((self.fields or {}) | changes) if changes else self


def rows_of(data: bytes | None) -> list[MetadataRow]:
    text = required_text(data, METADATA)
    return [MetadataRow.read(line) for line in re.split(r"\r\n?|\n", text)] if text else []


def fault_in(rows: list[MetadataRow]) -> str:
    """Describes the first line that cannot be read. Blank if there is none."""
    numbers = [number for number, row in enumerate(rows, start=1) if row.fields is None and row.line.strip()]
    return f"line {numbers[0]} is not a JSON object with a file_name, so it was left as it is." if numbers else ""


def joined(rows: list[MetadataRow], like: bytes | None) -> bytes:
    """Encodes the rows as UTF-8, with the line breaks and the byte order mark of the file that they replace."""
    if not rows:
        return b""
    old = like or b"\n"
    start = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    line_break = next((mark for mark in (b"\r\n", b"\n", b"\r") if mark in old), b"\n")
    end = old[len(old.rstrip(b"\r\n")) :]  # the rows were read without the last line breaks
    return start + line_break.join(encoded(row.line) for row in rows) + end
