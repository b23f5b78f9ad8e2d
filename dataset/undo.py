"""Takes back a step of a dataset's history. That is a step too, so it can be taken back in turn."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import InputError
from .metadata_file import follow
from .metadata_mirror import Mirror
from .moves import follow_moves
from .picture import Picture
from .renames import is_set_aside
from .report_lines import named
from .store import ChangedError, Store, is_a_captions_name, is_ours
from .text import encoded, fingerprint
from .versions import EXPORTS, GONE, METADATA, UNDO, Step, Version, in_force


@dataclass(frozen=True)
class _Change:
    """What a step did to one file."""

    path: Path
    name: str  # the path inside the dataset
    version: Version
    lineage: Sequence[Version]
    later: Sequence[Version]  # the versions in force that touched the file afterwards

    @property
    def is_superseded(self) -> bool:
        """Whether a later step must be taken back first, since the file may read the same by that step's work."""
        write_id = self.version.reverts
        if write_id and not any(each.id == write_id for each in self.later):
            return False  # bringing a write back puts it on top of all others
        writes = [each for each in self.later if not each.reverts and each.id != write_id]
        return any(self.version.name == METADATA or each.after == self.version.after for each in writes)


@dataclass
class Undoing:
    """What taking a step back would do, or did. Files go by today's names."""

    step: Step
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[_Change] = field(default_factory=list)

    def add(self, change: _Change) -> None:
        self.changes.append(change)
        names = self.removed if change.version.before is None else self.restored
        names.append(change.name)

    def __str__(self) -> str:
        others = (METADATA, *EXPORTS.values())
        restored = sum(is_a_captions_name(Path(name).name) for name in self.restored)
        removed = sum(is_a_captions_name(Path(name).name) for name in self.removed)
        lines = [f"Undid {self.step}: restored {restored}, removed {removed}."]
        if METADATA in self.restored:
            lines.append(f"{METADATA} has its earlier rows again.")
        lines += [f"{name} is as it was before." for name in EXPORTS.values() if name in self.restored]
        lines += [f"{name} is removed too." for name in others if name in self.removed]
        if self.kept:
            lines.append(f"Changed or moved since, and so kept ({len(self.kept)}): {named(self.kept)}.")
        return encoded("\n".join([*lines, *self.notes])).decode()


class Steps:
    """The steps that can be taken back. With `only_shown`, it keeps to the dataset's extension and its subfolders."""

    def __init__(self, store: Store, only_shown: bool) -> None:
        self._store = store
        self._only_shown = only_shown
        self._pictures_for = functools.cache(store.pictures_for)
        self._mirrors: dict[Path, Mirror] = {}
        self._changes: defaultdict[int, list[_Change]] = defaultdict(list)
        self._steps: dict[int, Step] = {}
        follow_moves(store)
        for folder in store.recorded_folders(store.dataset.output):
            self._read(folder)

    def undoings(self) -> Iterator[Undoing]:
        """Yields what can be undone, the newest first. A step with nothing left to take back is passed over."""
        for step_id in sorted(self._steps, reverse=True):
            undoing = self._undoing(self._steps[step_id])
            if undoing.changes:
                yield undoing

    def last(self) -> Undoing | None:
        """Plans the undo of the last step that is no undo, so that undoing again goes further back."""
        return next((undoing for undoing in self.undoings() if undoing.step.kind != UNDO), None)

    def named(self, step_id: str) -> Undoing:
        """Plans the undo of the step with this id, or this shorter number."""
        step = next((step for step in self._steps.values() if step_id.strip() in (str(step.id), step.number)), None)
        if not step:
            raise InputError("That step has been undone already, or is not one of this folder's. Nothing was changed.")
        undoing = self._undoing(step)
        if not undoing.changes:
            raise InputError(f"Every file of {step} has changed since, so nothing was undone.")
        return undoing

    def _read(self, folder: Path) -> None:
        inside = folder.relative_to(self._store.dataset.output)
        for name, lineage in self._store.record(folder).lineages().items():
            versions = in_force(lineage)
            for at, version in enumerate(versions):
                # A step that was for one of the subfolders alone is not this folder's.
                if version.step and version.depth >= len(inside.parts):
                    shown_name = (inside / (version.written_as if is_set_aside(name) else name)).as_posix()
                    self._steps[version.step.id] = version.step
                    change = _Change(
                        path=folder / name, name=shown_name, version=version, lineage=lineage, later=versions[at + 1 :]
                    )
                    self._changes[version.step.id].append(change)

    def _undoing(self, step: Step) -> Undoing:
        undoing = Undoing(step)
        dataset = self._store.dataset
        if self._only_shown and step.extension != dataset.extension:
            return undoing
        changes = sorted(self._changes[step.id], key=lambda change: (change.name == METADATA, change.name))
        if self._only_shown and not dataset.recursive and any("/" in change.name for change in changes):
            # The metadata that such a step wrote is about the subfolders too.
            changes = [change for change in changes if "/" not in change.name and change.name != METADATA]
        for change in changes:
            if self._can_take_back(change):
                undoing.add(change)
            elif not self._is_back_already(change):
                undoing.kept.append(change.name)
        return undoing

    def _can_take_back(self, change: _Change) -> bool:
        version = change.version
        with contextlib.suppress(InputError):
            if not is_ours(version.name) or change.is_superseded:
                return False
            data = self._store.bytes_of(change.path)
            if data is None:
                return version.after == GONE or self._was_deleted_by_hand(change)
            if version.name == METADATA:
                return self._holds_its_rows(change, data)
            return fingerprint(data) == version.after
        return False

    def _is_back_already(self, change: _Change) -> bool:
        with contextlib.suppress(InputError):
            return is_ours(change.version.name) and self._store.bytes_of(change.path) == change.version.before
        return False

    def _was_deleted_by_hand(self, change: _Change) -> bool:
        """Tells whether a missing caption can get its earlier text back, as it can if its picture is still the same."""
        version = change.version
        if version.before is None or version.reverts:
            return False
        later = [each for each in change.lineage if each.id > version.id]
        if any(each.after == GONE and each.reverts < version.id for each in later):
            return False  # an undo went back past this version
        picture = self._picture_of(change)
        return picture is not None and picture.is_source_of(version)

    def _holds_its_rows(self, change: _Change, data: bytes) -> bool:
        if fingerprint(data) == change.version.after:
            return True
        if change.version.after == GONE:
            return False
        written = self._store.record(change.path.parent).content(change.version).caption.base
        return self._mirror(change.path.parent).is_the_same(encoded(written), data)

    def _mirror(self, folder: Path) -> Mirror:
        if folder not in self._mirrors:
            self._mirrors[folder] = Mirror(self._store, folder)
        return self._mirrors[folder]

    def _picture_of(self, change: _Change) -> Picture | None:
        return self._pictures_for(change.path.parent).get(change.path.stem)

    def take_back(self, plan: Undoing) -> Undoing:
        step = replace(self._store.new_step(UNDO, _detail_for(plan.step)), extension=plan.step.extension)
        done = Undoing(plan.step, kept=list(plan.kept))
        for change in plan.changes:
            try:
                self._take_back_file(change, step)
            except ChangedError:
                done.kept.append(change.name)
            else:
                done.add(change)
        return done

    def _take_back_file(self, change: _Change, step: Step) -> None:
        with self._store.writing_metadata_in(change.path.parent):
            stored = self._store.read(change.path)
            if not self._can_take_back(change):  # a person's editor does not wait for our locks
                raise ChangedError
            self._store.take_back(stored, change.version, step)


def undo(store: Store, step_id: str = "", *, only_shown: bool = False) -> Undoing:
    """Takes back the step that is named, or else the last."""
    with store.idle():
        history = Steps(store, only_shown)
        plan = history.named(step_id) if step_id else history.last()
        if not plan and any(history.undoings()):
            raise InputError("There is nothing to undo but an undo. --history lists it, and --step takes it back.")
        if not plan:
            raise InputError(
                f"There is nothing to undo in {store.dataset.output}. If the run had an output_folder, name that too."
            )
        try:
            done = history.take_back(plan)
        finally:
            notes = follow(store, in_all_subfolders=not only_shown)
        return replace(done, notes=notes)


def _detail_for(undone: Step) -> str:
    return "of an undo" if undone.kind == UNDO else f"of {undone.title}"
