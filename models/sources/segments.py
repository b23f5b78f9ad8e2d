"""Stretches of a file that are fetched at once and handed on in order, so that what is on disk never has a gap."""

import collections
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Generator, Sequence

from ...core.events import Progress
from ...core.watcher import POLL_SECONDS, Watcher

CONNECTIONS = 8
_CONNECTIONS_FOR_A_FAST_LINE = 32
SEGMENT_BYTES = 16 * 2**20  # each connection holds one in memory until its turn
Fetch = Callable[[int, range, Watcher], Generator[bytes, None, None]]  # its int is the connection's number
_Arrivals = queue.SimpleQueue[object]


def segments(start: int, end: int) -> list[range]:
    return [range(at, min(at + SEGMENT_BYTES, end)) for at in range(start, end, SEGMENT_BYTES)]


def in_order(stretches: Sequence[range], fetch: Fetch, watcher: Watcher) -> Generator[bytes, None, None]:
    is_over = threading.Event()
    running = collections.deque[_Arrivals]()
    connections = _CONNECTIONS_FOR_A_FAST_LINE if _is_line_fast() else CONNECTIONS

    def run(number: int, arrivals: _Arrivals) -> None:
        own = Watcher(arrivals.put, is_over.is_set)
        try:
            with contextlib.closing(fetch(number % connections, stretches[number], own)) as chunks:
                for chunk in chunks:
                    arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    try:
        for number in range(len(stretches)):
            if len(running) == connections:
                yield from _drained(running.popleft(), watcher)
            running.append(queue.SimpleQueue())
            threading.Thread(target=run, args=(number, running[-1]), name="resident-llm-fetch", daemon=True).start()
        while running:
            yield from _drained(running.popleft(), watcher)
    finally:
        is_over.set()


def _is_line_fast() -> bool:
    """Whether the Hub client's own switch for a fast line is on."""
    return os.environ.get("HF_XET_HIGH_PERFORMANCE", "").upper() in ("1", "ON", "YES", "TRUE")


def _drained(arrivals: _Arrivals, watcher: Watcher) -> Generator[bytes, None, None]:
    while True:
        watcher.check()
        try:
            arrival = arrivals.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if isinstance(arrival, bytes):
            yield arrival
        elif isinstance(arrival, Progress):
            watcher.emit(arrival)
        elif isinstance(arrival, Exception):
            raise arrival
        else:
            return
