"""Decodes text files, in whatever encoding people saved them."""

import codecs
import json
import re

from .errors import InputError

_COLOUR_CODES = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode_text(data: bytes, name: str, encoding: str = "auto") -> tuple[str, str | None]:
    """The text, and a warning if its encoding was a guess. A byte order mark outranks `encoding`."""
    import chardet

    codec: str | None = encoding
    if encoding == "auto" or data.startswith(_MARKS):
        era = chardet.EncodingEra.MODERN_WEB
        sample = _COLOUR_CODES.sub(b"", data)  # a saved log has colour codes, which chardet takes for binary data
        codec = chardet.detect(sample, encoding_era=era, prefer_superset=True, max_bytes=len(data) + 1)["encoding"]
    try:
        text = data.decode(codec) if codec else ""
    except LookupError as error:
        raise InputError(f"{encoding!r} is not an encoding. Use a name such as cp1252, shift_jis or gbk.") from error
    except UnicodeError as error:
        raise InputError(f"{name} is not valid {codec} text ({error}). Save it again as UTF-8.") from error
    if not codec or "\0" in text:
        raise InputError(f"{name} is not a text file: it holds binary data. If it is text, name its encoding.")
    is_guess = encoding == "auto" and not text.isascii() and not codec.lower().startswith("utf")
    warning = f"{name} was read as {codec}. If letters look wrong, save it again as UTF-8."
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text, warning if is_guess else None


def certain_text(data: bytes | None) -> str | None:
    """Decode text that may be written back, and so must not be a guess. Returns None unless it is Unicode."""
    try:
        text = (data or b"").decode(json.detect_encoding(data or b"")).strip().rstrip("\0")
    except UnicodeError:
        return None
    return None if "\0" in text else text


def encodable(text: str) -> str:
    """Replace half surrogate pairs, from a cut emoji or a wrongly encoded file name: they fail every tokenizer."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)
