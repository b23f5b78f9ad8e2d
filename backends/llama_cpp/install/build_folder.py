"""The runtime's folder. A build counts as installed only once the record names it, so it is whole or absent."""

import contextlib
import dataclasses
import os
import re
import shutil
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from ....core.storage import disk_errors, read_record, write_record
from ..launch import LEAST_BUILD

PROGRAM = "llama-server.exe" if os.name == "nt" else "llama-server"
_BUILD_FOLDER = re.compile(r"b\d+-[a-z]+-[0-9a-f]{6}")


@dataclass(frozen=True)
class Installed:
    tag: str
    build: str
    title: str
    folder: str
    files: dict[str, int]  # each file's name and size
    hardware: list[str]  # the fingerprint of the hardware on which the build passed its trial
    asked_for: str = ""  # the backend, if the user named one
    is_stopgap: bool = False  # whether it was taken because a better build could not be downloaded

    @property
    def backend(self) -> str:
        return self.folder.split("-")[1]

    @property
    def is_new_enough(self) -> bool:
        return int(self.tag.removeprefix("b")) >= LEAST_BUILD


@dataclass(frozen=True)
class InstallRecord:
    installed: Installed | None = None
    rejected: dict[str, str] = field(default_factory=dict)  # the titles of builds that failed their trial, with why
    # The hardware that they failed on; another card or driver gets a new trial.
    rejected_on: list[str] = field(default_factory=list)


class BuildFolder:
    def __init__(self, home: Path) -> None:
        self.root = home.absolute() / "runtime"
        self.downloads = self.root / "llama.cpp-downloads"
        self.lock = self.root / "install.lock"
        self._record = self.root / "runtime.json"

    def read(self) -> InstallRecord:
        """Read the record.

        A damaged one counts as empty, and a build that lacks files, as after a virus scan, as absent.
        """
        with contextlib.suppress(ValueError, TypeError):
            fields = read_record(self._record)
            entry = fields.pop("installed", None)
            installed = Installed(**entry) if isinstance(entry, dict) else None
            if installed and not self._is_whole(installed):
                installed = None
            return InstallRecord(installed, **fields)  # type: ignore[arg-type]
        return InstallRecord()

    def write(self, record: InstallRecord) -> None:
        write_record(self._record, dataclasses.asdict(record))

    def program(self, installed: Installed) -> Path:
        return self.root / installed.folder / PROGRAM

    def new_folder(self, name: str) -> Path:
        """Make a build's final folder. A build is never moved once it has run: Windows may keep its files open."""
        folder = self.root / f"{name}-{uuid.uuid4().hex[:6]}"
        with disk_errors(folder):
            folder.mkdir(parents=True)
        return folder

    def sweep(self, *, downloads: bool = False) -> list[Path]:
        """Deletes our builds but for the installed one, and gives the folders that stayed because they are in use."""
        installed = self.read().installed
        # The home may be any folder of the user's, with a `runtime` of its own.
        ours = [path for path in self.root.glob("*") if _BUILD_FOLDER.fullmatch(path.name)]
        unwanted = [path for path in ours if not installed or path.name != installed.folder]
        for path in unwanted:
            shutil.rmtree(path, ignore_errors=True)
        if downloads:
            shutil.rmtree(self.downloads, ignore_errors=True)
        return [path for path in unwanted if path.exists()]

    def _is_whole(self, installed: Installed) -> bool:
        folder = self.root / installed.folder
        return folder.parent == self.root and installed.files.items() <= file_sizes(folder).items()


def file_sizes(folder: Path) -> dict[str, int]:
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*") if path.is_file()}
