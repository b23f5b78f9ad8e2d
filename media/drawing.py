"""Boxes as a mask and as a labelled preview, and small pictures for the page."""

import base64
import io
from collections.abc import Sequence

from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from .framing import Box
from .images import Placement, Size, flattened

_COLOURS = ("#ff5252", "#40c4ff", "#ffd740", "#69f0ae", "#ea80fc", "#ffab40")


def mask_of(size: Size, boxes: Sequence[Box]) -> Pillow.Image:
    mask = Pillow.new("L", size)
    for box in boxes:
        mask.paste(255, (box.x, box.y, box.x + box.width, box.y + box.height))
    return mask


def preview_of(picture: Pillow.Image, boxes: Sequence[Box]) -> Pillow.Image:
    preview = flattened(picture, Placement(picture.size, picture.size))
    pen = ImageDraw.Draw(preview)
    longest_side = max(preview.size)
    line = max(longest_side // 250, 1)
    font = ImageFont.load_default(size=max(longest_side // 36, 11))
    labels = list(dict.fromkeys(box.label for box in boxes))
    for box in boxes:
        colour = _COLOURS[labels.index(box.label) % len(_COLOURS)]
        pen.rectangle((box.x, box.y, box.x + box.width - 1, box.y + box.height - 1), outline=colour, width=line)
        _, _, width, height = pen.textbbox((2 * line, line), box.label, font)
        left = max(min(box.x, preview.width - width - line), 0)
        top = max(box.y - height - line, 0)
        pen.rectangle((left, top, left + width + line, top + height + line), fill=colour)
        pen.text((left + 2 * line, top + line), box.label, fill="black", font=font)
    return preview


def thumbnail(picture: Pillow.Image, side: int) -> str:
    """Returns a small JPEG as a data address, which lasts as long as the queue's history does."""
    data = io.BytesIO()
    flattened(picture, Placement.of(picture.size, side)).save(data, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
