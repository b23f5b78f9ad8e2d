"""What is known about a LoRA: from the notes that model managers keep beside it, and from its own header."""

import collections
import contextlib
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import safetensors

from ..core.errors import InputError
from ..media.files import read_file

# The endings of the notes of AUTOMATIC1111 and Forge, LoRA Manager, Civitai Helper, Stability Matrix and rgthree.
_ENDINGS = (".json", ".metadata.json", ".civitai.info", ".cm-info.json", ".safetensors.rgthree-info.json")
# Where those programs keep each fact.
_WORDS = ("activation text", "civitai.trainedWords", "trainedWords", "TrainedWords")
_TITLE = ("model_name", "model.name", "ModelName", "name")
_BASE = ("base_model", "baseModel", "BaseModel")
_TOPICS = ("tags", "Tags")
_MOST_NOTE_BYTES = 8 * 2**20
_TAGS_SHOWN = 5
_DAMAGED = (InputError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def about_lora(lora: Path) -> str:
    notes = list(_notes(lora))
    own_base, own_words, training_tags = _header(lora)
    triggers = _noted(notes, _WORDS) or own_words
    facts = {
        "title": _noted(notes, _TITLE),
        "base model": _noted(notes, _BASE) or own_base,
        "topics": _noted(notes, _TOPICS),
        "trigger words": triggers or "not known",
        "commonest training tags": "" if triggers else training_tags,
    }
    return "; ".join(f"{name}: {' '.join(fact.split())}" for name, fact in facts.items() if fact)


def _notes(lora: Path) -> Iterator[Any]:
    for ending in _ENDINGS:
        with contextlib.suppress(*_DAMAGED):
            yield json.loads(read_file(lora.with_suffix(ending), _MOST_NOTE_BYTES))


def _noted(notes: Sequence[Any], places: Sequence[str]) -> str:
    for note, place in itertools.product(notes, places):
        with contextlib.suppress(*_DAMAGED):
            found = functools.reduce(dict.__getitem__, place.split("."), note)
            text = found.strip() if isinstance(found, str) else ", ".join(filter(None, map(_word, found)))
            if text and text != "Unknown":
                return text
    return ""


def _word(entry: Any) -> str:
    """Returns an entry's trigger word, if it is one. rgthree also lists training tags, and marks the true triggers."""
    if isinstance(entry, dict):
        return str(entry["word"]) if entry.get("civitai") or entry.get("user") else ""
    return str(entry).strip(" ,")


def _header(lora: Path) -> tuple[str, str, str]:
    """Reads a LoRA's base model, its trigger phrase, and the tags that it was trained on most."""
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
