"""A chat template's Jinja, in a sandbox, with what Transformers gives it."""

import datetime
import functools
import json
import re
from collections.abc import Mapping, Sequence

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...core.errors import ModelError

Content = str | list[dict[str, str]]
Turn = Mapping[str, object]
PROBE = "qzprobe"  # a word that no template has, to see where a text ends up
_FIXED_DAY = datetime.datetime(2026, 1, 1)
FAULTS = (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError, RecursionError)


class Renderer:
    def __init__(self, source: str, special: Mapping[str, str]) -> None:
        self._template = _compile(source)
        self._special = dict(special)
        self.takes_strings = PROBE in self.attempt([{"role": "user", "content": PROBE}])

    def text(self, text: str) -> Content:
        return text if self.takes_strings else [{"type": "text", "text": text}]

    def turn(self, role: str, text: str) -> Turn:
        return {"role": role, "content": self.text(text)}

    def render(self, turns: Sequence[Turn], **variables: object) -> str:
        return self._template.render({"messages": turns, "add_generation_prompt": True, **self._special, **variables})

    def attempt(self, turns: Sequence[Turn], **variables: object) -> str:
        """Render the turns, or return "" if the template refuses them."""
        try:
            return self.render(turns, **variables)
        except FAULTS:
            return ""


def on_a_fixed_day(pattern: str) -> str:
    """Stand in for `strftime_now`. A date at a prompt's start would spoil each day all that was kept of a guide."""
    return _FIXED_DAY.strftime(pattern)


def _refuse(message: str) -> None:
    raise jinja2.TemplateError(message)


def _without_generation_blocks(source: str) -> str:
    """Turn each `generation` block into an `if` that always holds. In Transformers they only mark text for training."""

    def as_if(match: re.Match[str]) -> str:
        statement = "endif" if match["end"] else "if true"
        return match["before"] + statement + match["after"]

    return re.sub(r"(?P<before>\{%-?\s*)(?P<end>end)?generation(?P<after>\s*-?%\})", as_if, source)


def _compile(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
    source = _without_generation_blocks(source)
    try:
        return environment.from_string(source)
    except jinja2.TemplateError as error:
        raise ModelError(f"The model's chat template cannot be read: {error}") from error
