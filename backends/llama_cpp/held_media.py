"""Which slot has read which pictures. Such a slot is worth more to a request than a copy of its guide."""

from ..chat.template import Prompt
from .starts import common_start


class HeldMedia:
    def __init__(self, marker: str) -> None:
        self._marker = marker
        self._last_read: dict[int, Prompt] = {}  # by slot

    def note(self, slot: int, prompt: Prompt) -> None:
        self._last_read[slot] = prompt

    def forget(self, slot: int) -> None:
        self._last_read.pop(slot, None)

    def slots_for(self, prompt: Prompt) -> set[int]:
        """The slots whose last prompt began as this one does, up to the end of its media."""
        if not prompt.media:
            return set()
        starts = {slot: common_start([prompt, held], self._marker) for slot, held in self._last_read.copy().items()}
        return {slot for slot, start in starts.items() if start.media == prompt.media}
