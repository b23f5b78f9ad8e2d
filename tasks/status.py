"""A run's events as one short line, for a terminal or a node."""

import time

from ..core.events import Delta, Event, Outcome, Progress
from ..core.values import clock, gib

_VERBS = {
    "resolve": "Looking up",
    "verify": "Checking",
    "download": "Downloading",
    "install": "Installing",
    "upload": "Uploading",
    "deploy": "Deploying",
    "wait": "Waiting for",
    "load": "Loading",
    "prefill": "Reading the prompt",
    "survey": "Looking at",
    "plan": "Planning",
    "connect": "Connecting to",
    "call": "Calling",
    "listen": "Listening",
    "save": "Saving",
    "watch": "Finding the cuts",
    "ahead": "Writing ahead for the queue",
}


class Status:
    def __init__(self) -> None:
        self.line = ""
        self.fraction = 0.0
        self._items = 1
        self._max_new_tokens = 0
        self._verb = "Writing"
        self._running: dict[int, int] = {}
        self._finished = self._tokens = 0
        self._first_token_at = 0.0
        self._overall = ""  # a dataset's own count, which is shown in place of the run's

    def expect(self, items: int, max_new_tokens: int = 0, verb: str = "Writing") -> None:
        self._items = items
        self._max_new_tokens = max_new_tokens
        self._verb = verb

    def update(self, event: Event) -> None:
        if isinstance(event, Progress) and event.stage == "count":
            self._items = event.total
        elif isinstance(event, Progress) and event.stage != "file":  # that stage only gives an item its name
            self._progress(event)
        elif isinstance(event, Delta):
            counted = self._running.get(event.item, 1)  # the speed is timed from the first token, so it leaves that out
            self._tokens += max(event.tokens - counted, 0)
            self._running[event.item] = event.tokens
            self._first_token_at = self._first_token_at or time.monotonic()
            self._generating()
        elif isinstance(event, Outcome):
            self._running.pop(event.item, None)
            self._finished += 1
            self._generating()

    def _progress(self, event: Progress) -> None:
        self.line = f"{_VERBS.get(event.stage, event.stage)} {event.detail}".strip()
        if event.stage in ("verify", "download", "upload") and event.total:
            self.line = f"{self.line}: {gib(event.done)} of {gib(event.total)}"
            self.fraction = event.done / event.total
        elif event.stage in ("listen", "watch"):
            self.line = f"{self.line}: {clock(event.done)}" + (f" of {clock(event.total)}" if event.total else "")
            self.fraction = min(event.done / event.total, 1) if event.total else 0
        elif event.stage == "sort":
            self.line = f"Looking at {event.done + 1} of {event.total}"
            self.fraction = event.done / event.total
        elif event.stage == "caption":
            self._overall = self.line = f"{event.done} of {event.total} done, {event.detail}"
            self.fraction = event.done / event.total
        elif event.stage == "prefill" and self._overall:
            self.line = self._overall
        elif event.stage == "prefill" and self._finished:
            self._generating()

    def _generating(self) -> None:
        seconds = time.monotonic() - self._first_token_at
        speed = f", {self._tokens / seconds:.1f} tokens/s" if self._tokens and seconds else ""
        own = f"{self._verb}: {self._finished} of {self._items} done" if self._items > 1 else self._verb
        self.line = (self._overall or own) + speed
        if not self._overall:
            under_way = sum(self._running.values()) / self._max_new_tokens if self._max_new_tokens else 0
            self.fraction = min((self._finished + under_way) / self._items, 1)
