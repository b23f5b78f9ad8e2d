"""A preset's JSON, laid out as the prompt that a generator wants."""

import json
import re
from collections.abc import Callable
from typing import Any

from ..core.errors import AnswerError, InputError
from .json_fields import as_text, pick

_IDEOGRAM = "ideogram"


def laid_out(answer: str, layout: str, restore: Callable[[str], str]) -> str:
    """`restore` puts protected text into the first text field, where it keeps the JSON whole."""
    document = json.loads(answer)
    if isinstance(document, dict) and (name := next((k for k, v in document.items() if isinstance(v, str)), None)):
        document[name] = restore(document[name])
    answer = json.dumps(_for_ideogram(document) if layout == _IDEOGRAM else document, ensure_ascii=False)
    if layout in ("", _IDEOGRAM):
        return answer
    try:
        return re.sub(r"\{([\w.\[\]*]+)\}", lambda path: " ".join(as_text(pick(answer, path[1])).split()), layout)
    except InputError as error:
        raise AnswerError(f"The preset's layout does not suit its schema. {error}") from error


def _for_ideogram(document: Any) -> Any:
    """What no schema can say: a box's corners are in order, only lettering has a text, and a photo has its own key."""
    try:
        style = document["style_description"]
        if style["medium"] == "photograph":
            style |= {"photo": style.pop("art_style"), "medium": style.pop("medium")}
        for element in document["compositional_deconstruction"]["elements"]:
            (top, bottom), (left, right) = (sorted(element["bbox"][axis::2]) for axis in (0, 1))
            top = min(top, 999)
            left = min(left, 999)
            element["bbox"] = [top, left, max(bottom, top + 1), max(right, left + 1)]
            if element["type"] != "text" or not element["text"].strip():
                element["type"] = "obj"
                del element["text"]
    except (LookupError, TypeError, ValueError) as error:
        raise AnswerError("The layout ideogram needs the schema of the preset prompt-ideogram.") from error
    return document
