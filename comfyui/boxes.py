"""Boxes on ComfyUI's BOUNDING_BOX socket, which has two forms."""

from collections.abc import Sequence
from dataclasses import asdict

from ..media.framing import Box


class BatchBoxes(list[list[dict[str, object]]]):
    """A list of boxes for each image, as detectors give. Crop Image reads it as a single box instead.

    That one is the box round all that was found, or the whole image if nothing was.
    """

    def __init__(self, per_image: Sequence[Sequence[Box]], size: tuple[int, int]) -> None:
        super().__init__([asdict(box) for box in own] for own in per_image)
        found = [box for own in per_image for box in own] or [Box(0, 0, *size, label="")]
        left = min(box.x for box in found)
        top = min(box.y for box in found)
        right = max(box.x + box.width for box in found)
        bottom = max(box.y + box.height for box in found)
        self._around = {"x": left, "y": top, "width": right - left, "height": bottom - top}

    def get(self, key: str, default: object = None) -> object:
        return self._around.get(key, default)
