"""What is known about a LoRA: from the notes that model managers keep beside it, and from its own header."""

import collections
import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors

from ..core.errors import InputError
from ..media.files import read_file

# By the ending that takes the place of the LoRA's own, where that program keeps the words.
_NOTES = (
    (".json", ("activation text",)),  # AUTOMATIC1111 and Forge, as the user typed them
    (".metadata.json", ("civitai", "trainedWords")),  # LoRA Manager
    (".civitai.info", ("trainedWords",)),  # Civitai Helper
    (".cm-info.json", ("TrainedWords",)),  # Stability Matrix
    (".safetensors.rgthree-info.json", ("trainedWords",)),
)
_MOST_NOTE_BYTES = 8 * 2**20
_MOST_CHARACTERS = 200
_TAGS_SHOWN = 5
_DAMAGED = (InputError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def about_lora(lora: Path) -> str:
    base, own_words, tags = _header(lora)
    triggers = next(filter(None, _noted_words(lora)), own_words)
    if triggers:
        said = f"trigger words: {triggers}"
    elif tags:
        said = f"no trigger word is recorded; its commonest training tags: {tags}"
    else:
        said = "no trigger word is recorded"
    return " ".join((f"for {base}; {said}" if base else said).split())[:_MOST_CHARACTERS]


def _noted_words(lora: Path) -> Iterator[str]:
    for ending, keys in _NOTES:
        with contextlib.suppress(*_DAMAGED):
            note = json.loads(read_file(lora.with_suffix(ending), _MOST_NOTE_BYTES))
            found = functools.reduce(dict.__getitem__, keys, note)
            yield found.strip() if isinstance(found, str) else ", ".join(filter(None, map(_word, found)))


def _word(entry: Any) -> str:
    """rgthree also lists each training tag, and marks the true trigger words."""
    if isinstance(entry, dict):
        return str(entry["word"]) if entry.get("civitai") else ""
    return str(entry).strip(" ,")


def _header(lora: Path) -> tuple[str, str, str]:
    """Its base model, its trigger phrase, and the tags that it was trained on most."""
    metadata: dict[str, str] = {}
    with contextlib.suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(lora, "numpy") as file:
        metadata = file.metadata() or {}
    counts: collections.Counter[str] = collections.Counter()
    with contextlib.suppress(*_DAMAGED):
        for of_a_folder in json.loads(metadata["ss_tag_frequency"]).values():
            counts.update({tag.strip(): int(count) for tag, count in of_a_folder.items()})
    base = metadata.get("ss_base_model_version") or metadata.get("modelspec.architecture", "")
    tags = ", ".join(tag for tag, _ in counts.most_common(_TAGS_SHOWN))
    return base.removesuffix("/lora"), metadata.get("modelspec.trigger_phrase", ""), tags
