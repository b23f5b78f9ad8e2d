"""The one check on an answer that is to flow on as a prompt or a caption."""

import unicodedata
from collections.abc import Iterator

from ..core.errors import CutOffError, FlawedAnswerError, LoopError
from ..core.events import Json, Result
from ..core.options import Sampling
from ..core.repetition import before_loop, has_loop
from .refusals import is_refusal, misses_its_image
from .tidying import is_only_a_preamble

_QUOTED_CHARACTERS = 160
_LOOPED = "The model kept repeating itself. Choose another model, or change the prompt."


def was_cut_off(result: Result) -> bool:
    return result.metadata.get("finish_reason") == "length"


def has_default_limit(sampling: Sampling) -> bool:
    """Tells whether max_new_tokens is our default, which must not end an answer. A limit that the user chose may."""
    return sampling.max_new_tokens == Sampling.max_new_tokens


def require_no_stop_at_a_loop(result: Result) -> None:
    if result.metadata.get("finish_reason") == "loop":
        raise LoopError(_LOOPED)


def require_whole(result: Result, sampling: Sampling, *, way_out: str) -> None:
    if not was_cut_off(result):
        return
    if before_loop(result.response):
        raise LoopError(_LOOPED)
    if has_default_limit(sampling):
        raise CutOffError(f"The answer was cut off before its end. {way_out}")


def require_usable(text: str, *, asked: str, may_repeat: bool) -> None:
    """Refuses an empty answer, a refusal or a loop.

    `asked` is the user's own text, whose translation may well read like a refusal.
    """
    if not _has_content(text) or is_only_a_preamble(text):
        raise FlawedAnswerError("The model gave an empty answer. Choose another model, or change the prompt.")
    _require_no_refusal(text, asked)
    if not may_repeat and has_loop(text):
        raise LoopError(_LOOPED)


def require_usable_fields(document: Json, *, asked: str) -> None:
    """Checks each text of a JSON answer, since a schema does not keep a model from refusing inside a field."""
    for text in _texts_in(document):
        _require_no_refusal(text, asked)
        if has_loop(text):
            raise LoopError(_LOOPED)


def _require_no_refusal(text: str, asked: str) -> None:
    if misses_its_image(text) and not misses_its_image(asked):
        raise FlawedAnswerError(
            f"The model says that it got no image: {_quoted(text)} Connect one, and choose a model that sees."
        )
    if is_refusal(text) and not is_refusal(asked):
        raise FlawedAnswerError(f"The model refused: {_quoted(text)} Choose another model, or change the prompt.")


def _has_content(text: str) -> bool:
    """Tells whether the text has a letter, a digit, or a symbol such as an emoji."""
    return any(character.isalnum() or unicodedata.category(character) == "So" for character in text)


def _quoted(text: str) -> str:
    line = " ".join(text.split())
    return f"“{line}”" if len(line) <= _QUOTED_CHARACTERS else f"“{line[:_QUOTED_CHARACTERS]}…”"


def _texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(entry)
