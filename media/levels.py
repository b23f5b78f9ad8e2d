"""Scales pixel values of any range to bytes. Clipped or truncated instead, they would reach the model as a blank."""

import contextlib
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from ..core.errors import InputError

_DIM = 2**12  # cameras and microscopes put 8 to 12 bits into files of 16
_STRIP_ROWS = 256
_SAMPLED_ROWS = 256


def bytes_of(array: NDArray[np.generic], name: str) -> NDArray[np.uint8]:
    row_step = len(array) // _SAMPLED_ROWS + 1
    black, white = _range_of(array[::row_step, :, :3].astype(np.float32))
    scaled = np.empty(array.shape, np.uint8)
    for top in range(0, len(array), _STRIP_ROWS):  # in strips, so that a huge photo is not copied whole
        rows = slice(top, top + _STRIP_ROWS)
        strip = array[rows].astype(np.float32)
        if not np.isfinite(strip).all():
            raise InputError(
                f"{name} has NaN or infinite pixels. The node that made it has failed; a VAE in float16 often does."
            )
        scaled[rows] = np.rint(((strip - black) / (white - black)).clip(0, 1) * 255)
    return scaled


def _range_of(sample: NDArray[np.float32]) -> tuple[int, int]:
    """Guesses black and white from the bulk of the values, since highlights and sharpened edges pass 0 and 1 too."""
    if np.count_nonzero(sample > 4) > np.count_nonzero(sample) / 2:
        white = 255 if sample.max() < 512 else 65535
        return 0, white
    is_signed = np.abs(sample).max() < 1.5 and np.mean(sample < -0.2) > 0.05
    black = -1 if is_signed else 0
    return black, 1


def eight_bit(picture: Pillow.Image) -> Pillow.Image:
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture, np.float32)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    return _scaled(values)


def _scaled(values: NDArray[np.float32]) -> Pillow.Image:
    peak = float(values.max())
    white = next((top for top in (1, 255, 1023, _DIM - 1, 65535) if peak <= top), peak)
    return Pillow.fromarray(np.rint(values.clip(0) / white * 255).astype(np.uint8))


def with_low_bits(picture: Pillow.Image, data: bytes) -> Pillow.Image:
    """Reads a dim picture in 16-bit colour again with FFmpeg, since Pillow keeps only the upper 8 bits."""
    if picture.format not in ("PNG", "TIFF") or picture.mode != "RGB":
        return picture
    if np.max(picture.getextrema()) >= _DIM // 256:  # the upper bits hold enough of the picture
        return picture
    import av

    with contextlib.suppress(av.FFmpegError):
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(picture.format.lower(), "r"))
        for frame in (*decoder.decode(av.Packet(data)), *decoder.decode(None)):
            if frame.format.components[0].bits == 16 and (frame.width, frame.height) == picture.size:
                deep = _scaled(frame.to_ndarray(format="rgb48le").astype(np.float32))
                deep.info = picture.info
                return deep
    return picture
