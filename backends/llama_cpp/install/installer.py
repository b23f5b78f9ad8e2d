"""Installs the first of some builds that works here, and removes it again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....core import hardware
from ....core.errors import (
    BuildRejectedError,
    InstallError,
    OutOfMemoryError,
    ReleasesUnreachableError,
    StorageError,
    SystemRefusesError,
)
from ....core.events import Progress
from ....core.storage import disk_errors, locked
from ....models.sources.file_server import File
from ....models.sources.receiving import matches, partial_of, receive, require_disk, size_of
from ....planning.machine import Machine
from ...installations import Engines
from .archives import unpack
from .build_folder import PROGRAM, BuildFolder, Installed, InstallRecord, file_sizes
from .release_server import Releases
from .releases import Build, is_slower
from .trial import try_out

_UNPACKED_SIZE = 2  # a build's size, as a multiple of its archives' size


@dataclass
class InstallResult:
    installed: Installed | None = None
    problems: list[str] = field(default_factory=list)  # why each build that was tried earlier was not installed


@dataclass(frozen=True)
class Installer:
    store: BuildFolder
    engines: Engines
    machine: Machine

    def install(self, builds: Sequence[Build], asked_for: str = "") -> InstallResult:
        """Install the first of the builds that passes its trial.

        The installed build stays until one that is no slower has passed, or until it fails a trial of its own.
        """
        outcome = InstallResult()
        is_stopgap = False
        with locked(self.store.lock, self.engines.watcher, "another install of llama.cpp"):
            for build in builds:
                try:
                    if not asked_for and self._has_a_faster_one(build):
                        break
                    outcome.installed = replace(self._try_build(build), asked_for=asked_for, is_stopgap=is_stopgap)
                    self._record(build, installed=outcome.installed)
                    break
                except BuildRejectedError as problem:
                    outcome.problems.append(str(problem))
                    self._record(build, rejection=str(problem))
                except (InstallError, StorageError) as problem:
                    outcome.installed = None
                    is_stopgap = True
                    outcome.problems.append(str(problem))
                    if isinstance(problem, ReleasesUnreachableError | SystemRefusesError):
                        break
                finally:
                    self.store.sweep()
        if outcome.installed and not is_stopgap:
            self.store.sweep(downloads=True)
        return outcome

    def _has_a_faster_one(self, build: Build) -> bool:
        """Whether a build that is faster than this one is installed, and works now."""
        record = self.store.read()
        present = record.installed
        if not present or not is_slower(build.backend, present.backend):
            return False
        try:
            try_out(self.store.program(present), present, self.engines, self.machine)
        except BuildRejectedError:
            return False
        except OutOfMemoryError:
            return True
        self.store.write(replace(record, installed=replace(present, hardware=hardware.fingerprint())))
        return True

    def _try_build(self, build: Build) -> Installed:
        folder = self._folder_of(build)
        files = file_sizes(folder)
        self.engines.watcher.emit(Progress("install", f"{build.title}: trying it out"))
        try:
            try_out(folder / PROGRAM, build, self.engines, self.machine)
            proven_on = hardware.fingerprint()
        except OutOfMemoryError:  # a full card says nothing against the build; the next run makes room and tries it
            proven_on = []
        return Installed(
            tag=build.tag, build=build.name, title=build.title, folder=folder.name, files=files, hardware=proven_on
        )

    def _folder_of(self, build: Build) -> Path:
        """Return the folder to try a build in: its own if it is installed already, or else a newly unpacked one."""
        present = self.store.read().installed
        if present and present.title == build.title:
            return self.store.root / present.folder
        return self._unpacked(build)

    def _unpacked(self, build: Build) -> Path:
        watcher = self.engines.watcher
        server = Releases(build.tag, self.engines.settings.runtime_mirror, watcher)
        archives = [server.with_digest(archive) for archive in build.archives]
        paths = [self.store.downloads / file.name for file in archives]
        total = sum(file.size for file in archives)
        arrived = sum(size_of(path) + size_of(partial_of(path)) for path in paths)
        require_disk(build.title, (1 + _UNPACKED_SIZE) * total - arrived, self.store.root)
        for count, file in enumerate(archives):
            self._download(
                server=server,
                file=file,
                title=build.title,
                before=sum(earlier.size for earlier in archives[:count]),
                total=total,
            )
        watcher.emit(Progress("install", build.title))
        folder = self.store.new_folder(f"{build.tag}-{build.backend}")
        for path in paths:
            try:
                unpack(path, folder, watcher)
            except InstallError:
                path.unlink()
                raise
        return folder  # the archives stay until a build has passed, since a trial may be stopped or tried again

    def _download(self, server: Releases, file: File, title: str, before: int, total: int) -> None:
        watcher = self.engines.watcher
        path = self.store.downloads / file.name

        def advance(stage: str, position: int) -> None:
            watcher.check()
            watcher.emit(Progress(stage, title, before + position, total))

        with disk_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not matches(path, file, advance):
                receive(
                    target=path,
                    file=file,
                    server=server,
                    rest=lambda start: server.stream(file, start),
                    advance=advance,
                )

    def _record(self, build: Build, installed: Installed | None = None, rejection: str = "") -> None:
        record = self.store.read()
        here = hardware.fingerprint()
        rejected = dict(record.rejected) if record.rejected_on == here else {}
        rejected.pop(build.title, None)
        if rejection:
            rejected[build.title] = rejection
            installed = record.installed
            if installed and installed.title == build.title:  # the installed build has failed its own trial
                installed = None
        self.store.write(InstallRecord(installed, rejected, here))
