"""A Hub repository at one commit. The pin keeps all that was learnt about it, so the Hub is asked only once."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ...core.errors import HubError, ModelError, StorageError
from ...core.events import Json, Progress
from ...core.storage import is_safe_name, locked, read_record, write_record
from ...core.watcher import Watcher
from ..gguf import Summary
from .file_server import File
from .hub import Hub
from .hub_cache import cached_file, cached_listing
from .source import Read, Source, open_local

T = TypeVar("T")


@dataclass
class Pins:
    repository: str
    refs: dict[str, str] = field(default_factory=dict)
    files: dict[str, list[dict[str, Json]]] = field(default_factory=dict)  # by commit
    inspected: dict[str, dict[str, dict[str, Json]]] = field(default_factory=dict)  # by commit, then file


def repository_folder(home: Path, repository: str) -> Path:
    # The Hub ignores case in names, and so do most users' disks.
    return home / "hub" / repository.lower().replace("/", "--")


def read_pins(folder: Path) -> Pins | None:
    path = folder / "pins.json"
    try:
        record = read_record(path)
        for key, value in record.items():
            expected = str if key == "repository" else dict
            if not isinstance(value, expected):
                raise ValueError("a field has the wrong type")
        return Pins(**record) if record else None  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise StorageError(f"{path} is damaged. Delete it, and the model is pinned again at its next use.") from error


def is_pinned(home: Path, repository: str) -> bool:
    return (repository_folder(home, repository) / "pins.json").exists()


def repository_folders(home: Path) -> list[Path]:
    return sorted((home / "hub").glob("*--*"))


def require_safe_name(name: str, label: str) -> None:
    if not is_safe_name(name):
        raise ModelError(f"{label} is refused: the file name {name!r} is unsafe. Choose another repository.")


class HubSource(Source):
    def __init__(self, home: Path, repository: str, revision: str, watcher: Watcher, *, update: bool = False) -> None:
        self.label = repository
        self.repository = repository
        self._revision = revision
        self._watcher = watcher
        self._hub = Hub(repository, watcher)
        self._root = repository_folder(home, repository)
        pins = read_pins(self._root) or Pins(repository)
        self.commit = pins.refs.get(revision, revision)
        self._changed = update or self.commit not in pins.files
        self._from_cache = False
        if self._changed:
            watcher.emit(Progress("resolve", repository))
            self.commit, files = self._listing(update)
        else:
            files = [File(**entry) for entry in pins.files[self.commit]]  # type: ignore[arg-type]
        self.files = {file.name: file for file in files}
        self.folder = self._root / self.commit
        self._inspected = pins.inspected.get(self.commit, {})
        for file in files:
            self._require_safe_file(file)

    def _listing(self, update: bool) -> tuple[str, list[File]]:
        try:
            return self._hub.listing(self._revision)
        except HubError:
            cached = None if update else cached_listing(self.repository, self._revision)
            if not cached:
                raise
            self._from_cache = True
            return cached

    def _require_safe_file(self, file: File) -> None:
        steps = re.split(r"[/\\]", file.name)
        if ".." in steps or "" in steps:
            require_safe_name(file.name, self.label)
        if not re.fullmatch("|[0-9a-f]{40}|[0-9a-f]{64}", file.digest):  # a blank hash is allowed
            raise HubError(f"The Hub gave a malformed hash for {file.name} of {self.label}.")
        if file.finding == "unsafe":
            raise ModelError(f"{self.label} is refused: the Hub's security scan marks {file.name} as unsafe.")

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[Read]:
        require_safe_name(name, self.label)
        file = self.files[name]
        staged = self.folder / name
        whole = staged.is_file() and staged.stat().st_size == file.size
        path = staged if whole else cached_file(self.repository, self.commit, file)
        if path:
            with open_local(path) as read:
                yield read
        else:
            with contextlib.closing(self._hub.stream(self.commit, file)) as chunks:
                yield io.BufferedReader(_Stream(chunks)).read

    def remember(self, name: str, kind: type[T], inspect: Callable[[], T]) -> T:
        key = f"{name}?summary" if kind is Summary else name  # a GGUF may be read both ways
        if key not in self._inspected:
            self._inspected[key] = dataclasses.asdict(inspect())  # type: ignore[call-overload]
            self._changed = True
        return kind(**self._inspected[key])

    def pin(self) -> None:
        """Save the commit and all that was inspected.

        Call it only once the model is known to be usable, so that a refused one is looked at afresh.
        """
        if not self._changed or self._from_cache:  # the cache may hold only part of a repository
            return
        with locked(self._root / "pins.lock", self._watcher, f"another run that pins {self.label}"):
            pins = read_pins(self._root) or Pins(self.repository)
            if self._revision != self.commit:
                pins.refs[self._revision] = self.commit
            pins.files[self.commit] = [dataclasses.asdict(file) for file in self.files.values()]
            pins.inspected.setdefault(self.commit, {}).update(self._inspected)
            write_record(self._root / "pins.json", vars(pins))
        self._changed = False


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count
