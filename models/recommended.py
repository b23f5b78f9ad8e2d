"""The sampling that a model's makers recommend, as its files state it."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ..core.errors import InputError
from ..core.events import Json
from ..core.options import Sampling

Figures = dict[str, float]
_IN_A_GGUF = {"temperature": "temp", "repetition_penalty": "penalty_repeat"}
PENALTIES = ("repetition_penalty", "presence_penalty")
RECOMMENDABLE = ("temperature", "top_p", "top_k", "min_p", *PENALTIES)
AS_RECOMMENDED = -1.0  # a temperature below 0 leaves it to the model


def chosen_by_the_user(typed: Mapping[str, Any]) -> dict[str, Any]:
    """A node's inputs or a command's flags, without the ones that the user left open."""
    given = {name: value for name, value in typed.items() if value is not None}
    if given.get("temperature", 0) < 0:
        del given["temperature"]
    return given


def from_generation_config(config: Mapping[str, Json]) -> Figures:
    return _usable({name: config.get(name) for name in RECOMMENDABLE})


def from_gguf(values: Mapping[str, Json]) -> Figures:
    return _usable({name: values.get(f"general.sampling.{_IN_A_GGUF.get(name, name)}") for name in RECOMMENDABLE})


def _usable(stated: Mapping[str, Json]) -> Figures:
    figures = {}
    for name, value in stated.items():
        if isinstance(value, int | float) and abs(value) < 1e9:
            figure = max(int(value), 0) if name == "top_k" else round(float(value), 4)  # some write -1 for off
            with contextlib.suppress(InputError):
                Sampling().with_typed({name: figure})
                figures[name] = figure
    return figures
