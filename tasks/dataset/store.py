"""Reads and writes caption files, and keeps their record true to them."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...core import limits
from ...core.errors import InputError, StorageError
from ...core.events import Event
from ...core.storage import disk_errors, locked, write_atomically
from ...core.watcher import Watcher
from .caption import Caption, Piece
from .files import Dataset, Item
from .record import Record, Step, Version
from .text import certain_text, digest, encoded, fingerprint, read_bytes

METADATA = "metadata.jsonl"
FAILED, REDO = "failed", "redo"  # the kinds of mark


class ChangedError(InputError):
    """The file is no longer what it was when it was read."""


@dataclass(frozen=True)
class Stored:
    """A file as it is now."""

    path: Path
    data: bytes | None
    version: Version | None  # the last that we wrote

    @property
    def has_text(self) -> bool:
        return certain_text(self.data) != ""

    @property
    def original(self) -> bytes | None:
        """Before a model's words first went into it."""
        ours = self.version and (*self.version.caption.pieces, *self.version.caption.merged)
        return self.version.original if self.version and ours else self.data

    @property
    def caption(self) -> Caption:
        if not self.has_text:
            return Caption()
        if self.version and self.version.after == fingerprint(self.data):
            return self.version.caption
        return (self.version.caption if self.version else Caption()).corrected_to(certain_text(self.data) or "")


class Store(contextlib.AbstractContextManager["Store"]):
    def __init__(self, dataset: Dataset, watcher: Watcher) -> None:
        self.dataset, self._watcher = dataset, watcher
        self._record = Record(dataset.output)

    def __exit__(self, *error: object) -> None:
        self._record.close()

    def record(self, folder: Path) -> Record:
        """Only one is open at a time, since a dataset may have thousands of folders."""
        if folder != self._record.folder:
            self.dataset.require_inside(folder)
            self._record.close()
            self._record = Record(folder)
        return self._record

    def new_step(self, kind: str) -> Step:
        last = self.record(self.dataset.output).last_step()  # another machine's clock may have been ahead
        return Step(max(time.time_ns(), last.id + 1 if last else 0), kind)

    def bytes_of(self, path: Path) -> bytes | None:
        self.dataset.require_inside(path)
        return read_bytes(path, limits.DOCUMENT_BYTES if path.name == METADATA else limits.CAPTION_BYTES)

    def read(self, path: Path, is_about: Callable[[Piece], bool] = lambda piece: False) -> Stored:
        """`is_about` lets a caption that was renamed together with its image be known again."""
        data, record = self.bytes_of(path), self.record(path.parent)
        written = (each for each in record.versions_of(path.name) if each.is_landed or each.before != data)
        version = next(written, None)
        if data and not (version and version.after == fingerprint(data)):
            alike = (each for each in record.versions_reading(fingerprint(data)) if each.name != path.name)
            version = next((each for each in alike if any(map(is_about, each.caption.pieces))), version)
        return Stored(path, data, version)

    def write(self, stored: Stored, caption: Caption, step: Step) -> None:
        self.replace(stored, encoded(caption.text), caption, step)

    def replace(self, stored: Stored, data: bytes, caption: Caption, step: Step) -> None:
        path = stored.path
        depth = len(path.parent.relative_to(self.dataset.output).parts)
        version = Version(path.name, stored.data, fingerprint(data), stored.original, caption, step, depth)
        with self.unchanged(stored):
            record = self.record(path.parent)
            self.settle(record, record.versions_of(path.name))
            version = record.note(version)
            try:
                write_atomically(path, data)
            except StorageError:
                record.forget(version)
                raise
            record.set_landed(version, True)
            record.unmark(path.name)

    def adopt(self, stored: Stored, caption: Caption) -> None:
        """Tells the record what a file holds, without touching it."""
        name, after = stored.path.name, fingerprint(stored.data)
        self.record(stored.path.parent).note(Version(name, None, after, stored.original, caption, None, 0, True))

    def settle(self, record: Record, versions: list[Version]) -> None:
        """Finds out what became of writes that a kill cut short."""
        for version in versions:
            if version.is_landed:
                continue
            if self.bytes_of(record.folder / version.name) == version.before:
                record.forget(version)
            else:
                record.set_landed(version, True)

    def mark(self, item: Item, kind: str, detail: str) -> None:
        self.record(item.caption.parent).mark(item.caption.name, kind, detail)

    def marks(self, item: Item) -> dict[str, str]:
        return self.record(item.caption.parent).marks(item.caption.name)

    @contextlib.contextmanager
    def unchanged(self, stored: Stored) -> Iterator[None]:
        with self.writing_in(stored.path.parent):
            if self.bytes_of(stored.path) != stored.data:
                raise ChangedError(f"{stored.path.name} was changed meanwhile, and was left as it is.")
            yield

    def require_writable(self, folder: Path) -> None:
        with self.writing_in(folder):
            try:
                write_atomically(folder / ".resident-llm-probe.tmp", bytes(64 * 1024))
            except StorageError as error:
                reason = getattr(error.__cause__, "strerror", error)
                raise StorageError(
                    f"Nothing can be saved in {folder}: {reason}. Make room, make it writable, or set output_folder."
                ) from error
            with disk_errors(folder):
                for scratch in folder.glob(".resident-llm-*.tmp"):  # a kill can leave one too
                    scratch.unlink()

    def writing_in(self, folder: Path) -> contextlib.AbstractContextManager[None]:
        """Guards one file's comparing, noting and writing."""
        return locked(_lock(folder, "write"), Watcher(), "")

    def running(self) -> contextlib.AbstractContextManager[None]:
        """Held for a whole run."""
        return locked(_lock(self.dataset.output, "run"), self._watcher, "another run that captions this folder")

    def idle(self) -> contextlib.AbstractContextManager[None]:
        def refuse(event: Event) -> None:
            raise InputError("This folder is being captioned. Stop that run, or let it finish.")

        return locked(_lock(self.dataset.output, "run"), Watcher(refuse), "")


def _lock(folder: Path, purpose: str) -> Path:
    """Outside the dataset, which may be read-only or on a share without locks."""
    return Path(tempfile.gettempdir()) / f"resident-llm-{digest(os.path.normcase(folder), purpose)}.lock"
