"""A caption's bytes. They are read only where the encoding is certain, since the text may be written back."""

import codecs
import hashlib
import json
import os
from pathlib import Path

from ..core import limits
from ..core.encodings import certain_text
from ..core.errors import InputError
from ..media.files import read_file


def digest(*parts: object) -> str:
    data = b"\0".join(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode() for part in parts)
    return hashlib.sha256(data).hexdigest()[:32]


def read_bytes(path: Path, most_bytes: int = limits.CAPTION_BYTES) -> bytes | None:
    return read_file(path, most_bytes) if os.path.exists(path) else None


def required_text(data: bytes | None, name: str) -> str:
    text = certain_text(data)
    if text is None:
        raise InputError(f"{name} is not UTF-8, so it was left as it is. Save it again as UTF-8.")
    return text


def fingerprint(data: bytes | None) -> str:
    """Returns a digest that ignores what an editor adds: a byte order mark, CRLF, or space around the text."""
    return digest((data or b"").removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip())


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")
