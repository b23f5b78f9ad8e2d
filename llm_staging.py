"""Downloads a pinned model's files, and keeps a manifest of those whose hashes were checked."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from .core.errors import ModelError
from .core.events import Progress
from .core.settings import settings_path
from .core.storage import disk_errors, locked, read_record, write_record
from .core.values import GIB, gib
from .core.watcher import Watcher
from .llm_profiles import Snapshot
from .models.sources.file_server import File
from .models.sources.gguf_names import is_projector
from .models.sources.hub import Hub
from .models.sources.hub_cache import cached_file
from .models.sources.pins import repository_folder
from .models.sources.receiving import Advance, blocks, matches, partial_of, receive, require_disk, size_of

MANIFEST = ".manifest.json"


def missing_files(snapshot: Snapshot) -> list[File]:
    """The files that were never verified, or have changed since."""
    if not snapshot.repository:
        return []
    verified = read_manifest(snapshot.folder)
    return [file for file in snapshot.files if verified.get(file.name, {}) != _entry(snapshot.folder, file)]


def has_weights(home: Path, repository: str) -> bool:
    manifests = repository_folder(home, repository).glob(f"*/{MANIFEST}")
    names = (name for manifest in manifests for name in read_manifest(manifest.parent))
    return any(name.endswith((".safetensors", ".gguf")) and not is_projector(name) for name in names)


def require_within_limit(label: str, size: int, limit_gib: float) -> None:
    if size > limit_gib * GIB:
        raise ModelError(
            f"{label} is a {gib(size)} download, over the limit of {limit_gib:g} GiB. "
            f"Choose a smaller build, or raise download_limit_gib in {settings_path()}."
        )


def files_to_download(snapshots: Iterable[Snapshot]) -> list[tuple[Snapshot, File]]:
    wanted = [(snapshot, file) for snapshot in snapshots for file in missing_files(snapshot)]
    return [
        (snapshot, file) for snapshot, file in wanted if not cached_file(snapshot.repository, snapshot.commit, file)
    ]


def require_room(snapshots: Iterable[Snapshot], limit_gib: float) -> None:
    downloads = files_to_download(snapshots)
    if not downloads:
        return
    first, _ = downloads[0]
    size = sum(file.size for _, file in downloads)
    require_within_limit(first.label, size, limit_gib)
    targets = [snapshot.folder / file.name for snapshot, file in downloads]
    arrived = sum(size_of(partial_of(target)) + size_of(target) for target in targets)
    require_disk(first.label, size - arrived, first.folder.parent)


def stage(snapshot: Snapshot, watcher: Watcher, lock: Path | None = None) -> None:
    if not missing_files(snapshot):
        return
    with locked(lock or snapshot.folder.parent / "files.lock", watcher, f"another download of {snapshot.label}"):
        files = sorted(missing_files(snapshot), key=lambda file: file.size)
        total = sum(file.size for file in files)
        finished = 0

        def advance(stage_name: str, position: int) -> None:
            watcher.check()
            watcher.emit(Progress(stage_name, snapshot.label, finished + position, total))

        for file in files:
            target = snapshot.folder / file.name
            with disk_errors(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                if not matches(target, file, advance):
                    target.unlink(missing_ok=True)
                    _fetch(snapshot, file, advance, watcher)
            verified = {**read_manifest(snapshot.folder), file.name: _entry(snapshot.folder, file)}
            write_record(snapshot.folder / MANIFEST, {"files": verified})
            finished += file.size


def verify(folder: Path, watcher: Watcher) -> list[str]:
    """Hashes a staged commit again. Damaged files are deleted, so that the next use fetches them."""
    with locked(folder.parent / "files.lock", watcher, "a download"):
        damaged = []
        for name, entry in read_manifest(folder).items():
            file = File(name, size=int(entry["size"]), digest=str(entry["digest"]))
            if not matches(folder / name, file, lambda *_: watcher.check()):
                with disk_errors(folder / name):
                    (folder / name).unlink(missing_ok=True)
                damaged.append(name)
        return damaged


def read_manifest(folder: Path) -> dict[str, dict[str, int | str]]:
    with contextlib.suppress(ValueError):  # a damaged manifest vouches for nothing
        files = read_record(folder / MANIFEST).get("files")
        if isinstance(files, dict):
            return files
    return {}


def _entry(folder: Path, file: File) -> dict[str, int | str] | None:
    try:
        status = (folder / file.name).stat()
    except OSError:
        return None
    return {"size": status.st_size, "digest": file.digest, "modified": status.st_mtime_ns}


def _fetch(snapshot: Snapshot, file: File, advance: Advance, watcher: Watcher) -> None:
    target = snapshot.folder / file.name
    hub = Hub(snapshot.repository, watcher)
    cached = cached_file(snapshot.repository, snapshot.commit, file)
    if not cached or not matches(cached, file, advance):
        return receive(
            target=target,
            file=file,
            server=hub,
            rest=lambda start: hub.download(snapshot.commit, file, start),
            advance=advance,
        )
    partial_of(target).unlink(missing_ok=True)
    if not _link(cached, target):
        receive(target=target, file=file, server=hub, rest=lambda start: blocks(cached, advance), advance=advance)


def _link(source: Path, target: Path) -> bool:
    for link in (os.link, os.symlink):
        with contextlib.suppress(OSError):
            link(source, target)
            return True
    return False
