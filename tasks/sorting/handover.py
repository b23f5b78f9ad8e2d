"""Gives a dropped duplicate's hand-written caption to the twin that stays, as a step that can be taken back."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import InputError
from ...dataset.items import media_names, stem_key
from ...dataset.parts import Caption
from ...dataset.picture import Picture
from ...dataset.store import Store, is_a_captions_name
from ...dataset.stored import Stored
from ...dataset.text import required_text
from ...dataset.undo import Steps
from ...dataset.versions import HANDOVER
from .move_list import Entry
from .verdicts import SortVerdict


class Handover:
    def __init__(self, store: Store, dropped: Sequence[SortVerdict]) -> None:
        self._store = store
        # A twin that shares its caption's name with another picture would give that one the text too.
        stems = Counter(map(stem_key, media_names(store.dataset.folder, store.dataset.recursive)))
        self._twins = {one.name: one.twin for one in dropped if one.twin and stems[stem_key(one.twin)] == 1}
        self._step = store.new_step(HANDOVER)

    def planned(self, entries: Sequence[Entry]) -> list[Entry]:
        """Gives each entry that has a caption to hand over the id of its own step."""
        return [
            entry.model_copy(update={"handover": self._step.id + at}) if self._has_one(entry) else entry
            for at, entry in enumerate(entries)
        ]

    def make(self, entry: Entry) -> list[str]:
        """Gives the names of the captions that it wrote."""
        step = replace(self._step, id=entry.handover, detail=f"of {entry.name}'s caption")
        written = []
        for source, target in self._pairs(entry) if entry.handover else ():
            self._store.write(target, Caption(base=required_text(source.data, source.path.name)), step)
            written.append(target.path.relative_to(self._store.dataset.folder).as_posix())
        return written

    def _has_one(self, entry: Entry) -> bool:
        try:
            return any(self._pairs(entry))
        except InputError:  # `make` raises it again, and the image then stays
            return True

    def _pairs(self, entry: Entry) -> Iterator[tuple[Stored, Stored]]:
        """Finds each caption with a person's words, where the twin's has none."""
        if entry.name not in self._twins:
            return
        dataset = self._store.dataset
        dropped = dataset.item(entry.name)
        twin = dataset.item(self._twins[entry.name])
        for name in map(Path, entry.companions):
            if is_a_captions_name(name.name) and name.stem == dropped.path.stem and name.suffix != ".json":
                source = self._store.read(dataset.folder / name, Picture(dropped))
                target = self._store.read(twin.path.with_suffix(name.suffix), Picture(twin))
                if _is_a_persons(source) and not _is_a_persons(target):
                    yield source, target


def _is_a_persons(stored: Stored) -> bool:
    return stored.has_text and bool(stored.caption.base or not stored.caption.pieces)


def take_back_handovers(store: Store, entries: Sequence[Entry]) -> None:
    """Undoes the entries' handovers, except where a caption has been edited since."""
    if step_ids := [entry.handover for entry in entries if entry.handover]:
        history = Steps(store, only_shown=False)
        for step_id in step_ids:
            with contextlib.suppress(InputError):
                history.take_back(history.named(str(step_id)))
