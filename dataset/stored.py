"""A caption's file as it is now, read in the light of the last version that the record has of it."""

import contextlib
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from ..core.encodings import certain_text
from .parts import Caption
from .picture import Picture
from .text import encoded, fingerprint
from .versions import Content, Version

_NOTHING = Content(caption=Caption(), earlier=Caption(), original=None)


@dataclass(frozen=True)
class Stored:
    path: Path
    data: bytes | None
    picture: Picture | None = None
    version: Version | None = None
    content: Content = _NOTHING  # the content of `version`

    @property
    def has_text(self) -> bool:
        return certain_text(self.data) != ""

    @property
    def is_as_noted(self) -> bool:
        return self.data is not None and self.version is not None and self.version.after == fingerprint(self.data)

    @functools.cached_property
    def caption(self) -> Caption:
        text = certain_text(self.data) or ""
        if not self.has_text:
            return Caption()
        if self.is_as_noted:
            return self.content.caption
        if self._is_a_new_pair(text):
            return Caption(base=text)
        return self.content.caption.corrected_to(text)

    @property
    def original(self) -> bytes | None:
        """What a person or a tagger said of this picture, before a model's words went into the file."""
        noted = self.content.caption
        if not (noted.pieces or noted.merged):
            return self.data
        if self._has_another_picture:
            return encoded(self.caption.base)
        return self.content.original

    def _is_a_new_pair(self, text: str) -> bool:
        """Detects another picture with its own text, under an old name.

        A text older than the picture was not for it.
        """
        if not (self.picture and self._has_another_picture) or _is_an_edit_of(self.content.caption.text, text):
            return False
        with contextlib.suppress(OSError):
            return self.path.stat().st_mtime >= self.picture.item.path.stat().st_mtime
        return False

    @property
    def _has_another_picture(self) -> bool:
        if not (self.version and self.version.picture and self.picture):
            return False
        return not self.picture.resembles(self.version)


def _is_an_edit_of(old: str, new: str) -> bool:
    old_words = set(re.findall(r"\w+", old.casefold()))
    new_words = set(re.findall(r"\w+", new.casefold()))
    return 2 * len(old_words & new_words) > len(old_words)
