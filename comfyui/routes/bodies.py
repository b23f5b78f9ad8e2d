"""What a route's request may hold."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pydantic

from ...core.errors import InputError
from ...core.forms import Form, MisfitError

B = TypeVar("B", bound="Body")


class Body(Form):
    model_config = pydantic.ConfigDict(extra="ignore")

    @classmethod
    def read(cls: type[B], fields: Mapping[str, Any]) -> B:
        try:
            return cls.filled(fields)
        except MisfitError as misfit:
            raise InputError(f"{misfit}.") from None
