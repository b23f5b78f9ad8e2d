"""The prompts' caches that are kept between requests."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import transformers

from ...core import wire
from ..chat.template import Prompt
from ..engine import shared_length
from .caches import can_rewind, copied

NO_MEDIA = b""  # the key of a prefix that is only text
_MIN_PREFIX_TOKENS = 48
_MOST_PREFIXES = 4


def media_key(prompt: Prompt) -> bytes:
    return hashlib.sha256(wire.encode(prompt.media)).digest() if prompt.media else NO_MEDIA


@dataclass(frozen=True)
class _Prefix:
    media: bytes
    ids: list[int]
    cache: transformers.Cache


class _Hit(NamedTuple):
    cache: transformers.Cache
    length: int  # in tokens


class PrefixCache:
    """Recent prompts' caches, keyed by tokens and by the content of the media, which the tokens do not show."""

    def __init__(self) -> None:
        self._prefixes: list[_Prefix] = []  # the most recently used comes last

    def find(self, media: bytes, ids: list[int]) -> _Hit | None:
        """A copy of the cache that covers most of `ids`, and how many it covers."""
        length, at = self._best(media, ids)
        if length < _MIN_PREFIX_TOKENS:
            return None
        prefix = self._prefixes.pop(at)
        self._prefixes.append(prefix)
        cache = copied(prefix.cache)
        if length < len(prefix.ids):
            cache.crop(length - len(prefix.ids))
        return _Hit(cache, length)

    def has(self, prompt: Prompt) -> bool:
        """Whether a prefix holds the prompt's media."""
        kept = {prefix.media for prefix in self._prefixes} - {NO_MEDIA}
        if not kept or not prompt.media:
            return False
        return media_key(prompt) in kept

    def covered(self, media: bytes, ids: list[int]) -> int:
        length, _ = self._best(media, ids)
        return length

    def _best(self, media: bytes, ids: list[int]) -> tuple[int, int]:
        """How many of `ids` the best prefix covers, and its place in the list."""
        lengths = [(self._usable(prefix, ids), at) for at, prefix in enumerate(self._prefixes) if prefix.media == media]
        return max(lengths, default=(0, 0))

    def keep(self, media: bytes, ids: list[int], cache: transformers.Cache) -> None:
        self._prefixes.append(_Prefix(media, ids, copied(cache)))
        del self._prefixes[:-_MOST_PREFIXES]

    def trim(self, tokens: int) -> None:
        while self._prefixes and sum(len(prefix.ids) for prefix in self._prefixes) > tokens:
            del self._prefixes[0]

    @staticmethod
    def worth_keeping(tokens: int) -> bool:
        return tokens >= _MIN_PREFIX_TOKENS

    @staticmethod
    def _usable(prefix: _Prefix, ids: list[int]) -> int:
        if ids[: len(prefix.ids)] == prefix.ids:
            return len(prefix.ids)
        if prefix.media or not can_rewind(prefix.cache):
            return 0
        return shared_length(prefix.ids, ids)
