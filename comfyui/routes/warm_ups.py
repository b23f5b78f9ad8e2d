"""Loads that a route began. No node shows them and ComfyUI's Stop does not reach them, so the sidebar does both."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...core.watcher import Watcher
from ...tasks.status import Status


@dataclass
class _WarmUp:
    model: str
    status: Status = field(default_factory=Status)
    stopped: threading.Event = field(default_factory=threading.Event)


class WarmUps:
    def __init__(self) -> None:
        self._running: dict[int, _WarmUp] = {}
        self._ids = itertools.count(1)

    @contextlib.contextmanager
    def watching(self, model: str) -> Iterator[Watcher]:
        self._running[number := next(self._ids)] = warm_up = _WarmUp(model)
        try:
            yield Watcher(warm_up.status.update, warm_up.stopped.is_set)
        finally:
            del self._running[number]

    def listed(self) -> list[dict[str, object]]:
        return [
            {"id": number, "model": warm_up.model, "progress": warm_up.status.line or "Starting"}
            for number, warm_up in self._running.copy().items()
        ]

    def stop(self, wanted: int | None) -> int:
        chosen = [warm_up for number, warm_up in self._running.copy().items() if wanted in (None, number)]
        for warm_up in chosen:
            warm_up.stopped.set()
        return len(chosen)


WARM_UPS = WarmUps()
