"""What a caption is made from: its image, and the hints that stand for the prompt's placeholders."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...core.encodings import decode_text
from ...dataset.items import Item, subject_of
from ...dataset.picture import Picture
from ...dataset.store import Store
from ..question import Question

_PLACEHOLDER = re.compile(r"\{(tags|filename|folder|trigger|speech)\}")


def placeholders(question: Question) -> set[str]:
    texts = (question.prompt, question.system, question.preset.instruction, question.preset.system)
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def hints_for(picture: Picture, wanted: set[str], store: Store) -> tuple[dict[str, str], str | None]:
    """Returns hints from the picture's name and tags, and a warning if tags are missing or their encoding a guess."""
    path = picture.item.path
    tags, warning = _tags(picture, store) if "tags" in wanted else ("", None)
    hints = {"tags": tags, "filename": path.name, "folder": subject_of(path.parent)}
    return {name: hints[name] for name in wanted & hints.keys()}, warning


def places_of_tags(item: Item) -> tuple[Path, ...]:
    return item.path.with_suffix(".tags"), item.caption.with_suffix(".tags"), item.path.with_suffix(".txt")


def _tags(picture: Picture, store: Store) -> tuple[str, str | None]:
    item = picture.item
    for path in places_of_tags(item):
        stored = store.read(path, picture)
        is_ours = path == item.caption or path.suffix == ".txt"
        text, guess = decode_text((stored.original if is_ours else stored.data) or b"", path.name)
        if text.strip():
            return " ".join(text.split()), guess
    return "", "{tags} was empty for an image that has no .tags file, and no .txt that came with that picture."


def filled(question: Question, hints: Mapping[str, str]) -> Question:
    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(lambda placeholder: hints[placeholder[1]], text)

    preset = question.preset.but(instruction=fill(question.preset.instruction), system=fill(question.preset.system))
    return replace(question, prompt=fill(question.prompt), system=fill(question.system), preset=preset)
