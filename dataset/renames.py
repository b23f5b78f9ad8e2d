"""Finds out which of a folder's captions are those that its record knows under other names."""

import contextlib
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..core.errors import InputError
from .picture import Picture, size_in
from .text import fingerprint
from .versions import Version

Lineage = Sequence[Version]  # one file's versions, the newest first


@dataclass
class Place:
    """A name that a caption has, or would have."""

    name: str
    picture: Picture | None
    read: Callable[[str], bytes | None]

    @functools.cached_property
    def text(self) -> str | None:
        """The fingerprint of the caption's file, or None if there is none to read."""
        with contextlib.suppress(InputError):
            data = self.read(self.name)
            if data is not None:
                return fingerprint(data)
        return None

    @functools.cached_property
    def stamp(self) -> str:
        with contextlib.suppress(InputError):
            return self.picture.stamp if self.picture else ""
        return ""

    @functools.cached_property
    def digest(self) -> str:
        with contextlib.suppress(InputError):
            return self.picture.digest if self.picture else ""
        return ""


def is_set_aside(name: str) -> bool:
    return "/" in name


def new_names(lineages: Mapping[str, Lineage], places: Iterable[Place]) -> dict[str, str]:
    """Maps old names to new, for captions of one extension. A history whose name another has taken is set aside."""
    matching = _Matching(lineages, places)
    matching.match()
    moves = {old: new for old, new in matching.found.items() if old != new}
    for taken in set(moves.values()) & matching.lineages.keys():
        moves[taken] = f"{lineages[taken][0].id}/{os.path.basename(taken)}"
    return moves


class _Matching:
    """Pairs histories with places, the surest signs first. `lineages` and `places` hold what is left."""

    def __init__(self, lineages: Mapping[str, Lineage], places: Iterable[Place]) -> None:
        self.lineages = dict(lineages)
        self.places = {place.name: place for place in places}
        self.found: dict[str, str] = {}
        self._sizes: set[str] = set()  # the sizes of the pictures that the unpaired histories are about

    def match(self) -> None:
        # The first two signs spare a dataset in which nothing has moved from being read.
        stamps = Counter(place.stamp for place in self.places.values())
        self._stay(lambda lineage, place: stamps[place.stamp] == 1 and _has_stamp(lineage, place))
        if not self.lineages:
            return
        texts = Counter(place.text for place in self.places.values())
        self._stay(lambda lineage, place: _has_text(lineage, place) and texts[place.text] == 1 and bool(place.stamp))
        self._stay(lambda lineage, place: _has_text(lineage, place) and _has_picture(lineage, place))

        # An edited caption stays with its picture, also when a copy of both has the text from before.
        known_texts = {text for lineage in self.lineages.values() for text in _texts(lineage)}
        self._stay(lambda lineage, place: place.text not in known_texts and _has_picture(lineage, place))

        self._move(_pictures_with_texts, self._picture_with_text)
        self._stay(_has_text)
        self._stay(_has_picture)
        self._move(_pictures, self._picture)
        self._move(_texts, lambda place: place.text, only_if_alone=True)

    def _stay(self, fits: Callable[[Lineage, Place], bool]) -> None:
        for name, lineage in list(self.lineages.items()):
            if name in self.places and fits(lineage, self.places[name]):
                self._pair(name, name)

    def _move(
        self,
        signs_of: Callable[[Lineage], Iterable[Hashable]],
        sign_at: Callable[[Place], Hashable],
        only_if_alone: bool = False,
    ) -> None:
        if not self.lineages:
            return
        self._sizes = {size_in(version.stamp) for lineage in self.lineages.values() for version in lineage}
        by_sign = defaultdict(list)
        for name, place in self.places.items():
            by_sign[sign_at(place)].append(name)
        claims = Counter(sign for lineage in self.lineages.values() for sign in signs_of(lineage))
        for old, lineage in list(self.lineages.items()):
            for sign in signs_of(lineage):
                free = [name for name in by_sign[sign] if name in self.places]
                if free and not (only_if_alone and len(free) + claims[sign] > 2):
                    self._pair(old, free[0])
                    break

    def _picture(self, place: Place) -> str:
        """Returns the digest of a place's picture, which is read only if it has a size that we are looking for."""
        return place.digest if size_in(place.stamp) in self._sizes else ""

    def _picture_with_text(self, place: Place) -> tuple[str, str | None]:
        return self._picture(place), place.text

    def _pair(self, old: str, new: str) -> None:
        del self.lineages[old], self.places[new]
        self.found[old] = new


def _texts(lineage: Lineage) -> list[str]:
    """Lists the fingerprints that the file may have. After a kill, it may still hold what a write was to replace."""
    newest = lineage[0]
    if newest.is_landed or newest.before is None:
        return [newest.after]
    return [newest.after, fingerprint(newest.before)]


def _pictures(lineage: Lineage) -> list[str]:
    return list(dict.fromkeys(version.picture for version in lineage if version.picture))


def _pictures_with_texts(lineage: Lineage) -> list[tuple[str, str]]:
    return [(picture, text) for picture in _pictures(lineage) for text in _texts(lineage)]


def _has_text(lineage: Lineage, place: Place) -> bool:
    return place.text in _texts(lineage)


def _has_stamp(lineage: Lineage, place: Place) -> bool:
    return bool(place.stamp) and lineage[0].stamp == place.stamp


def _has_picture(lineage: Lineage, place: Place) -> bool:
    has_its_size = any(size_in(version.stamp) == size_in(place.stamp) for version in lineage)
    return has_its_size and place.digest in _pictures(lineage)
