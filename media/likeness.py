"""Finds the pictures that are one and the same, though resized, saved again, brightened or a little cropped.

Miniatures find the candidates. A closer look then tells apart those with another face or other lettering.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageFilter

from ..core.watcher import Watcher

_SIDE = 64
_OUTLINE_SIDE = 8
_COMPARED_SIZE = (40, 40)
_MARGIN = 0.08  # the largest share of each side that a crop may have taken
_MIDDLE = (_MARGIN, _MARGIN, 1 - _MARGIN, 1 - _MARGIN)
_STEPS = (0.04, 0.02, 0.01, 0.005)
_LEAST_OUTLINE_MATCH = 0.75
_MOST_CANDIDATES = 3
_LEAST_MATCH = 0.96  # the correlation of two pictures' pixels, once they are aligned
_LEAST_DETAIL_MATCH = 0.8  # the correlation of their edges, which differ for two poses before one wall
_MOST_TINT = 0.12  # the difference in their colours, apart from brightness, in standard deviations of the picture
_MOST_PATCH_DIFFERENCE = 0.45  # the difference in any one patch, in standard deviations of the picture
_PATCH_SIDE = 5
_PLAIN_BELOW = 2.0  # the standard deviation, of 255, below which a picture is plain
CLOSE_SIDE = 320
_CLOSE_STEPS = (0.01, 0.005, 0.0025, 0.001)
_ALIGNED_SIZE = (128, 128)
_BLURS = (0.7, 1.0, 1.4, 2.0)  # radii in pixels; the least evens out the marks of compression
_TONES = 33
_MOST_CLOSE_DIFFERENCE = 36  # of 255. In trials, copies reached 32, and one other word in small lettering gave 41
_Pixels = NDArray[np.float32]
_Size = tuple[int, int]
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


def leaders_of(miniatures: Sequence[Miniature], read: Callable[[int], Pillow.Image], watcher: Watcher) -> Iterator[int]:
    """Yields each picture's leader, the number of the first that is the same picture.

    Pictures are compared only with leaders, so a slow pan forms no chain.
    `read` gives a picture by its number, at CLOSE_SIDE.
    """

    def are_the_same(one: int, other: int) -> bool:
        box = _matching_part(miniatures[one], miniatures[other])
        return box is not None and _close_difference(read(one), read(other), box) < _MOST_CLOSE_DIFFERENCE

    outlines = np.zeros((len(miniatures), 3 * _OUTLINE_SIDE**2 + 1), np.float32)
    leaders: list[int] = []
    for number, miniature in enumerate(miniatures):
        watcher.check()
        outline = _outline(miniature)
        matches = outlines[: len(leaders)] @ outline
        near = np.flatnonzero(matches > _LEAST_OUTLINE_MATCH)
        candidates = (leaders[at] for at in near[np.argsort(-matches[near])[:_MOST_CANDIDATES]])
        leader = next((other for other in candidates if are_the_same(other, number)), number)
        if leader == number:
            outlines[len(leaders)] = outline
            leaders.append(number)
        yield leader


def _outline(miniature: Miniature) -> _Pixels:
    """Returns the picture's coarse colours as a unit vector. The last entry gives an even grey a direction too."""
    pixels = np.asarray(miniature.picture.resize((_OUTLINE_SIDE,) * 2, Pillow.Resampling.BILINEAR), np.float32)
    outline = np.append(pixels.ravel() - pixels.mean(), np.float32(1))
    return np.asarray(outline / np.linalg.norm(outline), np.float32)


def _matching_part(one: Miniature, other: Miniature) -> _Box | None:
    """Finds where in `other` the middle of `one` is."""
    if one.pixels == other.pixels:
        return _MIDDLE
    if not 1 - 2 * _MARGIN < one.aspect / other.aspect < 1 / (1 - 2 * _MARGIN):
        return None
    wanted = _part(one.picture, _MIDDLE, _COMPARED_SIZE)
    if wanted.std(axis=(0, 1)).max() < _PLAIN_BELOW:  # the middle is plain, so only the edges can differ
        difference = np.asarray(one.picture, np.float32) - np.asarray(other.picture, np.float32)
        return _MIDDLE if np.abs(difference).max() < 2 * _PLAIN_BELOW else None
    box = _aligned(other.picture, wanted, _MIDDLE, _STEPS)
    found = _part(other.picture, box, _COMPARED_SIZE)
    is_alike = (
        _correlation(wanted, found) >= _LEAST_MATCH
        and _correlation(_edges(wanted), _edges(found)) >= _LEAST_DETAIL_MATCH
        and _tint_between(wanted, found) < _MOST_TINT
        and _worst_patch(wanted, found) < _MOST_PATCH_DIFFERENCE
    )
    return box if is_alike else None


def _part(picture: Pillow.Image, box: _Box, size: _Size) -> _Pixels:
    left, top, right, bottom = (edge * side for edge, side in zip(box, picture.size * 2, strict=True))
    return np.asarray(picture.resize(size, Pillow.Resampling.BILINEAR, (left, top, right, bottom)), np.float32)


def _aligned(picture: Pillow.Image, wanted: _Pixels, box: _Box, steps: Sequence[float]) -> _Box:
    """Finds the part that is most like `wanted`. Each edge of the box moves in turn, in ever smaller steps."""
    size = (wanted.shape[1], wanted.shape[0])
    match = _correlation(wanted, _part(picture, box, size))
    for step, _, edge, sign in itertools.product(steps, range(2), range(4), (1, -1)):
        if match > 0.999 or (step < steps[1] and match < _LEAST_MATCH - 0.1):
            break
        edges = list(box)
        edges[edge] = min(max(edges[edge] + sign * step, 0), 1)
        moved = (edges[0], edges[1], edges[2], edges[3])
        if (closer := _correlation(wanted, _part(picture, moved, size))) > match:
            box = moved
            match = closer
    return box


def _close_difference(one: Pillow.Image, other: Pillow.Image, box: _Box) -> float:
    """Gives the largest difference at any spot that both show. `box` is where `other` has the middle of `one`."""
    one = one.convert("L")
    other = other.convert("L")
    box = _aligned(other, _part(one, _MIDDLE, _ALIGNED_SIZE), box, _CLOSE_STEPS)
    scale = min(max(other.size) / max(one.size), 1)
    size = (max(round(one.width * scale), 3), max(round(one.height * scale), 3))
    in_the_one, in_the_other = _shown_by_both(box)
    first, second = _equally_soft(_part(one, in_the_one, size), _part(other, in_the_other, size))
    darker, brighter = sorted((first, second), key=np.mean)
    first = _toned_like(brighter, darker)
    second = brighter
    return max(_beyond_its_neighbours(first, second), _beyond_its_neighbours(second, first))


def _shown_by_both(box: _Box) -> tuple[_Box, _Box]:
    """Widens the middle of one picture, and the box in the other, until either meets its edge."""
    starts, ends = np.reshape(box, (2, 2))
    scales = (ends - starts) / (1 - 2 * _MARGIN)
    offsets = starts - _MARGIN * scales
    in_the_other = np.clip([offsets, offsets + scales], 0, 1)
    in_the_one = np.clip((in_the_other - offsets) / scales, 0, 1)
    return tuple(in_the_one.ravel()), tuple(in_the_other.ravel())


def _equally_soft(one: _Pixels, other: _Pixels) -> tuple[_Pixels, _Pixels]:
    """Blurs the sharper of the two by as much as makes them most alike."""

    def blurred(pixels: _Pixels, radius: float) -> _Pixels:
        picture = Pillow.fromarray(pixels.astype(np.uint8))
        return np.asarray(picture.filter(ImageFilter.GaussianBlur(radius)), np.float32)

    firsts, seconds = ([blurred(pixels, radius) for radius in _BLURS] for pixels in (one, other))
    pairs = [*((first, seconds[0]) for first in firsts), *((firsts[0], second) for second in seconds[1:])]
    return max(pairs, key=lambda pair: _correlation(*pair))


def _toned_like(model: _Pixels, pixels: _Pixels) -> _Pixels:
    """Repeats a change of brightness or contrast, with the highlights that it has burnt out."""
    shares = np.linspace(0, 1, _TONES)
    return np.asarray(np.interp(pixels, np.quantile(pixels, shares), np.quantile(model, shares)), np.float32)


def _beyond_its_neighbours(one: _Pixels, other: _Pixels) -> float:
    """Returns how far any pixel lies outside the other's values around it, which lets an edge be a pixel off."""
    height, width = one.shape
    around = np.stack([other[y : height - 2 + y, x : width - 2 + x] for y in range(3) for x in range(3)])
    inner = one[1:-1, 1:-1]
    return float(np.maximum(inner - around.max(axis=0), around.min(axis=0) - inner).max())


def _correlation(one: _Pixels, other: _Pixels) -> float:
    first = one.ravel() - one.mean()
    second = other.ravel() - other.mean()
    return float(first @ second / max(np.sqrt((first @ first) * (second @ second)), 1e-6))


def _edges(pixels: _Pixels) -> _Pixels:
    return np.asarray(np.gradient(pixels, axis=(0, 1)), np.float32)


def _worst_patch(one: _Pixels, other: _Pixels) -> float:
    """Measures the patch that differs most, which is large for two different small subjects in one place."""
    first, second = ((pixels - pixels.mean()) / max(pixels.std(), 1) for pixels in (one, other))
    patches = np.lib.stride_tricks.sliding_window_view(((first - second) ** 2).mean(axis=2), (_PATCH_SIDE,) * 2)
    return float(np.sqrt(patches.mean(axis=(2, 3)).max()))


def _tint_between(one: _Pixels, other: _Pixels) -> float:
    """Measures the difference in colour alone, which is large for a red and a blue dress in one pose."""
    first, second = ((pixels - pixels.mean(axis=2, keepdims=True)) / max(pixels.std(), 1) for pixels in (one, other))
    return float(np.sqrt(np.mean((first - second) ** 2)))
