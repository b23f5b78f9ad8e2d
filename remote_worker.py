"""What a worker does wherever it is: it carries an order out on a thread, and its events wait to be sent."""

import os
import queue
import threading
from collections.abc import Callable

from .backends.process.child import as_llm_error
from .core import wire
from .core.events import Failure, Progress
from .core.watcher import Watcher
from .pipeline import Pipeline

NO_ITEM = -1  # the item number for a failure of the whole call


class RunningCall:
    """One call's work, on a thread of its own. Its events begin with `Started`, and end with `Ended`."""

    def __init__(self, work: Callable[[Watcher], wire.Ended], *, cold: bool, has_events: threading.Event) -> None:
        self.stopped = threading.Event()
        self._has_events = has_events
        self._events = queue.SimpleQueue[object]()
        self._events.put(wire.Started(cold))
        self.thread = threading.Thread(target=self._run, args=(work,), daemon=True)

    def take_events(self) -> list[object]:
        """Take the events that are waiting. Of several reports of progress, only the last is worth sending."""
        events = [self._events.get() for _ in range(self._events.qsize())]
        stale = [event for event in events if isinstance(event, Progress)][:-1]
        return [event for event in events if not any(event is old for old in stale)]

    def _queue_event(self, event: object) -> None:
        self._events.put(event)
        self._has_events.set()

    def _run(self, work: Callable[[Watcher], wire.Ended]) -> None:
        try:
            self._queue_event(work(Watcher(self._queue_event, self.stopped.is_set)))
        except Exception as error:  # sent as data, since the client would lose an exception's type
            self._queue_event(wire.Ended(Failure.of(NO_ITEM, as_llm_error(error))))


def run_order(pipeline: Pipeline, order: wire.Run, watcher: Watcher) -> None:
    os.environ.update({f"RESIDENT_LLM_{name.upper()}": str(value) for name, value in order.settings})
    for _ in pipeline.run(order.job, order.operations, watcher):
        pass
