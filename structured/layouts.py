"""A preset's JSON, laid out as the prompt that a generator wants."""

import json
import re
from collections.abc import Callable
from typing import Any

from ..core.errors import AnswerError, InputError
from .json_fields import as_text, pick

_IDEOGRAM = "ideogram"
_LAST_START = 999  # a box runs from 0 to 1000, and is never empty
_PLACEHOLDER = re.compile(r"\{([\w.\[\]*]+)\}")


def laid_out(answer: str, layout: str, restore: Callable[[str], str]) -> str:
    """`restore` puts protected text into the first text field, where it keeps the JSON whole."""
    document = json.loads(answer)
    if name := _first_text_field(document):
        document[name] = restore(document[name])
    if layout == _IDEOGRAM:
        document = _for_ideogram(document)
    answer = json.dumps(document, ensure_ascii=False)
    if layout in ("", _IDEOGRAM):
        return answer

    def on_one_line(placeholder: re.Match[str]) -> str:
        text = as_text(pick(answer, placeholder[1]))
        return " ".join(text.split())

    try:
        return _PLACEHOLDER.sub(on_one_line, layout)
    except InputError as error:
        raise AnswerError(f"The preset's layout does not suit its schema. {error}") from error


def _first_text_field(document: object) -> str | None:
    if not isinstance(document, dict):
        return None
    return next((name for name, value in document.items() if isinstance(value, str)), None)


def _for_ideogram(document: Any) -> Any:
    """What no schema can say: a box's corners are in order, only lettering has a text, and a photo has its own key."""
    try:
        style = document["style_description"]
        if style["medium"] == "photograph":
            style |= {"photo": style.pop("art_style"), "medium": style.pop("medium")}
        for element in document["compositional_deconstruction"]["elements"]:
            top, bottom = sorted(element["bbox"][0::2])
            left, right = sorted(element["bbox"][1::2])
            top = min(top, _LAST_START)
            left = min(left, _LAST_START)
            element["bbox"] = [top, left, max(bottom, top + 1), max(right, left + 1)]
            if element["type"] != "text" or not element["text"].strip():
                element["type"] = "obj"
                del element["text"]
    except (LookupError, TypeError, ValueError) as error:
        raise AnswerError("The layout ideogram needs the schema of the preset prompt-ideogram.") from error
    return document
