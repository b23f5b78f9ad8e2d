"""Hands a caption's history to another folder's record, when it has been moved there with its picture."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import InputError, StorageError
from .picture import Picture
from .renames import is_set_aside
from .store import Store, is_a_captions_name
from .versions import Version


@dataclass(frozen=True)
class _Absent:
    """A history whose picture and caption have both left their folder."""

    folder: Path
    lineage: Sequence[Version]


def follow_moves(store: Store) -> None:
    by_stamp = defaultdict(list)  # a move keeps a file's size and time
    for folder in store.recorded_folders(store.dataset.output):
        with contextlib.suppress(InputError, StorageError):  # whatever reads that folder reports it
            for absent in _absent_from(store, folder):
                by_stamp[absent.lineage[0].stamp].append(absent)
    if not by_stamp:
        return
    for item in replace(store.dataset, recursive=True).items():
        with contextlib.suppress(InputError, StorageError):
            picture = Picture(item)
            for absent in list(by_stamp.get(picture.stamp, ())):
                path = item.caption.with_suffix(os.path.splitext(absent.lineage[0].name)[1])
                if _has_moved_to(store, path, absent, picture):
                    _hand_over(store, absent, path)
                    by_stamp[picture.stamp].remove(absent)


def _absent_from(store: Store, folder: Path) -> Iterator[_Absent]:
    pictures = store.pictures_for(folder)
    for name, lineage in store.lineages_not_sorted_out(store.record(folder)).items():
        is_here = not is_set_aside(name) and (Path(name).stem in pictures or os.path.lexists(folder / name))
        if not is_here and is_a_captions_name(os.path.basename(name)):
            yield _Absent(folder, lineage)


def _has_moved_to(store: Store, path: Path, absent: _Absent, picture: Picture) -> bool:
    if path.parent == absent.folder or not os.path.exists(path):
        return False
    return picture.digest == absent.lineage[0].picture and not store.record(path.parent).versions_of(path.name)


def _hand_over(store: Store, absent: _Absent, path: Path) -> None:
    """Moves a history to the new record. The old one lets go last, so a kill leaves it in both and not in neither."""
    oldest_first = list(reversed(absent.lineage))
    contents = [store.record(absent.folder).content(version) for version in oldest_first]
    depth = len(path.parent.relative_to(store.dataset.output).parts)
    new_ids: dict[int, int] = {}
    with store.writing_in(path.parent), store.record(path.parent).all_or_nothing():
        for version, content in zip(oldest_first, contents, strict=True):
            moved = replace(version, name=path.name, depth=depth, reverts=new_ids.get(version.reverts, 0))
            new_ids[version.id] = store.record(path.parent).note(moved, content).id
    with store.writing_in(absent.folder), store.record(absent.folder).all_or_nothing():
        for version in oldest_first:
            store.record(absent.folder).forget(version)
