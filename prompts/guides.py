"""Guides: what each generator wants of a prompt, kept in TOML files, ours and the user's."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import pydantic

from ..core.commands import PACK_FOLDER
from ..core.errors import InputError, SettingsError
from ..core.forms import Form, MisfitError, Stripped
from ..core.settings import read_toml, settings_path

AUTO = "auto"
ModeName = Literal["text", "first-frame", "last-frame", "first-and-last", "references", "edit"]
MODES = get_args(ModeName)
Aspect = Literal["setting", "light", "framing", "moment", "medium", "camera", "pace"]
_Table = Annotated[dict[str, Stripped], pydantic.Field(description="a table of texts in quotes")]


class GuideExample(Form):
    idea: Stripped
    answer: Stripped
    english: Stripped = ""  # of an idea in another language
    take: Stripped = ""
    pictures: list[Stripped] = pydantic.Field([])  # what each shows


class Mode(Form):
    """How a prompt is written from one kind of input."""

    rules: Stripped = ""
    words: list[pydantic.PositiveInt] = pydantic.Field(
        [50, 200], min_length=2, max_length=2, description="two numbers, such as [100, 300]"
    )
    tokens: int = pydantic.Field(512, ge=16, le=32_768, description="a whole number, 16 to 32768")
    parts: _Table = pydantic.Field({"Prompt": "the whole prompt"})  # the labelled lines that the model writes
    defaults: _Table = pydantic.Field({})  # for a part that it leaves out
    answer_schema: Stripped = pydantic.Field("", alias="schema")  # for JSON in place of the parts
    layout: Stripped = ""
    picture: Stripped = ""  # how the generator names one
    from_picture: Stripped = ""  # the same, in place of "from picture 2"
    for_each_picture: _Table = pydantic.Field({})  # lines for the layout
    most_pictures: int = 10
    varies: list[Aspect] = pydantic.Field(
        [], description="a list of setting, light, framing, moment, medium, camera and pace"
    )
    examples: list[GuideExample] = pydantic.Field([], description="a list in which each has an idea and an answer")


class Guide(Form):
    name: str
    title: Stripped
    rules: Stripped = ""
    recognised_by: Stripped = ""  # a pattern for the names of its nodes and its files
    output: Literal["paragraph", "tags"] = "paragraph"
    is_video: bool = False
    adds_things: bool = True  # at the freedom `balanced`
    negative: Stripped = ""
    speech: Stripped = ""
    cut: Stripped = ""
    rewriter: Stripped = ""  # a model that was trained on `rules`, and is to get nothing else
    modes: dict[str, Mode]

    @pydantic.field_validator("recognised_by")
    @classmethod
    def _a_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from error
        return pattern


def user_guides_folder() -> Path:
    return settings_path().parent / "guides"


def guide_files() -> dict[str, Path]:
    """A user's file of the same name replaces ours."""
    folders = (PACK_FOLDER / "guides", user_guides_folder())
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.toml"))}


def load_guide(name: str) -> Guide:
    path = guide_files().get(name)
    if path is None:
        raise InputError(
            f"There is no generator {name!r}. Choose one of {', '.join(guide_files())}, or put {name}.toml in "
            f"{user_guides_folder()}."
        )
    fields = {"title": name, **read_toml(path).unwrap(), "name": name}
    try:
        return Guide.filled({**fields, "modes": _modes(fields.get("modes", {"text": {}}), path)})
    except MisfitError as misfit:
        raise SettingsError(f"In {path}, {misfit}.") from None


def _modes(tables: Any, path: Path) -> dict[str, Mode]:
    """A mode that is `like` an earlier one takes from it the keys that it lacks."""
    if not isinstance(tables, dict) or not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise SettingsError(f"In {path}, each mode must be a table, such as [modes.text].")
    whole: dict[str, dict[str, Any]] = {}
    modes = {}
    for name, table in tables.items():
        if name not in MODES:
            raise SettingsError(f"In {path}, the mode {name} is not one of {', '.join(MODES)}.")
        like = str(table.pop("like", ""))
        if like and like not in whole:
            raise SettingsError(f"In {path}, the mode {name} is like {like}, which must stand above it.")
        whole[name] = whole.get(like, {}) | table
        try:
            modes[name] = Mode.filled(whole[name])
        except MisfitError as misfit:
            raise SettingsError(f"In {path}, under [modes.{name}], {misfit}.") from None
    return modes
