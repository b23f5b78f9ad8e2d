"""What people type into files and requests, checked by pydantic, with plain words for what is wrong."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import pydantic

F = TypeVar("F", bound="Form")
Stripped = Annotated[str, pydantic.AfterValidator(str.strip), pydantic.Field(description="text in quotes")]
_IN_WORDS: dict[object, str] = {
    str: "text",
    str | None: "text",
    bool: "true or false",
    bool | None: "true or false",
    int: "a whole number",
    float: "a number",
}


class MisfitError(Exception):
    """Names the first field that is wrong, but not its value, which may be a key."""

    def __init__(self, name: str, problem: str, *, is_unknown: bool = False) -> None:
        super().__init__(f"{name} {problem}")
        self.name = name
        self.problem = problem  # such as "must be a number"
        self.is_unknown = is_unknown


class Form(pydantic.BaseModel):
    """A strict, frozen set of fields whose errors can be put into plain words.

    A field whose type is not in `_IN_WORDS` says in its `description` what it must be. A validator raises a ValueError
    with the rest of a sentence that begins with the field's name.
    """

    model_config = pydantic.ConfigDict(strict=True, frozen=True, extra="forbid")

    @classmethod
    def filled(cls: type[F], fields: Mapping[str, Any]) -> F:
        try:
            return cls.model_validate(fields)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
        # Raise outside the except block, so as not to chain pydantic's error, which quotes the input.
        name = str(fault["loc"][0])
        known = {field.alias or key: field for key, field in cls.model_fields.items()}
        if name not in known:
            raise MisfitError(name, f"is not one of {', '.join(known)}", is_unknown=True)
        if fault["type"] == "value_error":
            raise MisfitError(name, str(fault["ctx"]["error"]))
        raise MisfitError(name, f"must be {_wanted(known[name])}")


def _wanted(field: pydantic.fields.FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return f"one of {', '.join(get_args(field.annotation))}"
    return field.description or _IN_WORDS[field.annotation]
