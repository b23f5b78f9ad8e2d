"""Finds the opening text that several requests' prompts share, so that the server reads it once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..chat.template import Prompt
from ..engine import shared_length

_WORTH_SHARING = 400  # characters
_MEDIA_CHARACTERS = 2000  # what an image or a sound costs to read, at the least


class SharedStart(NamedTuple):
    prompt: Prompt
    sharers: list[int]  # the indices of the other prompts that begin with it


def common_start(prompts: Sequence[Prompt], marker: str) -> Prompt:
    """Return the start that prompts share. It is cut at a space, so that no token is split.

    `marker` stands in the text for each picture or sound.
    """
    first = prompts[0]
    characters = min(shared_length(first.text, other.text) for other in prompts)
    same_media = min(shared_length(first.media, other.media) for other in prompts)
    *before_media, words = first.text[:characters].split(marker)[: same_media + 1]
    text = marker.join([*before_media, words.rpartition(" ")[0]])
    return replace(first, text=text, media=first.media[: len(before_media)])


def is_worth_sharing(prompt: Prompt) -> bool:
    return _cost(prompt) >= _WORTH_SHARING


def best_start(prompt: Prompt, others: Sequence[Prompt], marker: str) -> SharedStart | None:
    """The start that saves the most reading: a long one with few of the others, or a shorter one with many."""
    starts = [common_start([prompt, other], marker) for other in others]
    worthy = [at for at, start in enumerate(starts) if is_worth_sharing(start)]
    longest_first = sorted(worthy, key=lambda at: -_cost(starts[at]))
    choices = [SharedStart(starts[at], longest_first[:count]) for count, at in enumerate(longest_first, 1)]
    return max(choices, key=lambda choice: _cost(choice.prompt) * len(choice.sharers), default=None)


def _cost(prompt: Prompt) -> int:
    return len(prompt.text) + _MEDIA_CHARACTERS * len(prompt.media)
