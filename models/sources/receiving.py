"""Brings one file onto disk. It gets its real name only once its size and hash are right."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from ...core.errors import LLMError, StorageError
from ...core.settings import settings_path
from ...core.storage import rename
from ...core.values import GIB, gib
from .file_server import File, FileServer

Advance = Callable[[str, int], None]  # a stage, and the position in the file
_SPARE_DISK = GIB // 4
_BLOCK_BYTES = 4 * 2**20
_SHA1_DIGITS = 40


def partial_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.part")


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def require_disk(label: str, size: int, folder: Path) -> None:
    absolute = folder.absolute()
    existing = next(path for path in (absolute, *absolute.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if size + _SPARE_DISK > free:
        raise StorageError(
            f"{label} needs {gib(size)} in {folder}, and the disk has {gib(free)} free. "
            f"Free some space, or set home in {settings_path()} to a folder on another disk."
        )


def blocks(path: Path, advance: Advance) -> Iterator[bytes]:
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            advance("verify", stream.tell())
            yield block


def matches(path: Path, file: File, advance: Advance) -> bool:
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    if not file.digest:
        return True
    digest = _hasher(file)
    for block in blocks(path, advance):
        digest.update(block)
    return digest.hexdigest() == file.digest


def receive(
    target: Path, file: File, server: FileServer, rest: Callable[[int], Iterator[bytes]], advance: Advance
) -> None:
    """Complete and verify a partial file, and give it its real name. `rest` yields the file from a position on."""
    partial = partial_of(target)
    try:
        # Bytes left by an earlier run may be bad, so a resumed file gets one clean try as well.
        tries = 2 if partial.exists() else 1
        for _ in range(tries):
            if size_of(partial) > file.size:
                partial.unlink()
            if _complete(partial, file, rest(size_of(partial)), advance):
                break
            partial.unlink()
        else:
            raise server.wrong_hash_error(
                f"{file.name} of {server.subject} arrived with the wrong hash and was discarded. Try again; "
                "if it happens again, check for a proxy or mirror that alters downloads."
            )
    except (LLMError, OSError):
        if not size_of(partial):  # what has arrived is kept for the next run
            partial.unlink(missing_ok=True)
        raise
    rename(partial, target)  # if this alone fails, the whole file is still there for the next run


def _hasher(file: File) -> "hashlib._Hash":
    if len(file.digest) == _SHA1_DIGITS:  # as git hashes a file
        return hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    return hashlib.sha256()


def _complete(partial: Path, file: File, rest: Iterator[bytes], advance: Advance) -> bool:
    digest = _hasher(file)
    if partial.exists():
        for block in blocks(partial, advance):
            digest.update(block)
    with partial.open("ab") as stream:
        for chunk in rest:
            stream.write(chunk)
            digest.update(chunk)
            advance("download", stream.tell())
        stream.flush()
        os.fsync(stream.fileno())
    return size_of(partial) == file.size and file.digest in ("", digest.hexdigest())
