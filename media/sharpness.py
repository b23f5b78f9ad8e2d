"""Measures a picture's blur by its sharpest edges, so that a sharp subject before a soft background counts as sharp.

Blurring an edge once more flattens a sharp one much, and a soft one little. That gives its width whatever its contrast.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

JUDGED_SIDE = 1024  # the size at which a trainer sees a picture
_MOST_BLUR = 12.0
_TILE = 24
_FINE_PASSES = 3  # passes of smoothing that take out noise
_FURTHER_PASSES = 8
_VARIANCE_OF_A_PASS = 0.25
_LEAST_SLOPE = 1.5  # of 255, over a pixel: a fainter edge is noise or a JPEG's blocks
_SHARPEST_TILES = 4  # so that one speck does not decide
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_Grey = NDArray[np.float32]


def blur_of(picture: Pillow.Image) -> float:
    """Returns the blur in pixels, roughly, in its worst direction, since shake blurs only one. A plain colour has 0."""
    grey = np.asarray(picture.convert("L"), np.float32)
    low, high = np.percentile(grey[::3, ::3], (0.1, 99.9))
    if high - low < 4 or min(grey.shape) < 3 * _TILE:
        return 0.0
    fine = _smoothed(grey * np.float32(min(255 / (high - low), 4)), _FINE_PASSES)  # a dark picture has faint edges
    blurs = [_blur_along(fine, *direction) for direction in _DIRECTIONS]
    return max((blur for blur in blurs if blur is not None), default=_MOST_BLUR)


def _smoothed(grey: _Grey, passes: int) -> _Grey:
    for _ in range(passes):
        grey = grey[1:] + grey[:-1]
        grey = grey[:, 1:] + grey[:, :-1]
    return grey / np.float32(4**passes)


def _blur_along(fine: _Grey, down: int, across: int) -> float | None:
    """Returns the blur in one direction, or None if too few edges cross it."""
    slopes = (_shifted(fine, down, across) - _shifted(fine, 0, 0)) / np.float32(np.hypot(down, across))
    flattened = slopes
    margin = _FURTHER_PASSES // 2
    for _ in range(margin):  # each of these is as much as two passes
        neighbours = _shifted(flattened, -down, -across) + _shifted(flattened, down, across)
        flattened = neighbours / 4 + _shifted(flattened, 0, 0) / 2
    before = _by_tile(slopes[margin:-margin, margin:-margin] ** 2)
    after = _by_tile(flattened**2)
    is_an_edge = after > _LEAST_SLOPE**2
    if is_an_edge.sum() < _SHARPEST_TILES:
        return None
    ratio = float(np.sort(before[is_an_edge] / after[is_an_edge])[-_SHARPEST_TILES])
    added = _FURTHER_PASSES * _VARIANCE_OF_A_PASS * (down**2 + across**2)
    return min(float(np.sqrt(added / max(ratio**2 - 1, 1e-6))), _MOST_BLUR)


def _shifted(grey: _Grey, down: int, across: int) -> _Grey:
    """Returns the picture shifted, less a pixel at each side."""
    height, width = grey.shape
    return grey[1 + down : height - 1 + down, 1 + across : width - 1 + across]


def _by_tile(values: _Grey) -> _Grey:
    down, across = (side // _TILE for side in values.shape)
    rows = values[: down * _TILE, : across * _TILE].reshape(down, _TILE, -1).mean(axis=1)
    means: _Grey = rows.reshape(down, across, _TILE).mean(axis=2)
    return means
