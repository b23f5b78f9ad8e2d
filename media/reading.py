"""What the readers of documents share."""

import io
from collections.abc import Iterable, Iterator

from ..core import limits
from ..core.errors import InputError
from ..core.events import Warned
from ..core.values import Image, Text

Reading = Iterator[Text | Image | Warned]
# Raised and lowered letters are marked, or 10⁶ would read as 106.
SUPERSCRIPT = ("^(", ")")
SUBSCRIPT = ("_(", ")")


def require_at_most(limit: int, count: int, things: str, name: str) -> None:
    if count > limit:
        raise InputError(f"{name} is over the limit of {limit:,} {things}. Save the part that matters as a new file.")


def require_readable_length(characters: int, name: str) -> None:
    require_at_most(limits.TEXT_CHARACTERS, characters, "characters", name)


def left_out(things: Iterable[str], name: str) -> Reading:
    kinds = sorted(set(things))
    if not kinds:
        return
    listed = kinds.pop()
    if kinds:
        listed = f"{', '.join(kinds)} and {listed}"
    yield Warned(f"The {listed} in {name} were left out.")


class GrowingText:
    """A text that is refused as soon as it passes the limit, since a small file can repeat one long text."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._buffer = io.StringIO()
        self.length = 0

    def write(self, text: str) -> None:
        self.length += len(text)
        require_readable_length(self.length, self._name)
        self._buffer.write(text)

    def text(self) -> Text:
        return Text(self._buffer.getvalue().rstrip())
