"""Which pictures are one and the same, though resized, saved again, brightened or a little cropped."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from ..core.watcher import Watcher

_SIDE = 64
_OUTLINE_SIDE = 8
_COMPARED_SIDE = 40
_MARGIN = 0.08  # of a side: the most that a crop may have taken from each
_STEPS = (0.04, 0.02, 0.01, 0.005)
_LEAST_OUTLINE_MATCH = 0.75
_MOST_CANDIDATES = 3
_LEAST_MATCH = 0.96  # the correlation of their pixels, once they are aligned
_LEAST_DETAIL_MATCH = 0.8  # and of their edges, which differ for two poses before one wall
_MOST_TINT = 0.12  # the difference in their colours, apart from brightness, in standard deviations of the picture
_MOST_PATCH_DIFFERENCE = 0.45  # in standard deviations too
_PATCH_SIDE = 5
_PLAIN_BELOW = 2.0  # of 255
_Pixels = NDArray[np.float32]
_Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Miniature:
    pixels: bytes
    aspect: float

    @classmethod
    def of(cls, picture: Pillow.Image) -> "Miniature":
        small = picture.convert("RGB").resize((_SIDE, _SIDE), Pillow.Resampling.BICUBIC, reducing_gap=2)
        return cls(small.tobytes(), picture.width / picture.height)

    @property
    def picture(self) -> Pillow.Image:
        return Pillow.frombytes("RGB", (_SIDE, _SIDE), self.pixels)


def leaders_of(miniatures: Sequence[Miniature], watcher: Watcher) -> Iterator[int]:
    """For each, the first that is the same picture. All are compared with that one, so a slow pan forms no chain."""
    outlines = np.zeros((len(miniatures), 3 * _OUTLINE_SIDE**2 + 1), np.float32)
    leaders: list[int] = []
    for number, miniature in enumerate(miniatures):
        watcher.check()
        outline = _outline(miniature)
        matches = outlines[: len(leaders)] @ outline
        near = np.flatnonzero(matches > _LEAST_OUTLINE_MATCH)
        candidates = (leaders[at] for at in near[np.argsort(-matches[near])[:_MOST_CANDIDATES]])
        leader = next((other for other in candidates if _are_the_same(miniatures[other], miniature)), number)
        if leader == number:
            outlines[len(leaders)] = outline
            leaders.append(number)
        yield leader


def _outline(miniature: Miniature) -> _Pixels:
    """A unit vector. Its last entry is what a picture of one grey has to go by."""
    pixels = np.asarray(miniature.picture.resize((_OUTLINE_SIDE,) * 2, Pillow.Resampling.BILINEAR), np.float32)
    outline = np.append(pixels.ravel() - pixels.mean(), np.float32(1))
    return np.asarray(outline / np.linalg.norm(outline), np.float32)


def _are_the_same(one: Miniature, other: Miniature) -> bool:
    if one.pixels == other.pixels:
        return True
    if not 1 - 2 * _MARGIN < one.aspect / other.aspect < 1 / (1 - 2 * _MARGIN):
        return False
    middle = (_MARGIN, _MARGIN, 1 - _MARGIN, 1 - _MARGIN)
    wanted = _part(one.picture, middle)
    if wanted.std(axis=(0, 1)).max() < _PLAIN_BELOW:  # all that it shows is at its edge
        difference = np.asarray(one.picture, np.float32) - np.asarray(other.picture, np.float32)
        return bool(np.abs(difference).max() < 2 * _PLAIN_BELOW)
    found = _aligned(other.picture, wanted, middle)
    return (
        _correlation(wanted, found) >= _LEAST_MATCH
        and _correlation(_edges(wanted), _edges(found)) >= _LEAST_DETAIL_MATCH
        and _tint_between(wanted, found) < _MOST_TINT
        and _worst_patch(wanted, found) < _MOST_PATCH_DIFFERENCE
    )


def _part(picture: Pillow.Image, box: _Box) -> _Pixels:
    left, top, right, bottom = (edge * _SIDE for edge in box)
    part = picture.resize((_COMPARED_SIDE,) * 2, Pillow.Resampling.BILINEAR, (left, top, right, bottom))
    return np.asarray(part, np.float32)


def _aligned(picture: Pillow.Image, wanted: _Pixels, box: _Box) -> _Pixels:
    """The part of it that is most like `wanted`. Each edge of the box moves in turn, in ever smaller steps."""
    best = _part(picture, box)
    match = _correlation(wanted, best)
    for step, _, edge, sign in itertools.product(_STEPS, range(2), range(4), (1, -1)):
        if match > 0.999 or (step < _STEPS[1] and match < _LEAST_MATCH - 0.1):
            break
        edges = list(box)
        edges[edge] = min(max(edges[edge] + sign * step, 0), 1)
        moved = (edges[0], edges[1], edges[2], edges[3])
        part = _part(picture, moved)
        if (closer := _correlation(wanted, part)) > match:
            box = moved
            best = part
            match = closer
    return best


def _correlation(one: _Pixels, other: _Pixels) -> float:
    first = one.ravel() - one.mean()
    second = other.ravel() - other.mean()
    return float(first @ second / max(np.sqrt((first @ first) * (second @ second)), 1e-6))


def _edges(pixels: _Pixels) -> _Pixels:
    return np.asarray(np.gradient(pixels, axis=(0, 1)), np.float32)


def _worst_patch(one: _Pixels, other: _Pixels) -> float:
    """Large for two small subjects in one place."""
    first, second = ((pixels - pixels.mean()) / max(pixels.std(), 1) for pixels in (one, other))
    patches = np.lib.stride_tricks.sliding_window_view(((first - second) ** 2).mean(axis=2), (_PATCH_SIDE,) * 2)
    return float(np.sqrt(patches.mean(axis=(2, 3)).max()))


def _tint_between(one: _Pixels, other: _Pixels) -> float:
    """Large for a red and a blue dress in one pose."""
    first, second = ((pixels - pixels.mean(axis=2, keepdims=True)) / max(pixels.std(), 1) for pixels in (one, other))
    return float(np.sqrt(np.mean((first - second) ** 2)))
