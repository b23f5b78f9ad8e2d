"""A preset's JSON, laid out as the prompt that a generator wants."""

import difflib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import AnswerError, InputError
from .json_fields import as_text, pick

_IDEOGRAM = "ideogram"
_LAST_START = 999  # a box runs from 0 to 1000, and is never empty
_LINE_HEIGHT = 120
_MARGIN = 150
_PLACEHOLDER = re.compile(r"\{([\w.\[\]*]+)\}")


def laid_out(answer: str, layout: str, restore: Callable[[str], str], lettering: Sequence[str] = ()) -> str:
    """Lays an answer out. `restore` puts protected text into the first text field, so that the JSON stays whole."""
    document = json.loads(answer)
    if name := _first_text_field(document):
        document[name] = restore(document[name])
    if layout == _IDEOGRAM:
        document = _for_ideogram(document, lettering)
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


def text_fields(document: Any) -> list[tuple[Any, Any]]:
    """Finds each text at any depth, as the object or list that holds it and its key there."""
    if not isinstance(document, dict | list):
        return []
    entries = document.items() if isinstance(document, dict) else enumerate(document)
    return [
        one for key, value in entries for one in ([(document, key)] if isinstance(value, str) else text_fields(value))
    ]


def _first_text_field(document: object) -> str | None:
    if not isinstance(document, dict):
        return None
    return next((name for name, value in document.items() if isinstance(value, str)), None)


def _for_ideogram(document: Any, lettering: Sequence[str]) -> Any:
    """Enforces what no schema can: a box's corners are in order, only lettering has a text, a photo has its own key."""
    try:
        style = document["style_description"]
        if style["medium"] == "photograph":
            style |= {"photo": style.pop("art_style"), "medium": style.pop("medium")}
        elements = document["compositional_deconstruction"]["elements"]
        _add_lettering(elements, lettering)
        for element in elements:
            top, bottom = sorted(element["bbox"][0::2])
            left, right = sorted(element["bbox"][1::2])
            top = min(top, _LAST_START)
            left = min(left, _LAST_START)
            element["bbox"] = [top, left, max(bottom, top + 1), max(right, left + 1)]
            if element["type"] != "text" or not element["text"].strip():
                element["type"] = "obj"
                del element["text"]
    except (LookupError, TypeError, ValueError) as error:
        raise AnswerError("The layout ideogram needs the schema of the guide ideogram.") from error
    return document


def _add_lettering(elements: list[dict[str, Any]], lettering: Sequence[str]) -> None:
    """Gives each of the user's quotes an element: the one whose text is most like it, or else a new one at the top."""
    unclaimed = [element for element in elements if element["text"].strip()]
    for line, words in enumerate(lettering):
        nearest = difflib.get_close_matches(words.casefold(), [one["text"].casefold() for one in unclaimed], n=1)
        matching = [one for one in unclaimed if one["text"].casefold() in nearest]
        if candidates := matching or [one for one in unclaimed if one["type"] == "text"]:
            unclaimed.remove(candidates[0])
            candidates[0] |= {"type": "text", "text": words}
        else:
            top = _LINE_HEIGHT * line + _LINE_HEIGHT // 2
            box = [top, _MARGIN, min(top + _LINE_HEIGHT, _LAST_START), _LAST_START - _MARGIN]
            elements.append({"type": "text", "bbox": box, "text": words, "desc": "Clear, legible lettering."})
