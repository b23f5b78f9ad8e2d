"""Files that are either whole or absent, and the locks that guard them."""

import contextlib
import errno
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from .errors import StorageError
from .events import Progress
from .watcher import POLL_SECONDS, Watcher

FORMAT = 1
_STEP_CHARACTERS = 200
_RENAME_TRIES = 40
_RENAME_PAUSE_SECONDS = 0.05
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def is_safe_name(name: str) -> bool:
    """Whether someone else's relative path stays in its folder, and names a plain file on every system."""
    steps = name.split("/")
    return name.isprintable() and not re.search(r'[<>:"\\|?*]', name) and not any(map(_is_unsafe_step, steps))


def _is_unsafe_step(step: str) -> bool:
    if not 0 < len(step) < _STEP_CHARACTERS:
        return True
    return step.startswith(".") or step.endswith((".", " ")) or bool(_WINDOWS_DEVICE.fullmatch(step))


@contextlib.contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageError(f"The disk ran out of room for {path}. Free some space and run again.") from error
        raise StorageError(f"Cannot use {path}: {error.strerror or error}.") from error


def scratch_beside(path: Path) -> Path:
    return path.with_name(f".resident-llm-{uuid.uuid4().hex[:12]}.tmp")


def sweep(folder: Path) -> None:
    """Deletes the scratch files that a kill left."""
    with contextlib.suppress(OSError):
        for scratch in folder.glob(".resident-llm-*.tmp"):
            scratch.unlink()


def write_atomically(path: Path, data: bytes, *, makes_folder: bool = True) -> None:
    """Replace a file's content in one step. The file keeps its mode, and a link to it stays a link."""
    target = Path(os.path.realpath(path))
    scratch = scratch_beside(target)
    with disk_errors(path):
        if makes_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                if os.name != "nt":  # on Windows the only mode is read-only, which would block the rename
                    with contextlib.suppress(OSError):  # a new file, or a disk without modes
                        shutil.copymode(target, scratch)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            rename(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    # On Windows a reader or a virus scanner blocks the rename for a moment.
    for _ in range(_RENAME_TRIES):
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(_RENAME_PAUSE_SECONDS)
    source.replace(target)


def move_whole(source: Path, target: Path) -> None:
    """Move a file whole or not at all.

    Between disks, `shutil.move` can leave a part under the real name, or two copies of a locked file.
    """
    if source.parent.stat().st_dev == target.parent.stat().st_dev:
        return os.rename(source, target)
    scratch = scratch_beside(target)
    with contextlib.ExitStack() as on_error:
        on_error.callback(scratch.unlink, missing_ok=True)
        shutil.copy2(source, scratch, follow_symlinks=False)
        if not scratch.is_symlink():
            with contextlib.suppress(PermissionError), scratch.open("ab") as file:  # a read-only file
                os.fsync(file.fileno())
        rename(scratch, target)
        on_error.callback(target.unlink)
        source.unlink()
        on_error.pop_all()


def write_record(path: Path, fields: Mapping[str, object]) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **fields}, indent=1).encode("ascii"))


def read_record(path: Path) -> dict[str, object]:
    """Return a record's fields, or {} if there is no file. Raises ValueError if the record is damaged."""
    with disk_errors(path):
        try:
            record = json.loads(path.read_bytes())
        except FileNotFoundError:
            return {}
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise ValueError("it has no format version")
    if record.pop("format") > FORMAT:
        raise StorageError(f"{path} was written by a newer Resident LLM. Update the pack.")
    return record


@contextlib.contextmanager
def locked(path: Path, watcher: Watcher, waiting_for: str) -> Iterator[None]:
    """A lock across threads and processes, which the system releases if its holder dies."""
    import filelock  # imported here, to keep it out of ComfyUI's start

    lock = filelock.FileLock(path, thread_local=False)
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    while not lock.is_locked:
        watcher.check()
        with disk_errors(path), contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=POLL_SECONDS * 4)
        if not lock.is_locked:
            watcher.emit(Progress("wait", waiting_for))
    try:
        yield
    finally:
        lock.release()
