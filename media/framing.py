"""A picture as it is sent to a model that locates, and the way back from the model's boxes to its own pixels."""

import math
from dataclasses import dataclass

from PIL import Image as Pillow

from ..core.values import Image
from .images import Placement, Size, encoded, flattened

Corners = tuple[float, float, float, float]  # left, top, right and bottom, from 0 to 1


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    width: int
    height: int
    label: str


@dataclass(frozen=True)
class Framing:
    source: Size
    place: Placement  # the picture on its canvas, reduced and padded
    sent: Size  # the canvas stretched to whole patches, so that the model's processor neither pads nor crops it

    @classmethod
    def of(cls, source: Size, max_side: int, patch: int, tokens: tuple[int, int] | None = None) -> "Framing":
        """Fits a picture to whole patches. With `tokens`, their number is brought within those bounds too."""
        place = Placement.of(source, max_side)
        across, down = (max(round(side / patch), 1) for side in place.canvas)
        if tokens:
            fewest, most = tokens
            if across * down < fewest:
                scale = math.sqrt(fewest / (across * down))
                across = math.ceil(across * scale)
                down = math.ceil(down * scale)
            if across * down > most:
                scale = math.sqrt(most / (across * down))
                across, down = (max(min(int(count * scale), most), 1) for count in (across, down))
        return cls(source, place, sent=(across * patch, down * patch))

    def image(self, picture: Pillow.Image, max_side: int) -> Image:
        stretched = flattened(picture, self.place).resize(self.sent, Pillow.Resampling.LANCZOS)
        return encoded(stretched, max(max_side, *self.sent))

    def box(self, corners: Corners, label: str) -> Box | None:
        """Converts corners to a box in the picture's own pixels, or to None if they lie off the picture."""
        left, right = sorted(self._pixel(share, axis=0) for share in corners[0::2])
        top, bottom = sorted(self._pixel(share, axis=1) for share in corners[1::2])
        if left >= right or top >= bottom:
            return None
        return Box(x=left, y=top, width=right - left, height=bottom - top, label=label)

    def _pixel(self, share: float, axis: int) -> int:
        on_picture = (share * self.place.canvas[axis] - self.place.corner[axis]) / self.place.size[axis]
        return round(min(max(on_picture, 0), 1) * self.source[axis])
