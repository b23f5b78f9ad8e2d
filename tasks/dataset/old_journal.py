"""Remembers what an unfinished run has overwritten or appended to, so that carrying on does nothing twice."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...core.storage import FORMAT, disk_errors, locked
from ...core.watcher import Watcher


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


class Journal:
    """A line for each caption, written before the caption is. It counts only if the caption then matches."""

    def __init__(self, folder: Path, settings: str) -> None:
        self._folder, self._path = folder, folder / ".resident-llm-unfinished"
        self._settings = f"{FORMAT} {settings}".encode("utf-8", "replace")
        with disk_errors(self._path):
            if self._path.is_symlink():
                self._path.unlink()
            self._entries = set(self._path.read_text("ascii", "replace").split()) if self._path.exists() else set()

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path, settings: str, watcher: Watcher) -> Iterator["Journal"]:
        lock = Path(tempfile.gettempdir()) / f"resident-llm-{_digest(bytes(folder.resolve()))}.lock"
        with locked(lock, watcher, "another run that captions this folder"):
            yield cls(folder, settings)
            with disk_errors(folder):
                for path in folder.glob(".resident-llm-*.tmp"):  # a kill can leave a scratch file
                    path.unlink()

    def finish(self) -> None:
        with disk_errors(self._path):
            if self._path.exists():  # on a read-only disk, removing nothing would fail too
                self._path.unlink()

    def has(self, caption: Path) -> bool:
        with disk_errors(caption):
            return (
                bool(self._entries)
                and caption.is_file()
                and self._entry(caption, caption.read_bytes()) in self._entries
            )

    def note(self, caption: Path, data: bytes) -> None:
        with disk_errors(self._path), self._path.open("a", encoding="ascii") as file:
            file.write(f"\n{self._entry(caption, data)}")

    def _entry(self, caption: Path, data: bytes) -> str:
        return _digest(self._settings, bytes(caption.relative_to(self._folder)), data)
