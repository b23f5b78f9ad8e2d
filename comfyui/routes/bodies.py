"""The fields of a route's request."""

from collections.abc import Mapping

from ...core.errors import InputError

Body = Mapping[str, object]


def text(body: Body, key: str, default: str | None = None) -> str:
    if not isinstance(value := body.get(key, default), str):
        raise InputError(f"{key} must be text.")
    return value


def flag(body: Body, key: str, default: bool | None = None) -> bool:
    if not isinstance(value := body.get(key, default), bool):
        raise InputError(f"{key} must be true or false.")
    return value
