"""Presets: instructions kept in TOML files, ours and the user's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.commands import PACK_FOLDER
from ..core.errors import InputError, SettingsError
from ..core.options import Sampling
from ..core.settings import read_toml, settings_path
from ..models.recommended import RECOMMENDABLE
from .tidying import Tidied, tidy

NO_PRESET = "none"
_TEXT = "{text}"
_CHOICES = {
    "output": ("text", "paragraph", "tags"),
    "syntax": ("as typed", "keep", "drop"),
    "needs": ("anything", "picture", "sound"),
}
_TEXT_FIELDS = ("instruction", "system", "output", "syntax", "needs", "schema", "layout")


@dataclass(frozen=True)
class Preset:
    instruction: str = ""
    system: str = ""
    output: str = "text"  # paragraph and tags are cleaned for a text encoder
    needs_material: bool = False
    name: str = field(default=NO_PRESET, repr=False)
    syntax: str = "as typed"  # what becomes of weights, LoRAs and embeddings in the user's text
    examples: tuple[tuple[str, str], ...] = ()  # a text, and its answer
    sampling: tuple[tuple[str, float], ...] = ()
    schema: str = ""
    layout: str = ""  # turns the schema's JSON into the answer
    needs: str = "anything"  # without it, a model would make the answer up

    @property
    def listens(self) -> bool:
        """A video is then sent as its sound."""
        return self.needs == "sound"

    def asking(self, text: str, has_media: bool = False) -> str:
        if _TEXT not in self.instruction:
            return "\n\n".join(part for part in (self.instruction, text) if part.strip())
        subjects = []
        if has_media:
            subjects.append("what is shown above")
        if text.strip():
            subjects.append(text.strip())
        return self.instruction.replace(_TEXT, ". ".join(subjects))

    def tidy(self, answer: str) -> Tidied:
        if self.output == "text":
            return Tidied(answer)
        tidied = tidy(answer, as_tags=self.output == "tags")
        asks_for_negative = "negative" in f"{self.name} {self.instruction}".lower()
        if asks_for_negative and not tidied.text:
            return Tidied(tidied.negative)
        return tidied


def user_presets_folder() -> Path:
    return settings_path().parent / "presets"


def preset_files() -> dict[str, Path]:
    """A user's file of the same name replaces ours."""
    folders = (PACK_FOLDER / "presets", user_presets_folder())
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.toml"))}


def load_preset(name: str) -> Preset:
    if name == NO_PRESET:
        return Preset()
    path = preset_files().get(name)
    if path is None:
        raise InputError(
            f"There is no preset {name!r}. Choose one of {', '.join(preset_files())}, or put {name}.toml in "
            f"{user_presets_folder()}."
        )
    fields = read_toml(path).unwrap()
    examples = _examples(fields.pop("examples", []), path)
    sampling = _sampling(fields.pop("sampling", {}), path)
    return Preset(**_texts(fields, path), needs_material=True, name=name, examples=examples, sampling=sampling)


def _texts(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    for key, value in fields.items():
        if key not in _TEXT_FIELDS or not isinstance(value, str):
            raise SettingsError(
                f"{path} has a wrong {key}. It may hold examples, sampling, and as text in quotes: "
                f"{', '.join(_TEXT_FIELDS)}."
            )
    for key, choices in _CHOICES.items():
        if key in fields and fields[key] not in choices:
            raise SettingsError(f"{key} in {path} must be one of {', '.join(choices)}, not {fields[key]!r}.")
    if fields.get("layout") and not fields.get("schema"):
        raise SettingsError(f"{path} has a layout, but no schema whose fields it could lay out.")
    return {key: text.strip() for key, text in fields.items()}


def _examples(entries: Any, path: Path) -> tuple[tuple[str, str], ...]:
    try:
        strays = [key for entry in entries for key in entry.keys() - {"text", "answer"}]
        if strays:
            raise SettingsError(
                f"In {path}, {min(strays)} is part of an example. Move it above the first [[examples]]."
            )
        return tuple((entry["text"].strip(), entry["answer"].strip()) for entry in entries)
    except (TypeError, KeyError, AttributeError) as error:
        raise SettingsError(f"Each of the [[examples]] in {path} needs a text and an answer, in quotes.") from error


def _sampling(figures: Any, path: Path) -> tuple[tuple[str, float], ...]:
    are_numbers = isinstance(figures, dict) and all(type(figure) in (int, float) for figure in figures.values())
    if not are_numbers or figures.keys() - set(RECOMMENDABLE):
        raise SettingsError(f"sampling in {path} may give a number for each of {', '.join(RECOMMENDABLE)}.")
    try:
        Sampling().with_typed(figures)
    except InputError as error:
        raise SettingsError(f"In {path}, {error}") from error
    return tuple(figures.items())
