"""Checks of what a user typed."""

from collections.abc import Sequence

from .errors import InputError


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:  # NaN fails every comparison
        raise InputError(f"{name} must be between {low} and {high}, not {value}.")


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
