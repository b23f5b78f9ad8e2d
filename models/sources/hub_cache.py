"""The user's Hugging Face cache, which is read and never written."""

import contextlib
import re
from pathlib import Path

from huggingface_hub import constants

from .file_server import File


def _repository_folder(repository: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"


def cached_file(repository: str, commit: str, file: File) -> Path | None:
    """Find a file in the cache, as a blob of any commit if need be. Only its size is checked, not its content."""
    folder = _repository_folder(repository)
    places = (folder / "snapshots" / commit / file.name, folder / "blobs" / (file.digest or "-"))
    return next((path.resolve() for path in places if path.is_file() and path.stat().st_size == file.size), None)


def cached_listing(repository: str, revision: str) -> tuple[str, list[File]] | None:
    """What the cache holds of a revision, for when the Hub is out of reach."""
    folder = _repository_folder(repository)
    ref = folder / "refs" / revision
    commit = ref.read_text("ascii", "replace").strip() if ref.is_file() else revision
    snapshot = folder / "snapshots" / commit
    if not re.fullmatch("[0-9a-f]{40}", commit) or not snapshot.is_dir():
        return None
    paths = sorted(path for path in snapshot.rglob("*") if path.is_file())
    return commit, [File(path.relative_to(snapshot).as_posix(), path.stat().st_size, _digest(path)) for path in paths]


def cached_snapshots() -> dict[str, Path]:
    """Map each cached repository to its snapshot of `main`, or else to its newest snapshot."""
    found = {}
    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*--*")):
        with contextlib.suppress(OSError, ValueError):
            ref = folder / "refs" / "main"
            main = ref.read_text("ascii").strip() if ref.is_file() else ""
            snapshot = max((folder / "snapshots").iterdir(), key=lambda path: (path.name == main, path.stat().st_mtime))
            repository = folder.name.removeprefix("models--").replace("--", "/", 1)
            found[repository] = snapshot
    return found


def _digest(path: Path) -> str:
    # Without links, as on Windows, the cache does not know a file's hash.
    name = path.readlink().name if path.is_symlink() else ""
    return name if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", name) else ""
