"""Keeps `metadata.jsonl` up to date after every step, and gives each caption a row for write_metadata."""

import contextlib
from collections.abc import Iterable, Mapping

from ..core.errors import InputError, StorageError
from .items import folders_in
from .metadata_mirror import Mirror
from .metadata_rows import MetadataRow, fault_in, joined, rows_of
from .picture import Picture
from .store import Store
from .versions import METADATA, Step


def follow(store: Store, *, in_all_subfolders: bool = False) -> list[str]:
    """Updates each metadata file at the end of a step. The captions are saved by then, so failures return as notes."""
    notes = []
    for folder, names in folders_in(store.dataset.output, recursive=in_all_subfolders or store.dataset.recursive):
        if METADATA in names:
            try:
                with store.writing_metadata_in(folder):
                    Mirror(store, folder).follow()
                if fault := fault_in(rows_of(store.bytes_of(folder / METADATA))):
                    notes.append(f"In {METADATA}, {fault}")
            except (InputError, StorageError) as error:
                notes.append(f"{METADATA} does not have the change yet. {error}")
    return notes


def export(store: Store, captions: Mapping[str, str], step: Step) -> None:
    """Gives each caption a row. Every row and column stays. Of rows that share a name, the first gets the caption."""
    with store.writing_metadata_in(store.dataset.output):
        _adopt_unknown(store, captions)
        Mirror(store, store.dataset.output).follow()
        stored = store.read(store.dataset.output / METADATA)
        old_rows = rows_of(stored.data)
        if fault := fault_in(old_rows):
            raise InputError(fault)
        left = dict(captions)
        rows = []
        for row in old_rows:
            rows.append(row.changed(row.name, left.pop(row.name)) if row.name in left else row)
        rows += [MetadataRow.of({"file_name": name, "text": text}) for name, text in left.items()]
        if rows != old_rows:
            store.write_metadata(stored, joined(rows, like=stored.data), step)


def _adopt_unknown(store: Store, names: Iterable[str]) -> None:
    """Adds the user's own captions to the record, so that their rows follow them too."""
    for name in names:
        item = store.dataset.item(name)
        with contextlib.suppress(InputError):
            stored = store.read(item.caption, Picture(item))
            if not (stored.version and stored.version.name == item.caption.name and stored.is_as_noted):
                store.adopt(stored, stored.caption)
