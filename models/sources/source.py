"""A model's files, open to inspection before they are downloaded."""

import contextlib
import functools
import json
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ...core.errors import ModelError
from ...core.events import Json
from ...core.storage import disk_errors
from .. import gguf
from ..gguf import Summary
from .file_server import File

T = TypeVar("T")
Read = Callable[[int], bytes]
_MAX_JSON_BYTES = 100 * 2**20
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its header
_NEVER_QUANTISED = re.compile("embed|lm_head|wte|visual|vision_|audio_tower")


@dataclass(frozen=True)
class Tensors:
    """A safetensors header, in brief."""

    parameters: int
    unquantised_parameters: int
    framework: str
    file_bytes: int


@dataclass(frozen=True)
class JsonFile:
    content: dict[str, Json]


class Source(ABC):
    label: str
    folder: Path
    files: dict[str, File]
    repository: str = ""
    commit: str = ""
    is_one_model: bool = False  # whether all its files belong together, whatever their names

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[Read]: ...

    @abstractmethod
    def remember(self, name: str, kind: type[T], inspect: Callable[[], T]) -> T:
        """Return what `inspect` finds in a file, and keep it so that the file is inspected only once."""

    def json(self, name: str) -> dict[str, Json]:
        if name not in self.files:
            return {}

        def inspect() -> JsonFile:
            with self.open(name) as read:
                content = self._parse(read(min(self.files[name].size, _MAX_JSON_BYTES)), name)
            shards = content.get("weight_map")
            if isinstance(shards, dict):  # megabytes of tensor names
                content = {"shards": list(dict.fromkeys(map(str, shards.values())))}
            return JsonFile(content)

        return self.remember(name, JsonFile, inspect).content

    def gguf(self, name: str) -> gguf.Header:
        def inspect() -> gguf.Header:
            with self.open(name) as read:
                return gguf.read_header(read, f"{name} of {self.label}")

        header = self.remember(name, gguf.Header, inspect)
        self._require_whole(name, header.file_bytes)
        return header

    def summary(self, name: str) -> Summary:
        def inspect() -> Summary:
            with self.open(name) as read:
                return gguf.read_summary(read, f"{name} of {self.label}")

        return self.remember(name, Summary, inspect)

    def tensors(self, name: str) -> Tensors:
        def inspect() -> Tensors:
            with self.open(name) as read:
                length = int.from_bytes(read(_LENGTH_BYTES), "little")
                header = self._parse(read(length) if length < _MAX_JSON_BYTES else b"", name)
            try:
                return _summarise(header, _LENGTH_BYTES + length)
            except (KeyError, TypeError, IndexError) as error:
                raise ModelError(f"{name} of {self.label} is damaged. Download it again.") from error

        tensors = self.remember(name, Tensors, inspect)
        self._require_whole(name, tensors.file_bytes)
        return tensors

    def _parse(self, data: bytes, name: str) -> dict[str, Json]:
        try:
            content = json.loads(data)
        except ValueError:
            content = None
        if not isinstance(content, dict):
            raise ModelError(f"{name} of {self.label} is cut short or damaged. Download it again.")
        return content

    def _require_whole(self, name: str, needed: int) -> None:
        size = self.files[name].size
        if size < needed:
            raise ModelError(f"{name} of {self.label} is cut short: {size:,} of {needed:,} bytes. Download it again.")


def _summarise(header: dict[str, Json], header_bytes: int) -> Tensors:
    notes = header.pop("__metadata__", None)
    tensors: dict[str, dict[str, list[int]]] = header  # type: ignore[assignment]
    counts = {name: math.prod(tensor["shape"]) for name, tensor in tensors.items()}
    data_ends = (tensor["data_offsets"][1] for tensor in tensors.values())
    return Tensors(
        parameters=sum(counts.values()),
        unquantised_parameters=sum(count for name, count in counts.items() if _NEVER_QUANTISED.search(name)),
        framework=str(notes.get("format", "")) if isinstance(notes, dict) else "",
        file_bytes=header_bytes + max(data_ends, default=0),
    )


@functools.lru_cache(maxsize=1024)
def _inspections(path: str, size: int, modified: int) -> dict[type, object]:
    """Return a file's cache of inspections, for the caller to fill in. A file that has changed gets an empty one."""
    return {}


class FolderSource(Source):
    """A folder of the user's. Nothing is ever written to it."""

    def __init__(self, folder: Path, label: str, *, nested: bool = False, only: Sequence[str] = ()) -> None:
        self.label = label
        self.folder = folder
        self.is_one_model = bool(only)
        with disk_errors(folder):
            names = list(only) or os.listdir(folder)
            if nested and not only:
                names += [path.relative_to(folder).as_posix() for path in folder.glob("*/*.gguf")]
            # Plain strings, since the picker does this for each of a folder's models, and a Path is slow to make.
            paths = {
                name: os.path.join(folder, name) for name in sorted(names) if not os.path.basename(name).startswith(".")
            }
            states = {name: os.stat(path) for name, path in paths.items() if os.path.isfile(path)}
        self.files = {name: File(name, state.st_size) for name, state in states.items()}
        self._versions = {name: (paths[name], state.st_size, state.st_mtime_ns) for name, state in states.items()}

    def open(self, name: str) -> AbstractContextManager[Read]:
        return open_local(self.folder / name)

    def remember(self, name: str, kind: type[T], inspect: Callable[[], T]) -> T:
        known = _inspections(*self._versions[name])
        if kind not in known:
            known[kind] = inspect()
        return known[kind]  # type: ignore[return-value]


@contextlib.contextmanager
def open_local(path: Path) -> Iterator[Read]:
    with disk_errors(path), path.open("rb") as file:
        yield file.read
