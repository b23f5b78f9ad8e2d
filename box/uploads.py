"""A model of the user's arrives in pieces. Its folder gets its real name only once its hash is right."""

import shutil
from pathlib import Path

from ..core import wire
from ..core.errors import StorageError
from ..core.events import Json
from ..core.storage import disk_errors, locked, rename
from ..core.watcher import Watcher
from ..llm_profiles import Snapshot
from ..models.sources.file_server import File
from ..models.sources.receiving import partial_of, require_disk, size_of
from ..targets.remote.own_files import content_hash


def take_piece(piece: wire.UploadPiece, uploads: Path, watcher: Watcher) -> Json:
    """Store a piece. Returns the file's number and the position that are wanted next, or None when all is there."""
    whole = uploads / piece.folder
    partial = partial_of(whole)
    files = tuple(File(*file) for file in piece.files)
    with locked(uploads / ".lock", watcher, "another upload"), disk_errors(partial):
        if all(size_of(whole / file.name) == file.size for file in files):
            return None
        arrived = sum(size_of(partial / file.name) for file in files)
        require_disk(piece.label, sum(file.size for file in files) - arrived, uploads)
        path = partial / files[piece.file].name
        if piece.position == size_of(path):  # a mismatch means that another machine is sending the same model
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as stream:
                stream.write(piece.data)
        for number, file in enumerate(files):
            if not (partial / file.name).exists() or size_of(partial / file.name) < file.size:
                return [number, size_of(partial / file.name)]
        if content_hash(Snapshot(piece.label, partial, files), watcher) != piece.digest:
            shutil.rmtree(partial)
            raise StorageError(f"{piece.label} arrived damaged, and was discarded. Run again to upload it afresh.")
        shutil.rmtree(whole, ignore_errors=True)  # a copy that has lost a file
        rename(partial, whole)
        return None
