"""Reads and writes caption files, and keeps their record true to them."""

import contextlib
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..core import limits
from ..core.errors import InputError, StorageError
from ..core.events import Event
from ..core.storage import disk_errors, locked, sweep, write_atomically
from ..core.watcher import Watcher
from ..media.files import resolved
from .items import Dataset, Item, folders_in
from .options import CAPTION_EXTENSION
from .parts import Caption
from .picture import Picture
from .record import RECORD, Record
from .renames import Place, new_names
from .stored import Stored
from .text import digest, encoded, fingerprint, read_bytes
from .versions import GONE, METADATA, TRAINER_FILES, Content, Step, Version

# The kinds of mark.
FAILED = "failed"
TO_REDO = "redo"
_SORTED_OUT = "sorting/away"  # the name under which the record marks each caption that sorting has moved aside


class ChangedError(InputError):
    """The file is no longer what it was when it was read."""


class MovedError(StorageError):
    """A folder is no longer where it was."""


class Store(contextlib.AbstractContextManager["Store"]):
    def __init__(self, dataset: Dataset, watcher: Watcher) -> None:
        self.dataset = dataset
        self._watcher = watcher
        self._record = Record(dataset.output)
        self._caught_up: set[Path] = set()
        self._locked: set[Path] = set()
        self._written_in: set[Path] = set()

    def __exit__(self, *error: object) -> None:
        self._record.close()

    def record(self, folder: Path) -> Record:
        """Returns a folder's record. Only one is open at a time, since a dataset may have thousands of folders."""
        if folder != self._record.folder:
            self.dataset.require_inside(folder)
            self._record.close()
            self._record = Record(folder)
        if folder not in self._caught_up:
            self._catch_up(self._record)
            self._caught_up.add(folder)
        return self._record

    def recorded_folders(self, root: Path) -> list[Path]:
        return [folder for folder, names in folders_in(root, recursive=True) if RECORD in names]

    def pictures_for(self, folder: Path) -> dict[str, Picture]:
        """Returns the pictures whose captions belong in the folder, by their names without the extension."""
        return {item.path.stem: Picture(item) for item in self.dataset.items_for(folder) if not item.shares_with}

    def new_step(self, kind: str, detail: str = "") -> Step:
        last = self.record(self.dataset.output).last_step_id()  # another machine's clock may have been ahead
        return Step(id=max(time.time_ns(), last + 1), kind=kind, extension=self.dataset.extension, detail=detail)

    def bytes_of(self, path: Path) -> bytes | None:
        self.dataset.require_inside(path)
        return read_bytes(path, limits.DOCUMENT_BYTES if path.name == METADATA else limits.CAPTION_BYTES)

    def read(self, path: Path, picture: Picture | None = None) -> Stored:
        data = self.bytes_of(path)
        record = self.record(path.parent)
        written = (each for each in record.versions_of(path.name) if each.is_landed or each.before != data)
        version = next(written, None)
        if picture and data and not (version and version.after == fingerprint(data)):
            # A copy of a picture and its caption is known by the two together.
            version = next(filter(picture.is_source_of, record.versions_reading(fingerprint(data))), version)
        if not version:
            return Stored(path, data, picture)
        return Stored(path=path, data=data, picture=picture, version=version, content=record.content(version))

    def write(self, stored: Stored, caption: Caption, step: Step, text: str | None = None) -> None:
        """Writes a caption. `text` is for one whose parts do not join to exactly what is wanted."""
        data = encoded(caption.text if text is None else text)
        content = Content(caption=caption, earlier=stored.caption, original=stored.original)
        self._put(stored, data, self._version(stored, fingerprint(data), step), content)

    def write_metadata(self, stored: Stored, data: bytes, step: Step) -> None:
        content = Content(caption=Caption(base=data.decode("utf-8-sig")), earlier=stored.caption, original=None)
        self._put(stored, data, self._version(stored, fingerprint(data), step), content)

    def write_export(self, stored: Stored, data: bytes, step: Step) -> None:
        content = Content(caption=Caption(), earlier=Caption(), original=None)
        self._put(stored, data, self._version(stored, fingerprint(data), step), content)

    def take_back(self, stored: Stored, version: Version, step: Step) -> None:
        undone = self.record(stored.path.parent).content(version)
        undo = replace(
            version,
            written_as=stored.path.name,
            before=stored.data,
            after=GONE if version.before is None else fingerprint(version.before),
            step=step,
            reverts=version.reverts or version.id,
            is_landed=False,
        )
        content = Content(caption=undone.earlier, earlier=stored.caption, original=undone.original)
        self._put(stored, version.before, undo, content)

    def adopt(self, stored: Stored, caption: Caption) -> None:
        """Tells the record what a file holds, without touching it."""
        version = replace(self._version(stored, fingerprint(stored.data), step=None), is_landed=True)
        content = Content(caption=caption, earlier=Caption(), original=stored.original)
        with self.writing_in(stored.path.parent):
            self.record(stored.path.parent).note(version, content)

    def mark(self, item: Item, kind: str, detail: str) -> None:
        self.make_folder_for(item)
        with self.writing_in(item.caption.parent):
            self.record(item.caption.parent).mark(item.caption.name, kind, detail)

    def marks(self, item: Item) -> dict[str, str]:
        return self.record(item.caption.parent).marks(item.caption.name)

    def note_sorted_out(self, paths: Iterable[Path]) -> None:
        """Marks captions that sorting moves aside, so that a duplicate that stayed is not taken for their new name."""
        for path in paths:
            if is_a_captions_name(path.name) and self.record(path.parent).versions_of(path.name):
                with self.writing_in(path.parent):
                    self.record(path.parent).mark(_SORTED_OUT, digest(path.name), "")

    def note_brought_back(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if digest(path.name) in self.record(path.parent).marks(_SORTED_OUT):
                with self.writing_in(path.parent):
                    self.record(path.parent).unmark_kind(_SORTED_OUT, digest(path.name))

    def lineages_not_sorted_out(self, record: Record) -> dict[str, list[Version]]:
        """Returns the record's lineages, except those whose files sorting has moved aside."""
        sorted_out = record.marks(_SORTED_OUT)
        return {
            name: lineage
            for name, lineage in record.lineages().items()
            if digest(name) not in sorted_out or os.path.lexists(record.folder / name)
        }

    def require_in_place(self, item: Item) -> None:
        written_in = [folder for folder in (self.dataset.output, item.caption.parent) if folder in self._written_in]
        for folder in (self.dataset.folder, item.path.parent, *written_in):
            if not os.path.isdir(folder):
                raise MovedError(
                    f"{folder} was renamed, moved or deleted while it was being captioned. What was saved is in it. "
                    "Give the folder's new name, and run again to carry on."
                )

    def make_folder_for(self, item: Item) -> None:
        """Makes a caption's output folder.

        One that has gone is never made again, or captions would lose their pictures.
        """
        self.require_in_place(item)
        self.dataset.require_inside(item.caption.parent)
        with disk_errors(item.caption.parent):
            if not os.path.isdir(item.caption.parent) and self.dataset.output != self.dataset.folder:
                item.caption.parent.mkdir(parents=True, exist_ok=True)
        self._written_in |= {self.dataset.output, item.caption.parent}

    def require_writable(self, item: Item) -> None:
        folder = item.caption.parent
        self.require_in_place(item)
        with self.writing_in(folder):
            try:
                self.make_folder_for(item)
                write_atomically(folder / ".resident-llm-probe.tmp", bytes(64 * 1024), makes_folder=False)
            except StorageError as error:
                reason = getattr(error.__cause__, "strerror", error)
                raise StorageError(
                    f"Nothing can be saved in {folder}: {reason}. Make room, make it writable, or set output_folder."
                ) from error
            finally:
                sweep(folder)

    @contextlib.contextmanager
    def writing_in(self, folder: Path) -> Iterator[None]:
        """Locks a folder while one file is compared, noted and written."""
        with contextlib.ExitStack() as held:
            if folder not in self._locked:
                held.enter_context(locked(_lock(folder, "write"), Watcher(), ""))
                self._locked.add(folder)
                held.callback(self._locked.remove, folder)
            yield

    def writing_metadata_in(self, folder: Path) -> contextlib.AbstractContextManager[None]:
        """Locks a folder from reading its captions to writing their rows. Always take it before `writing_in`."""
        return locked(_lock(folder, "metadata"), Watcher(), "")

    def running(self) -> contextlib.AbstractContextManager[None]:
        """Locks the output folder for a whole run."""
        return locked(_lock(self.dataset.output, "run"), self._watcher, "another run in this folder")

    def idle(self) -> contextlib.AbstractContextManager[None]:
        def refuse(event: Event) -> None:
            raise InputError("This folder is being captioned. Stop that run, or let it finish.")

        return locked(_lock(self.dataset.output, "run"), Watcher(refuse), "")

    def _version(self, stored: Stored, after: str, step: Step | None) -> Version:
        name = stored.path.name
        depth = len(stored.path.parent.relative_to(self.dataset.output).parts)
        version = Version(name=name, written_as=name, before=stored.data, after=after, step=step, depth=depth)
        if not stored.picture:
            return version
        last = stored.version
        if last and last.stamp == stored.picture.stamp:  # the picture is unchanged, and need not be read again
            return replace(version, picture=last.picture, stamp=last.stamp, look=last.look)
        return replace(version, picture=stored.picture.digest, stamp=stored.picture.stamp, look=stored.picture.look)

    def _put(self, stored: Stored, data: bytes | None, version: Version, content: Content) -> None:
        path = stored.path
        with self.writing_in(path.parent):
            if self.bytes_of(path) != stored.data:
                raise ChangedError(f"{path.name} was changed meanwhile, and was left as it is.")
            record = self.record(path.parent)
            self._settle(record, record.versions_of(path.name))
            version = record.note(version, content)
            try:
                _write_or_remove(path, data)
            except StorageError:
                record.forget(version)
                raise
            record.land(version)
            record.unmark(path.name)

    def _catch_up(self, record: Record) -> None:
        """Follows what happened since the record was last open: renames, and writes that a kill cut short."""
        if record.is_read_only or not os.path.isdir(record.folder):
            return
        with self.writing_in(record.folder):
            sweep(record.folder)
            self._follow_renames(record)
            self._settle(record, record.unlanded())

    def _follow_renames(self, record: Record) -> None:
        by_extension: defaultdict[str, dict[str, list[Version]]] = defaultdict(dict)
        for name, lineage in self.lineages_not_sorted_out(record).items():
            if is_a_captions_name(os.path.basename(name)):
                by_extension[os.path.splitext(name)[1]][name] = lineage
        for extension, lineages in by_extension.items():
            if moves := new_names(lineages, self._places(record.folder, extension)):
                with record.all_or_nothing():
                    for old, new in moves.items():
                        record.rename(lineages[old], new)

    def _places(self, folder: Path, extension: str) -> list[Place]:
        def read(name: str) -> bytes | None:
            return self.bytes_of(folder / name)

        pictures = self.pictures_for(folder)
        with disk_errors(folder):
            captioned = [name.removesuffix(extension) for name in os.listdir(folder) if name.endswith(extension)]
        stems = sorted({*pictures, *captioned})
        return [Place(name=stem + extension, picture=pictures.get(stem), read=read) for stem in stems]

    def _settle(self, record: Record, versions: list[Version]) -> None:
        for version in versions:
            if version.is_landed or not is_ours(version.name):
                continue
            with contextlib.suppress(InputError):  # what cannot be read now is settled later
                if self.bytes_of(record.folder / version.name) == version.before:
                    record.forget(version)
                else:
                    record.land(version)


def redo_mark(data: bytes | None, list_digest: str = "") -> str:
    """Makes a mark that holds until the caption changes. With a list, it is only for a run with that list in `only`."""
    return fingerprint(data) + list_digest


def is_a_captions_name(name: str) -> bool:
    is_plain = os.path.basename(name) == name and "\0" not in name and (os.name != "nt" or ":" not in name)
    return is_plain and bool(CAPTION_EXTENSION.fullmatch(os.path.splitext(name)[1][1:]))


def is_ours(name: str) -> bool:
    """Tells whether we may write a file of this name. The record may have come with someone else's dataset."""
    return name in (METADATA, *TRAINER_FILES) or is_a_captions_name(name)


def _write_or_remove(path: Path, data: bytes | None) -> None:
    if data is None:
        with disk_errors(path):
            resolved(path).unlink(missing_ok=True)
    else:
        write_atomically(path, data, makes_folder=False)


def _lock(folder: Path, purpose: str) -> Path:
    """Names a lock file outside the dataset, which may be read-only or on a share without locks."""
    return Path(tempfile.gettempdir()) / f"resident-llm-{digest(os.path.normcase(folder), purpose)}.lock"
