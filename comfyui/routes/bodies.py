"""What a route's request may hold, with plain words for what is wrong."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pydantic

from ...core.errors import InputError

B = TypeVar("B", bound="Body")
_IN_WORDS: dict[object, str] = {
    str: "text",
    str | None: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


class Body(pydantic.BaseModel):
    """A field of any other type than those above says in its `description` what it must be."""

    model_config = pydantic.ConfigDict(strict=True, frozen=True)

    @classmethod
    def read(cls: type[B], fields: Mapping[str, Any]) -> B:
        try:
            return cls.model_validate(fields)
        except pydantic.ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
        field = cls.model_fields[name]
        # Outside the except block, since pydantic's error quotes the request, which may hold a key.
        raise InputError(f"{name} must be {field.description or _IN_WORDS[field.annotation]}.")
