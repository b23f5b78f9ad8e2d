"""Reads a GGUF header from a stream. The `gguf` package needs the whole file on disk, and seconds for a vocabulary."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from ..core.errors import ModelError
from ..core.events import Json

MAGIC = b"GGUF"
# The types of a header's values, by their numbers. For a number, its format in `struct`.
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING = 8
_ARRAY = 9
_LENGTH = struct.Struct("<Q")  # before each string
# The types of tokens.
_CONTROL = 3
_USER_DEFINED = 4

_OLDEST_VERSION = 2
_MAX_HEADER_BYTES = 256 * 2**20
_MAX_ENTRIES = 4_000_000  # in a whole header; the largest vocabularies take about one million
_MAX_DIMENSIONS = 8
_MAX_KEPT_ARRAY = 1024  # enough for per-layer values, but not for a vocabulary


@dataclass(frozen=True)
class Header:
    values: dict[str, Json]
    control_tokens: list[str]
    added_tokens: list[str]
    bos_token: str
    eos_token: str
    vocabulary: int
    file_bytes: int  # the least size of a complete file


@dataclass(frozen=True)
class Summary:
    """The start of a header, which tells what kind of file it is without its megabytes of vocabulary."""

    values: dict[str, Json]
    tensors: int


class _Reader:
    def __init__(self, read: Callable[[int], bytes], name: str) -> None:
        self._read = read
        self._name = name
        self.position = 0
        self._entries = 0

    def take(self, count: int) -> bytes:
        self.position += count
        data = self._read(count) if self.position <= _MAX_HEADER_BYTES else b""
        if len(data) < count:
            raise ModelError(f"{self._name} is cut short or damaged. Download it again.")
        return data

    def start(self) -> tuple[int, int]:
        """Check the magic and the version, and return the numbers of tensors and of keys."""
        if self.take(len(MAGIC)) != MAGIC or self.count(size=4) < _OLDEST_VERSION:
            raise ModelError(f"{self._name} is not a GGUF model file. Download it again.")
        tensors = self.entries()
        keys = self.entries()
        return tensors, keys

    def count(self, size: int = 8) -> int:
        return int.from_bytes(self.take(size), "little")

    def entries(self, size: int = 8, most: int = _MAX_ENTRIES) -> int:
        """Read and bound a count of entries. A damaged count would have us read weights as entries, for minutes."""
        count = self.count(size)
        self._entries += count
        if count > most or self._entries > _MAX_ENTRIES:
            raise ModelError(f"{self._name} is damaged: its header counts {count:,} entries. Download it again.")
        return count

    def string(self) -> str:
        return self.take(self.count()).decode("utf-8", "replace")

    def undecoded_strings(self, count: int) -> list[bytes]:
        """Read a vocabulary in large pieces. Each string has its length, so that many bytes surely follow."""
        strings = []
        data = b""
        at = 0
        for left in range(count, 0, -1):
            if at + _LENGTH.size > len(data):
                data = data[at:] + self.take(at + left * _LENGTH.size - len(data))
                at = 0
            start = at + _LENGTH.size
            at = start + _LENGTH.unpack_from(data, at)[0]
            if at > len(data):
                data += self.take(at + (left - 1) * _LENGTH.size - len(data))
            strings.append(data[start:at])
        return strings

    def values(self, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            return self.undecoded_strings(count) if count > _MAX_KEPT_ARRAY else [self.string() for _ in range(count)]
        if kind not in _NUMBERS:
            raise ModelError(f"{self._name} is damaged: its header has a value of unknown type {kind}.")
        data = self.take(struct.calcsize(_NUMBERS[kind]) * count)
        return list(struct.unpack(f"<{count}{_NUMBERS[kind]}", data))

    def value(self) -> Json:
        kind = self.count(size=4)
        if kind != _ARRAY:
            [value] = self.values(kind, count=1)
            return cast(Json, value)
        element_kind = self.count(size=4)
        return self.values(element_kind, count=self.entries())


def read_summary(read: Callable[[int], bytes], name: str) -> Summary:
    reader = _Reader(read, name)
    values = {}
    tensors, keys = reader.start()
    for _ in range(keys):
        key = reader.string()
        if key.startswith("tokenizer."):
            break
        value = reader.value()
        if not isinstance(value, list):
            values[key] = value
    return Summary(dict(values), tensors)


def read_header(read: Callable[[int], bytes], name: str) -> Header:
    reader = _Reader(read, name)
    tensors, keys = reader.start()
    values = {reader.string(): reader.value() for _ in range(keys)}
    data_bytes = _data_bytes(reader, tensors)
    tokens = _list(values, "tokenizer.ggml.tokens")
    kinds = _list(values, "tokenizer.ggml.token_type")

    def token(key: str) -> str:
        index = values.get(f"tokenizer.ggml.{key}_token_id")
        return _text(tokens[index]) if isinstance(index, int) and 0 <= index < len(tokens) else ""

    return Header(
        values={key: value for key, value in values.items() if not _is_long_array(value)},
        control_tokens=[_text(text) for text, kind in zip(tokens, kinds, strict=False) if kind == _CONTROL],
        added_tokens=[_text(text) for text, kind in zip(tokens, kinds, strict=False) if kind == _USER_DEFINED],
        bos_token=token("bos"),
        eos_token=token("eos"),
        vocabulary=len(tokens),
        file_bytes=reader.position + data_bytes,
    )


def _text(token: object) -> str:
    return token.decode("utf-8", "replace") if isinstance(token, bytes) else str(token)


def _is_long_array(value: Json) -> bool:
    return isinstance(value, list) and len(value) > _MAX_KEPT_ARRAY


def _list(values: dict[str, Json], key: str) -> list[Json]:
    found = values.get(key)
    return found if isinstance(found, list) else []


def _data_bytes(reader: _Reader, tensors: int) -> int:
    from gguf.constants import GGML_QUANT_SIZES

    sizes = {int(kind): size for kind, size in GGML_QUANT_SIZES.items()}
    end = 0
    for _ in range(tensors):
        reader.string()  # the tensor's name
        dimensions = reader.entries(size=4, most=_MAX_DIMENSIONS)
        elements = math.prod([reader.count() for _ in range(dimensions)])
        kind = reader.count(size=4)
        offset = reader.count()
        block, block_bytes = sizes.get(kind, (1, 0))  # a tensor of a newer type still has to start in the file
        end = max(end, offset + elements // block * block_bytes)
    return end
