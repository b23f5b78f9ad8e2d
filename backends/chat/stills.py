"""Frames of a video in which nothing has changed, so that a model need not look at them."""

import functools
import io
from typing import TYPE_CHECKING

from ...core.values import Image

if TYPE_CHECKING:
    from PIL import Image as Pillow

_BLOCK = 4  # pixels to a side. Averaged over these, a codec's noise cancels out and a blink does not
_MOST_NOISE = 8  # of 255, in any block and colour


@functools.lru_cache(maxsize=1)  # a request is rendered several times
def repeats_in(frames: tuple[Image, ...]) -> frozenset[int]:
    """Each is compared with the last that is no repeat, so that a slow change adds up."""
    repeats = set()
    shown = None
    for at, frame in enumerate(map(_blocks, frames)):
        if shown and _is_alike(shown, frame):
            repeats.add(at)
        else:
            shown = frame
    return frozenset(repeats)


def _blocks(frame: Image) -> "Pillow.Image":
    from PIL import Image as Pillow

    return Pillow.open(io.BytesIO(frame.png)).convert("RGB").reduce(_BLOCK)


def _is_alike(one: "Pillow.Image", other: "Pillow.Image") -> bool:
    from PIL import ImageChops

    return one.size == other.size and max(ImageChops.difference(one, other).tobytes()) <= _MOST_NOISE
