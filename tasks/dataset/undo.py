"""Takes back the last step that changed a folder's captions: a run, or a replacement in Review."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...core.errors import InputError
from ...core.storage import disk_errors, write_atomically
from ...media.files import resolved
from .files import folders_in
from .options import CAPTION_EXTENSION
from .record import RECORD, Record, Step, Version
from .report import named
from .store import METADATA, Store
from .text import fingerprint


@dataclass
class Undone:
    step: Step
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        restored, removed = (sum(name != METADATA for name in names) for names in (self.restored, self.removed))
        lines = [f"Undid {described(self.step)}: restored {restored}, removed {removed}."]
        if METADATA in self.restored:
            lines.append(f"{METADATA} is as it was too. A run with write_metadata on gives it your corrections.")
        if self.kept:
            lines.append(f"Changed since, and so kept ({len(self.kept)}): {named(self.kept)}.")
        return "\n".join(lines).encode("utf-8", "replace").decode()


def described(step: Step) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(step.id // 10**9))
    return f"the {'run' if step.kind == 'run' else 'replacement'} of {when}"


def last_step(store: Store) -> Step | None:
    """A step that was for one of the subfolders alone is not this folder's."""
    steps = (record.last_step(least_depth=depth) for record, depth in _records(store))
    return max(filter(None, steps), key=lambda step: step.id, default=None)


def files_in(store: Store, step: Step) -> int:
    return sum(len({version.name for version in record.versions_in(step)}) for record, _ in _records(store))


def undo(store: Store) -> Undone:
    with store.idle():
        for record, _ in _records(store):
            with store.writing_in(record.folder), contextlib.suppress(InputError):
                store.settle(record, [version for version in record.unlanded() if _is_ours(version.name)])
        if (step := last_step(store)) is None:
            raise InputError(
                f"There is nothing to undo in {store.dataset.output}. If the run had an output_folder, name that too."
            )
        undone = Undone(step)
        for record, _ in _records(store):
            for version in record.versions_in(step):
                with store.writing_in(record.folder):
                    _take_back(store, record, version, undone)
        return undone


def _take_back(store: Store, record: Record, version: Version, undone: Undone) -> None:
    path = record.folder / version.name
    name = (record.folder.relative_to(store.dataset.output) / version.name).as_posix()
    if not _is_ours(version.name) or not _is_untouched(store, record, version):
        record.keep_for_good(version)
        undone.kept.append(name)
        return
    record.set_landed(version, False)  # so that a kill before it is forgotten is settled like any other
    if version.before is None:
        with disk_errors(path):
            resolved(path).unlink(missing_ok=True)
    else:
        write_atomically(path, version.before)
    record.forget(version)
    (undone.removed if version.before is None else undone.restored).append(name)


def _is_untouched(store: Store, record: Record, version: Version) -> bool:
    """A caption that was deleted since has nothing to lose."""
    with contextlib.suppress(InputError):
        data = store.bytes_of(record.folder / version.name)
        return fingerprint(data) == version.after or data is None
    return False


def _is_ours(name: str) -> bool:
    """The record may have come with someone else's dataset."""
    is_plain = os.path.basename(name) == name and "\0" not in name and (os.name != "nt" or ":" not in name)
    return is_plain and (name == METADATA or bool(CAPTION_EXTENSION.fullmatch(os.path.splitext(name)[1][1:])))


def _records(store: Store) -> Iterator[tuple[Record, int]]:
    for folder, names in folders_in(store.dataset.output, recursive=True):
        if RECORD in names:
            yield store.record(folder), len(folder.relative_to(store.dataset.output).parts)
