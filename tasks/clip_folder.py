"""Writes a video's shots into a folder. Each is there once, however often the video is split."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..core.encodings import encodable
from ..core.errors import InputError
from ..core.events import Progress
from ..core.storage import disk_errors
from ..core.watcher import Watcher
from ..media.clip_files import mark_of, write_clip
from .shots import Shot

_IDENTIFYING_BYTES = 2**20  # the bytes at a video's start that, with its size, tell it from another


def write_shots(source: Path, shots: Sequence[Shot], folder: Path, watcher: Watcher) -> list[Path]:
    """Writes each shot, and returns its file. A shot that the folder has, under whatever name, is not written again."""
    with disk_errors(source), source.open("rb") as file:
        video = hashlib.sha256(b"%d " % source.stat().st_size + file.read(_IDENTIFYING_BYTES)).hexdigest()[:16]
    marks = [f"Resident LLM: {video} from {shot.start:.3f} to {shot.end:.3f} s" for shot in shots]
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        there = {mark_of(path): path for path in folder.glob("*.mp4")}
    digits = max(len(str(len(shots))), 3)
    targets = [there.get(mark) or folder / f"{source.stem}-{at:0{digits}}.mp4" for at, mark in enumerate(marks, 1)]
    due = [entry for entry in zip(shots, marks, targets, strict=True) if entry[1] not in there]
    if taken := [target for *_, target in due if os.path.lexists(target)]:
        raise InputError(
            f"{taken[0]} is there already, as another clip, and may have a caption. Choose another folder."
        )
    for shot, mark, target in due:
        watcher.emit(Progress("save", encodable(target.name)))
        write_clip(source, target, shot.start, shot.end, watcher, mark=mark)
    return targets
