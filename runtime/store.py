"""The runtime's folder. A build counts as installed only once the record names it, so it is whole or absent."""

import contextlib
import dataclasses
import os
import shutil
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from ..core.storage import disk_errors, read_record, write_record

PROGRAM = "llama-server.exe" if os.name == "nt" else "llama-server"


@dataclass(frozen=True)
class Installed:
    tag: str
    build: str
    title: str
    folder: str
    files: dict[str, int]  # each with its size
    hardware: list[str]  # on which it passed its trial
    asked_for: str = ""  # the backend, if the user named one
    is_stopgap: bool = False  # a better build could not be downloaded at the time


@dataclass(frozen=True)
class Record:
    installed: Installed | None = None
    rejected: dict[str, str] = field(default_factory=dict)  # the titles of builds that failed their trial, with why
    rejected_on: list[str] = field(default_factory=list)  # the hardware; another card or driver gets a new trial


class Store:
    def __init__(self, home: Path) -> None:
        self.root = home.absolute() / "runtime"
        self.downloads, self.lock = self.root / "downloads", self.root / "install.lock"
        self._record = self.root / "runtime.json"

    def read(self) -> Record:
        """A damaged record vouches for nothing, and nor does one whose files a virus scanner has taken."""
        with contextlib.suppress(ValueError, TypeError):
            fields = read_record(self._record)
            entry = fields.pop("installed", None)
            installed = Installed(**entry) if isinstance(entry, dict) else None
            return Record(installed if installed and self._is_whole(installed) else None, **fields)  # type: ignore[arg-type]
        return Record()

    def write(self, record: Record) -> None:
        write_record(self._record, dataclasses.asdict(record))

    def program(self, installed: Installed) -> Path:
        return self.root / installed.folder / PROGRAM

    def new_folder(self, name: str) -> Path:
        """A build is never moved once it has run, since Windows may keep its files open for a while."""
        with disk_errors(folder := self.root / f"{name}-{uuid.uuid4().hex[:6]}"):
            folder.mkdir(parents=True)
        return folder

    def sweep(self, *, downloads: bool = False) -> None:
        """Deletes every build but the installed one. What is in use goes another time."""
        installed = self.read().installed
        kept = {installed.folder if installed else "", "" if downloads else self.downloads.name}
        for path in self.root.glob("*"):
            if path.is_dir() and path.name not in kept:
                shutil.rmtree(path, ignore_errors=True)

    def _is_whole(self, installed: Installed) -> bool:
        folder = self.root / installed.folder
        return folder.parent == self.root and installed.files.items() <= file_sizes(folder).items()


def file_sizes(folder: Path) -> dict[str, int]:
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*") if path.is_file()}
