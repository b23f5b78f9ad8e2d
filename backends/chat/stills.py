"""Frames of a video that repeat the one before, so that a model need not look at them."""

import functools
import io
from typing import TYPE_CHECKING

from ...core.values import Image

if TYPE_CHECKING:
    from PIL import Image as Pillow

# Differences are out of 255, in any colour. A single pixel shows a thin stroke that has moved, as in a changed digit.
_MOST_PIXEL_NOISE = 20
# Over a block, a codec's noise cancels out and a faint change does not.
_BLOCK = 4  # pixels to a side
_MOST_BLOCK_NOISE = 6


@functools.lru_cache(maxsize=1)  # a request is rendered several times
def repeats_in(frames: tuple[Image, ...]) -> frozenset[int]:
    """Return the indices of the frames that repeat.

    Each is compared with the last frame that is no repeat, so that a slow change adds up.
    """
    repeats = set()
    shown = None
    for at, frame in enumerate(map(_pixels, frames)):
        if shown and _is_alike(shown, frame):
            repeats.add(at)
        else:
            shown = frame
    return frozenset(repeats)


def _pixels(frame: Image) -> "Pillow.Image":
    from PIL import Image as Pillow

    return Pillow.open(io.BytesIO(frame.png)).convert("RGB")


def _is_alike(one: "Pillow.Image", other: "Pillow.Image") -> bool:
    return (
        one.size == other.size
        and _greatest_difference(one.reduce(_BLOCK), other.reduce(_BLOCK)) <= _MOST_BLOCK_NOISE
        and _greatest_difference(one, other) <= _MOST_PIXEL_NOISE
    )


def _greatest_difference(one: "Pillow.Image", other: "Pillow.Image") -> int:
    from PIL import ImageChops

    return max(ImageChops.difference(one, other).tobytes())
