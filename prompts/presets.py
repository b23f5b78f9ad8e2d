"""Presets: instructions kept in TOML files, ours and the user's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pydantic

from ..core.commands import PACK_FOLDER
from ..core.errors import InputError, SettingsError
from ..core.forms import Form, MisfitError, Stripped
from ..core.options import Sampling
from ..core.settings import read_toml, settings_path
from ..models.recommended import RECOMMENDABLE
from .guides import Guide, ModeName, load_guide
from .tidying import Tidied, tidy

NO_PRESET = "none"
_TEXT = "{text}"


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
    guide: Guide | None = field(default=None, hash=False)  # takes the place of the instructions and the examples
    mode: str = "text"  # of the guide
    trigger_stands_for: str = ""  # takes the place of {trigger} where there is no trigger word
    trigger_replaces_the_subject: bool = False  # where the model wrote "a woman" all the same
    avoid: tuple[str, ...] = ()  # words that a caption is not to have

    @property
    def listens(self) -> bool:
        """A video is then sent as its sound."""
        return self.needs == "sound"

    def asking(self, text: str, has_media: bool = False) -> str:
        instruction = self.instruction.replace("{trigger}", self.trigger_stands_for or "{trigger}")
        if _TEXT not in instruction:
            return "\n\n".join(part for part in (instruction, text) if part.strip())
        subjects = []
        if has_media:
            subjects.append("what is shown above")
        if text.strip():
            subjects.append(text.strip())
        return instruction.replace(_TEXT, ". ".join(subjects))

    def tidy(self, answer: str) -> Tidied:
        if self.output == "text":
            return Tidied(answer)
        tidied = tidy(answer, as_tags=self.output == "tags")
        asks_for_negative = "negative" in f"{self.name} {self.instruction}".lower()
        if asks_for_negative and not tidied.text:
            return Tidied(tidied.negative)
        return tidied


class Example(Form):
    text: Stripped
    answer: Stripped

    @pydantic.model_validator(mode="before")
    @classmethod
    def _nothing_else(cls, entry: Any) -> Any:
        """In TOML, a key below [[examples]] belongs to the example."""
        strays = entry.keys() - cls.model_fields.keys() if isinstance(entry, dict) else ()
        if strays:
            raise ValueError(
                f"ends too late: {min(strays)} is part of an example. Move it above the first [[examples]]"
            )
        return entry


class PresetFile(Form):
    guide: Stripped = ""
    mode: ModeName = "text"
    instruction: Stripped = ""
    system: Stripped = ""
    output: Literal["text", "paragraph", "tags"] = "text"
    syntax: Literal["as typed", "keep", "drop"] = "as typed"
    needs: Literal["anything", "picture", "pair", "sound"] = "anything"
    answer_schema: Stripped = pydantic.Field("", alias="schema")  # pydantic has a `schema` of its own
    layout: Stripped = ""
    trigger_stands_for: Stripped = ""
    trigger_replaces_the_subject: bool = False
    avoid: list[Stripped] = pydantic.Field([], description="a list of words or phrases")
    examples: list[Example] = pydantic.Field([], description="a list in which each needs a text and an answer")
    sampling: dict[str, int | float] = pydantic.Field({}, description="a table of numbers")

    @pydantic.field_validator("sampling")
    @classmethod
    def _recommendable(cls, figures: dict[str, float]) -> dict[str, float]:
        if figures.keys() - set(RECOMMENDABLE):
            raise ValueError(f"may give a number for each of {', '.join(RECOMMENDABLE)}")
        try:
            Sampling().with_typed(figures)
        except InputError as error:
            raise ValueError(f"is wrong: {str(error).removesuffix('.')}") from error
        return figures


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
    try:
        typed = PresetFile.filled(read_toml(path).unwrap())
    except MisfitError as misfit:
        raise SettingsError(f"In {path}, {misfit}.") from None
    if typed.guide:
        guide = load_guide(typed.guide)
        sampling = tuple(typed.sampling.items())
        return Preset(
            name=name, output=guide.output, needs_material=True, sampling=sampling, guide=guide, mode=typed.mode
        )
    if typed.layout and not typed.answer_schema:
        raise SettingsError(f"{path} has a layout, but no schema whose fields it could lay out.")
    return Preset(
        instruction=typed.instruction,
        system=typed.system,
        output=typed.output,
        needs_material=True,
        name=name,
        syntax=typed.syntax,
        examples=tuple((example.text, example.answer) for example in typed.examples),
        sampling=tuple(typed.sampling.items()),
        schema=typed.answer_schema,
        layout=typed.layout,
        needs=typed.needs,
        trigger_stands_for=typed.trigger_stands_for,
        trigger_replaces_the_subject=typed.trigger_replaces_the_subject,
        avoid=tuple(filter(None, typed.avoid)),
    )
