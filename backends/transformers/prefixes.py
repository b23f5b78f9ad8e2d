"""The prompts' caches that are kept between requests."""

import hashlib
from dataclasses import dataclass

import transformers

from ...core import wire
from ..chat.template import Prompt
from ..engine import shared_length
from .caches import can_rewind, copied

_MIN_PREFIX_TOKENS = 48


def media_key(prompt: Prompt) -> bytes:
    return hashlib.sha256(wire.encode(prompt.media)).digest() if prompt.media else b""


@dataclass(frozen=True)
class _Prefix:
    media: bytes
    ids: list[int]
    cache: transformers.Cache


class PrefixCache:
    """Keyed by tokens and by the content of the media, which the tokens do not show."""

    def __init__(self) -> None:
        self._prefixes: list[_Prefix] = []

    def find(self, media: bytes, ids: list[int]) -> tuple[transformers.Cache, int] | None:
        """A copy of the cache that covers most of `ids`, and how many it covers."""
        length, at = self._best(media, ids)
        if length < _MIN_PREFIX_TOKENS:
            return None
        prefix = self._prefixes.pop(at)
        self._prefixes.append(prefix)
        cache = copied(prefix.cache)
        if length < len(prefix.ids):
            cache.crop(length - len(prefix.ids))
        return cache, length

    def has(self, prompt: Prompt) -> bool:
        """Its media."""
        kept = {prefix.media for prefix in self._prefixes} - {b""}
        return bool(kept and prompt.media) and media_key(prompt) in kept

    def covered(self, media: bytes, ids: list[int]) -> int:
        return self._best(media, ids)[0]

    def _best(self, media: bytes, ids: list[int]) -> tuple[int, int]:
        lengths = [(self._usable(prefix, ids), at) for at, prefix in enumerate(self._prefixes) if prefix.media == media]
        return max(lengths, default=(0, 0))

    def keep(self, media: bytes, ids: list[int], cache: transformers.Cache) -> None:
        self._prefixes = [*self._prefixes[-3:], _Prefix(media, ids, copied(cache))]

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
