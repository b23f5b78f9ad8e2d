"""Moves dropped images to FOLDER-rejected with all that belongs to them, and back. Nothing is deleted or overwritten.

A list in that folder is written before any file moves, so that the next move or undo mends what a kill left.
"""

import contextlib
import filecmp
import functools
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import InputError, StorageError
from ...core.storage import disk_errors, move_whole, sweep, write_atomically
from ...dataset import metadata_file
from ...dataset.items import MOVE_LIST, companions_in, folders_in, media_names, stem_key, subject_of
from ...dataset.metadata_rows import MetadataRow, joined, rows_of
from ...dataset.report_lines import named
from ...dataset.store import Store
from ...dataset.text import encoded
from ...dataset.versions import METADATA
from ...media.files import is_inside, resolved
from .handover import Handover, take_back_handovers
from .move_list import Entry, Row, entries_in, write_entries
from .verdicts import SortVerdict


@dataclass
class Moved:
    folder: Path  # where the files went
    is_back: bool = False
    names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be done
    handed_over: list[str] = field(default_factory=list)  # names of the captions that a dropped twin gave its text

    def __str__(self) -> str:
        done = f"Brought {len(self.names)} back to" if self.is_back else f"Moved {len(self.names)} to"
        lines = [f"{done} {self.folder}, with their captions and masks."]
        if self.handed_over:
            lines.append(f"Your own caption of a dropped twin is now also in {named(self.handed_over)}.")
        return encoded("\n".join([*lines, *self.notes])).decode()


def _folder_for(source: Path) -> Path:
    """Names the folder for dropped files.

    kohya's scripts would train on `10_name-rejected`, so that name is kept only where a list lies already.
    """
    usual = source.parent / f"{source.name}-rejected"
    looks_like_a_set = subject_of(source) != source.name
    return source.parent / f"rejected-{source.name}" if looks_like_a_set and not (usual / MOVE_LIST).exists() else usual


class Rejects:
    """The folder of a dataset's dropped files. The caller holds the dataset's lock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._source = store.dataset.folder
        self.folder = _folder_for(self._source)

    @property
    def is_allowed(self) -> bool:
        allowed = self._store.dataset.allowed
        return bool(self._source.name) and (allowed is None or is_inside(self.folder, allowed))

    @property
    def refusal(self) -> str:
        """Why files may not be moved, or blank if they may."""
        if self.is_allowed:
            return ""
        return (
            f"Dropped files would go to {self.folder}, outside the folders that a workflow may use. Put the images "
            f"in a subfolder, or allow {self._source.parent} in the LLM sidebar."
        )

    def require_allowed(self) -> None:
        if self.refusal:
            raise InputError(self.refusal)

    def names(self) -> list[str]:
        """Lists the images that have been moved to the folder."""
        entries = entries_in(self.folder) if self.is_allowed else []
        return [entry.name for entry in entries if os.path.lexists(self.folder / entry.name)]

    def take(self, dropped: Sequence[SortVerdict]) -> Moved:
        self.require_allowed()
        self._remove_doubles()
        self._finish_earlier_moves()
        moved = Moved(self.folder, notes=metadata_file.follow(self._store))
        names = self._not_linked_to([verdict.name for verdict in dropped], moved)
        handover = Handover(self._store, dropped)
        planned = handover.planned(self._with_their_rows(list(self._planned(names, moved))))
        if planned:
            listed = {entry.name: entry for entry in entries_in(self.folder)}
            merged = [entry.joined_with(listed.pop(entry.name, None)) for entry in planned]
            write_entries(self.folder, [*listed.values(), *merged])
        for entry in planned:
            captions = [self._source / name for name in entry.companions]
            try:
                moved.handed_over += handover.make(entry)
                self._store.note_sorted_out(captions)
                self._move_all([entry.name, *entry.companions], self._source, self.folder)
                moved.names.append(entry.name)
            except (InputError, StorageError) as error:
                self._store.note_brought_back(captions)
                moved.notes.append(f"{entry.name} stays. {error} If another program has it open, close that.")
        gone = set(moved.names)
        self._remove_rows([row for entry in planned if entry.name in gone for row in entry.rows])
        if moved.handed_over:
            moved.notes += metadata_file.follow(self._store)
        return moved

    def bring_back(self, names: Collection[str] | None = None) -> Moved:
        """Moves the named images back, or all of them."""
        self.require_allowed()
        entries = entries_in(self.folder)
        if not entries:
            raise InputError(f"There is nothing to undo: no sorting has moved files to {self.folder}.")
        self._remove_doubles()
        moved = Moved(self._source, is_back=True)
        back = [
            entry
            for entry in reversed(entries)
            if (names is None or entry.name in names) and self._return(entry, moved)
        ]
        self._restore_rows([row for entry in back if os.path.lexists(self._source / entry.name) for row in entry.rows])
        take_back_handovers(self._store, [entry for entry in back if os.path.lexists(self._source / entry.name)])
        done = {entry.name for entry in back}
        write_entries(self.folder, [entry for entry in entries if entry.name not in done])
        moved.notes += metadata_file.follow(self._store, in_all_subfolders=True)
        return moved

    def _remove_doubles(self) -> None:
        """Removes the second copy that a kill has left of a file on its way between two disks."""
        names = [name for entry in entries_in(self.folder) for name in (entry.name, *entry.companions)]
        for folder in {(self.folder / name).parent for name in names}:
            self._store.dataset.require_inside(folder)
            sweep(folder)
        for name in names:
            with disk_errors(self.folder / name):
                if _is_a_double(self.folder / name, of=self._source / name):
                    (self.folder / name).unlink()

    def _finish_earlier_moves(self) -> None:
        """Sends after each image that has gone the files and rows that a kill left behind."""
        at_home = set(map(stem_key, media_names(self._source, recursive=True)))
        gone = [
            entry
            for entry in entries_in(self.folder)
            if os.path.lexists(self.folder / entry.name) and not os.path.lexists(self._source / entry.name)
        ]
        for entry in (entry for entry in gone if stem_key(entry.name) not in at_home):
            behind = [name for name in entry.companions if os.path.lexists(self._source / name)]
            behind = [name for name in behind if not os.path.lexists(self.folder / name)]
            self._store.note_sorted_out([self._source / name for name in behind])
            self._move_all(behind, self._source, self.folder)
        self._remove_rows([row for entry in gone for row in entry.rows])

    def _not_linked_to(self, names: Sequence[str], moved: Moved) -> list[str]:
        """Leaves a file in place if an image that stays is a link to it."""
        staying = (self._source / name for name in set(media_names(self._source, recursive=True)).difference(names))
        targets = {resolved(path) for path in staying if path.is_symlink()}
        if needed := [name for name in names if self._source / name in targets]:
            moved.notes.append(f"Not moved, since an image that stays is a link to it: {named(needed)}.")
        return [name for name in names if name not in needed]

    def _planned(self, names: Sequence[str], moved: Moved) -> Iterator[Entry]:
        """Yields an entry for each image. A shared caption goes only with its last image, and a linked one stays."""
        companions = functools.cache(companions_in)
        sharing = defaultdict(set)
        for name in media_names(self._source, self._store.dataset.recursive):
            sharing[stem_key(name)].add(name)
        files = (folder / file for folder, names in folders_in(self._source, recursive=True) for file in names)
        linked_to = {resolved(path) for path in files if path.is_symlink()}
        blocked = []
        for name in names:
            path = self._source / name
            own = companions(path.parent).get(stem_key(path.name), []) if sharing[stem_key(name)] <= {name} else []
            own = [file for file in own if file not in linked_to]
            entry = Entry(name=name, companions=[file.relative_to(self._source).as_posix() for file in own])
            if any(os.path.lexists(self.folder / file) for file in (name, *entry.companions)):
                blocked.append(name)
            else:
                sharing[stem_key(name)].discard(name)
                yield entry
        if blocked:
            moved.notes.append(f"Not moved, since {self.folder.name} has that name already: {named(blocked)}.")

    def _return(self, entry: Entry, moved: Moved) -> bool:
        """Moves an entry's files back, and tells whether nothing of it is left to bring back."""
        files = [name for name in (*entry.companions, entry.name) if os.path.lexists(self.folder / name)]
        if not any(os.path.lexists(folder / entry.name) for folder in (self.folder, self._source)):
            return True  # the user has deleted the image, so its caption is of no use
        taken = [name for name in files if os.path.lexists(self._source / name)]
        if entry.name in files:  # a caption of its name that has come since is another image's
            taken += [name for name in entry.companions if name not in files and self._is_anothers(name, entry)]
        if taken:
            moved.notes.append(f"{entry.name} stays in {self.folder.name}, since there is a new {taken[0]}.")
            return False
        try:
            self._move_all(files, self.folder, self._source)
        except StorageError as error:
            moved.notes.append(f"{entry.name} stays in {self.folder.name}. {error}")
            return False
        self._store.note_brought_back([self._source / name for name in entry.companions])
        if entry.name in files:
            moved.names.append(entry.name)
        return True

    def _is_anothers(self, companion: str, entry: Entry) -> bool:
        folder = (self._source / entry.name).parent
        if not os.path.lexists(self._source / companion):
            return False
        return stem_key(Path(entry.name).name) in map(stem_key, media_names(folder, recursive=False))

    def _move_all(self, names: Sequence[str], source: Path, target: Path) -> None:
        """Moves all the files, or none of them."""
        with contextlib.ExitStack() as on_error:
            for name in names:
                self._move(source / name, target / name)
                on_error.callback(self._move, target / name, source / name)
            on_error.pop_all()

    def _move(self, source: Path, target: Path) -> None:
        for path in (source, target):
            self._store.dataset.require_inside(path.parent)
        with disk_errors(source):
            target.parent.mkdir(parents=True, exist_ok=True)
            move_whole(source, target)

    def _with_their_rows(self, entries: list[Entry]) -> list[Entry]:
        """Adds each entry's metadata rows, since a row whose picture has gone would fail a trainer."""
        rows = defaultdict(list)
        for folder in {folder for entry in entries for folder in Path(entry.name).parents}:
            file = (folder / METADATA).as_posix()
            data = self._store.bytes_of(self._source / file) or b""
            ending = "\r\n" if b"\r\n" in data else ""
            for at, row in enumerate(rows_of(data)):
                rows[(folder / row.name).as_posix()].append(Row(file=file, at=at, line=row.line, ending=ending))
        return [entry.model_copy(update={"rows": rows[entry.name]}) for entry in entries]

    def _remove_rows(self, rows: Sequence[Row]) -> None:
        for file in {row.file for row in rows}:
            lines = {row.line for row in rows if row.file == file}
            with self._editing(file) as present:
                present[:] = [row for row in present if row.line not in lines]

    def _restore_rows(self, rows: Sequence[Row]) -> None:
        for file, ending in {row.file: row.ending for row in rows}.items():
            with self._editing(file, ending) as present:
                listed = {row.name for row in present}
                for row in sorted((row for row in rows if row.file == file), key=lambda row: row.at):
                    if MetadataRow.read(row.line).name not in listed:
                        present.insert(row.at, MetadataRow.read(row.line))

    @contextlib.contextmanager
    def _editing(self, file: str, ending: str = "") -> Iterator[list[MetadataRow]]:
        path = self._source / file
        with self._store.writing_metadata_in(path.parent):
            data = self._store.bytes_of(path)
            rows = rows_of(data)
            yield rows
            if data is not None and rows != rows_of(data):
                write_atomically(path, joined(rows, like=data or ending.encode()), makes_folder=False)


def _is_a_double(path: Path, of: Path) -> bool:
    if path.is_symlink() and of.is_symlink():
        return path.readlink() == of.readlink()
    return path.is_file() and of.is_file() and not path.samefile(of) and filecmp.cmp(path, of, shallow=False)
