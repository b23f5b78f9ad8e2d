"""How each family of models is asked for boxes, and how it writes them."""

import json
import re
from dataclasses import dataclass
from typing import Any, TypeGuard

from ..core.errors import AnswerError
from ..media.framing import Corners

MOST_BOXES = 25  # with an image of the usual size, the longest answer then fits the usual context
TOKENS_FOR_A_BOX = 96
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Convention:
    key: str
    is_y_first: bool = False
    in_pixels: bool = False  # whether corners are in pixels of the image as the model gets it, and not from 0 to 1000

    def instruction(self, target: str) -> str:
        order = "ymin, xmin, ymax, xmax" if self.is_y_first else "x1, y1, x2, y2"
        scale = "in pixels" if self.in_pixels else "from 0 to 1000"
        return (
            f'Locate every instance of "{target}" in the image. Output the bounding boxes as JSON, with coordinates '
            f'{scale}: [{{"{self.key}": [{order}], "label": "..."}}]. If there is none, output [].'
        )

    def schema(self, size: tuple[int, int]) -> str:
        number = {"type": "integer", "minimum": 0, "maximum": max(size) if self.in_pixels else 1000}
        fields = {
            self.key: {"type": "array", "items": number, "minItems": 4, "maxItems": 4},
            "label": {"type": "string", "maxLength": _LONGEST_LABEL},
        }
        box = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        return json.dumps({"type": "array", "items": box, "maxItems": MOST_BOXES})

    def read(self, answer: str, size: tuple[int, int]) -> list[tuple[str, Corners]]:
        """Returns each box's label, and its corners as shares of the image. A server may have ignored the schema."""
        boxes = []
        for entry in _entries(answer):
            key = next((key for key in (self.key, "bbox_2d", "box_2d") if key in entry), "")
            numbers = entry.get(key)
            if not _is_box(numbers):
                raise _unreadable(answer)
            is_y_first = self.is_y_first if key == self.key else key == "box_2d"
            are_shares = max(numbers) <= 1 and any(number % 1 for number in numbers)
            scale = size if self.in_pixels else (1000, 1000)
            width, height = (1, 1) if are_shares else scale
            left, top, right, bottom = (numbers[at] for at in ((1, 0, 3, 2) if is_y_first else (0, 1, 2, 3)))
            boxes.append((str(entry.get("label") or ""), (left / width, top / height, right / width, bottom / height)))
        return boxes


CONVENTIONS = {
    "xyxy_1000": Convention("bbox_2d"),
    "yxyx_1000": Convention("box_2d", is_y_first=True),
    "xyxy_pixels": Convention("bbox_2d", in_pixels=True),
}


@dataclass(frozen=True)
class Family:
    convention: str
    patch: int  # pixels along one image token; its processor leaves an image of whole patches as it is
    architectures: tuple[str, ...] = ()  # the names by which a config or a GGUF calls the family
    names: str = "(?!)"  # a pattern, for a model on an endpoint


_QWEN_2 = Family("xyxy_1000", 28, ("qwen2_vl",), r"qwen-?2-?vl")
_FAMILIES = (
    _QWEN_2,
    Family(
        "xyxy_1000",
        32,
        ("qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"),
        r"qwen-?3(-?vl|[._][5-9])",
    ),
    Family("xyxy_pixels", 28, ("qwen2_5_vl", "qwen2vl"), r"qwen-?2[._]5-?vl"),
    Family("yxyx_1000", 48, ("gemma4",), r"gemma-?4(?!b)|gemini"),
)
UNKNOWN = Family("xyxy_1000", 1)


def family_of_architecture(architecture: str, name: str) -> Family:
    if architecture == "qwen2vl" and family_of_name(name) is _QWEN_2:  # Qwen2-VL's GGUFs have Qwen2.5-VL's architecture
        return _QWEN_2
    return next((family for family in _FAMILIES if architecture in family.architectures), UNKNOWN)


def family_of_name(name: str) -> Family:
    return next((family for family in _FAMILIES if re.search(family.names, name.lower())), UNKNOWN)


def _entries(answer: str) -> list[dict[str, Any]]:
    try:
        start = re.search(r"[\[{]", answer)
        value, _ = json.JSONDecoder().raw_decode(answer, start.start() if start else 0)
    except (ValueError, RecursionError) as error:
        raise _unreadable(answer) from error
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise _unreadable(answer)
    return entries


def _is_box(numbers: object) -> TypeGuard[list[float]]:
    return (
        isinstance(numbers, list)
        and len(numbers) == 4
        and all(isinstance(number, int | float) and abs(number) < 10**6 for number in numbers)
    )


def _unreadable(answer: str) -> AnswerError:
    return AnswerError(f"The model's answer is not a list of boxes: {answer[:200]!r}. Choose one such as qwen3.5-4b.")
