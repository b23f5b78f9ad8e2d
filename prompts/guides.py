"""The part of a preset that makes it a generator's guide: how a prompt is written from each kind of input."""

from typing import Annotated, Any, Literal, get_args

import pydantic

from ..core.forms import Form, MisfitError, Stripped

AUTO = "auto"
ModeName = Literal["text", "first-frame", "last-frame", "first-and-last", "references", "edit"]
MODES = get_args(ModeName)
Role = Literal["first-frame", "last-frame", "edit", "motion", "lip-sync", "voice"]  # of what is given as a reference
Aspect = Literal["setting", "light", "framing", "moment", "medium", "camera", "pace"]
_Table = Annotated[dict[str, Stripped], pydantic.Field(description="a table of texts in quotes")]


class GuideExample(Form):
    idea: Stripped
    answer: Stripped
    english: Stripped = ""  # the idea's translation, if it is in another language
    take: Stripped = ""
    pictures: list[Stripped] = pydantic.Field([])  # what each picture shows


class Mode(Form):
    rules: Stripped = ""
    words: list[pydantic.PositiveInt] = pydantic.Field(
        [50, 200], min_length=2, max_length=2, description="two numbers, such as [100, 300]"
    )
    tokens: int = pydantic.Field(512, ge=16, le=32_768, description="a whole number, 16 to 32768")
    parts: _Table = pydantic.Field({"Prompt": "the whole prompt"})  # the labelled lines that the model writes
    scene_parts: list[str] = pydantic.Field(  # the parts that a story's continuing shot goes without
        ["Opening", "Setting"], description="a list of names of parts"
    )
    defaults: _Table = pydantic.Field({})  # text for a line that the model leaves out
    answer_schema: Stripped = pydantic.Field("", alias="schema")  # a schema, for JSON in place of the lines
    layout: Stripped = ""
    picture: Stripped = ""  # how the generator names a picture
    from_picture: Stripped = ""  # the generator's words for "from picture 2"
    for_each_picture: _Table = pydantic.Field({})  # lines for the layout
    for_each_role: dict[Role, _Table] = pydantic.Field(
        {}, description=f"a table of such lines for each of {', '.join(get_args(Role))}"
    )
    most_pictures: int = 10
    varies: list[Aspect] = pydantic.Field(
        [], description="a list of setting, light, framing, moment, medium, camera and pace"
    )
    examples: list[GuideExample] = pydantic.Field([], description="a list in which each has an idea and an answer")


def modes_from(tables: Any) -> dict[str, Mode]:
    """Reads a guide's [modes]. A mode that is `like` an earlier one takes from it the keys that it lacks."""
    if not isinstance(tables, dict) or not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise MisfitError("each mode", "must be a table, such as [modes.text]")
    whole: dict[str, dict[str, Any]] = {}
    modes = {}
    for name, table in tables.items():
        if name not in MODES:
            raise MisfitError(f"the mode {name}", f"is not one of {', '.join(MODES)}")
        like = str(table.pop("like", ""))
        if like and like not in whole:
            raise MisfitError(f"the mode {name}", f"is like {like}, which must stand above it")
        whole[name] = whole.get(like, {}) | table
        try:
            modes[name] = Mode.filled(whole[name])
        except MisfitError as misfit:
            raise MisfitError(f"under [modes.{name}],", str(misfit)) from None
    return modes
