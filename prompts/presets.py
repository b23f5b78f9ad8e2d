"""Presets: instructions kept in TOML files, ours and the user's. One with modes is a generator's guide."""

from pathlib import Path
from typing import Any, Literal

import pydantic
import regex

from ..core.commands import PACK_FOLDER
from ..core.errors import InputError, SettingsError
from ..core.forms import Form, MisfitError, Stripped
from ..core.options import Sampling
from ..core.settings import read_toml, settings_path
from ..models.recommended import RECOMMENDABLE
from .guides import Mode, ModeName, modes_from
from .tidying import Tidied, tidy

NO_PRESET = "none"
_TEXT = "{text}"
_ALIASES = {  # presets that name a guide, and one of its modes
    "prompt-booru": ("booru", "text"),
    "prompt-edit": ("flux", "edit"),
    "prompt-flux": ("flux", "text"),
    "prompt-ideogram": ("ideogram", "text"),
    "prompt-image-to-video": ("wan", "first-frame"),
    "prompt-ltx": ("ltx-2.3", "text"),
    "prompt-minimax-h3": ("minimax-h3", "text"),
    "prompt-qwen-image": ("qwen-image", "text"),
    "prompt-sdxl": ("sdxl", "text"),
    "prompt-wan": ("wan", "text"),
    "prompt-z-image": ("z-image", "text"),
}


class Example(Form):
    text: Stripped
    answer: Stripped

    @pydantic.model_validator(mode="before")
    @classmethod
    def _nothing_else(cls, entry: Any) -> Any:
        """Refuses a stray key, since in TOML any key below [[examples]] belongs to the example."""
        strays = entry.keys() - cls.model_fields.keys() if isinstance(entry, dict) else ()
        if strays:
            raise ValueError(
                f"ends too late: {min(strays)} is part of an example. Move it above the first [[examples]]"
            )
        return entry


class Preset(Form):
    name: str = NO_PRESET
    instruction: Stripped = ""
    system: Stripped = ""
    output: Literal["text", "paragraph", "tags"] = "text"  # the last two are cleaned for a text encoder
    syntax: Literal["as typed", "keep", "drop"] = "as typed"  # what becomes of the user's weights and LoRAs
    needs: Literal["anything", "picture", "pair", "sound"] = "anything"  # without it, a model makes the answer up
    answer_schema: Stripped = pydantic.Field(default="", alias="schema")  # pydantic has a `schema` of its own
    layout: Stripped = ""  # turns the schema's JSON into the answer
    trigger_stands_for: Stripped = ""  # fills {trigger} where there is no trigger word
    has_real_tags: bool = False  # whether its tags are held to a list of booru tags
    avoid: list[Stripped] = pydantic.Field(default=[], description="a list of words or phrases")
    examples: list[Example] = pydantic.Field(default=[], description="a list in which each needs a text and an answer")
    sampling: dict[str, int | float] = pydantic.Field(default={}, description="a table of numbers")

    guide: Stripped = ""  # name of the guide that the fields below come from
    mode: ModeName = "text"
    title: Stripped = ""
    rules: Stripped = ""
    recognised_by: Stripped = ""  # pattern for the names of the generator's nodes and files
    is_video: bool = False
    fps: float = pydantic.Field(default=24, gt=0, description="a number above 0")
    frame_step: int = pydantic.Field(default=1, gt=0, description="a whole number above 0")
    # A clip's fewest frames, from which `frame_step` counts.
    least_frames: int = pydantic.Field(default=1, gt=0, description="a whole number above 0")
    longest_seconds: float = 0  # the longest clip that the generator was trained on, or 0
    adds_things: bool = True  # whether a prompt may add things at the freedom `balanced`
    negative: Stripped = ""
    speech: Stripped = ""
    cut: Stripped = ""
    rewriter: Stripped = ""  # a model that was trained on `rules`, and is to get nothing else
    has_a_makers_rules: bool = False  # whether any chosen model gets only `rules`, as a rewriter does
    lyrics: Stripped = ""  # rules for the words of a song, which follow its tags
    modes: dict[str, Mode] = pydantic.Field(default={}, description="tables, such as [modes.text]")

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

    @pydantic.field_validator("recognised_by")
    @classmethod
    def _a_pattern(cls, pattern: str) -> str:
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise ValueError(f"is not a regular expression: {error}") from error
        return pattern

    def but(self, **changes: object) -> "Preset":
        return self.model_copy(update=changes)

    @property
    def is_for_a_rewriter(self) -> bool:
        return bool(self.rewriter or self.has_a_makers_rules)

    @property
    def listens(self) -> bool:
        """Whether the preset needs sound, so that a video is sent as its sound."""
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


def user_presets_folder() -> Path:
    return settings_path().parent / "presets"


def user_guides_folder() -> Path:
    return settings_path().parent / "guides"


def preset_files() -> dict[str, Path]:
    return _files_in(PACK_FOLDER / "presets", user_presets_folder())


def guide_files() -> dict[str, Path]:
    return _files_in(PACK_FOLDER / "guides", user_guides_folder())


def preset_names() -> list[str]:
    ours = sorted([*_files_in(PACK_FOLDER / "presets"), *_ALIASES])
    return list(dict.fromkeys([*ours, *preset_files()]))


def load_preset(name: str) -> Preset:
    if name == NO_PRESET:
        return Preset()
    if path := preset_files().get(name):
        preset = _read(path)
    elif name in _ALIASES:
        guide, mode = _ALIASES[name]
        preset = Preset.filled({"guide": guide, "mode": mode})
    else:
        raise _unknown("preset", name, preset_names(), user_presets_folder())
    if not preset.guide:
        return preset
    followed = load_guide(preset.guide)
    return followed.but(name=name, mode=preset.mode, sampling=followed.sampling | preset.sampling)


def load_guide(name: str) -> Preset:
    path = guide_files().get(name)
    if path is None:
        raise _unknown("generator", name, list(guide_files()), user_guides_folder())
    return _read(path, guide=name, title=name, output="paragraph", modes={"text": {}})


def _files_in(*folders: Path) -> dict[str, Path]:
    """Lists files by name. One in a later folder replaces an earlier one."""
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.[tT][oO][mM][lL]"))}


def _unknown(kind: str, name: str, known: list[str], folder: Path) -> InputError:
    return InputError(f"There is no {kind} {name!r}. Choose one of {', '.join(known)}, or put {name}.toml in {folder}.")


def _with_what_it_is_like(path: Path) -> dict[str, Any]:
    """Reads a guide. If it is `like` one of ours, it takes from that the keys that it lacks, also in its own modes."""
    own = read_toml(path).unwrap()
    if "like" not in own:
        return own
    ours = _files_in(PACK_FOLDER / "guides")
    name = str(own.pop("like"))
    if name not in ours:
        raise SettingsError(f"In {path}, like must be one of {', '.join(ours)}.")
    other = _with_what_it_is_like(ours[name])
    modes = own.get("modes")
    if isinstance(modes, dict) and all(isinstance(table, dict) for table in modes.values()):
        own["modes"] = {mode: other["modes"].get(mode, {}) | table for mode, table in modes.items()}
    return other | {"recognised_by": ""} | own


def _read(path: Path, **defaults: object) -> Preset:
    fields = {**defaults, **_with_what_it_is_like(path), "name": path.stem}
    fields.pop("trigger_replaces_the_subject", None)  # users' files may hold it, and it changes nothing
    try:
        if "modes" in fields:
            fields["modes"] = modes_from(fields["modes"])
        preset = Preset.filled(fields)
    except MisfitError as misfit:
        raise SettingsError(f"In {path}, {misfit}.") from None
    if preset.layout and not preset.answer_schema:
        raise SettingsError(f"{path} has a layout, but no schema whose fields it could lay out.")
    return preset
