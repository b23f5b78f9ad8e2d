"""An AVIF's crop box, which viewers apply and Pillow does not."""

import struct

from PIL import Image as Pillow

_CROP_BOX = struct.pack(">I4s", 40, b"clap")
_FRACTIONS = struct.Struct(">IIIIiIiI")  # width, height, and the centre's offsets, each over its denominator


def cropped_as_stored(picture: Pillow.Image, data: bytes) -> Pillow.Image:
    """Applies the file's crop box, which comes before any rotation. A box outside the picture is ignored."""
    header = data.partition(b"mdat")[0]
    _, found, box = header.partition(_CROP_BOX)
    if not found or len(box) < _FRACTIONS.size:
        return picture
    numbers = _FRACTIONS.unpack_from(box)
    numerators = numbers[0::2]
    denominators = numbers[1::2]
    if 0 in denominators:
        return picture
    width, height, across, down = (above / below for above, below in zip(numerators, denominators, strict=True))
    left = round((picture.width - width) / 2 + across)
    top = round((picture.height - height) / 2 + down)
    right = left + round(width)
    bottom = top + round(height)
    if not (0 <= left < right <= picture.width and 0 <= top < bottom <= picture.height):
        return picture
    return picture.crop((left, top, right, bottom))
