"""Brings requests from their own threads to an engine that runs on one."""

import queue
import threading
import time
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from ...core.errors import StoppedError
from ...core.values import Room
from ..engine import Abort, Completion, Fragment

_GATHER_SECONDS = 2.0
_GATHER_POLL_SECONDS = 0.005


class Request:
    """One operation, as the engine's thread sees it."""

    def __init__(self, room: Room, abort: Abort) -> None:
        self.room = room
        self._abort = abort
        self.running = False
        self.ended = False  # finished, failed or no longer wanted
        self._pieces: queue.SimpleQueue[Fragment | Exception | None] = queue.SimpleQueue()
        abort.on_set(self._leave_queue)

    def _leave_queue(self) -> None:
        # A running row is ended by the engine, so that one stuck in native code is seen to be stuck.
        if not self.running:
            self.end(StoppedError("Stopped."))

    @property
    def wanted(self) -> bool:
        return not self.ended and not self._abort.is_set()

    def end(self, error: Exception | None) -> None:
        self.ended = True
        self._pieces.put(error)

    def pieces(self) -> Generator[Fragment, None, None]:
        try:
            while isinstance(piece := self._pieces.get(), Fragment):
                yield piece
            if piece is not None:
                raise piece
        finally:
            self.ended = True


class Row(Request):
    """A completion."""

    def __init__(self, completion: Completion) -> None:
        self.completion = completion
        super().__init__(completion.room, completion.abort)

    def send(self, text: str, tokens: int) -> None:
        self._pieces.put(Fragment(text, tokens))

    def finish(self, reason: str) -> None:
        if not self.ended:
            self.completion.usage.finish_reason = reason
            self.end(None)


R = TypeVar("R", bound=Request)


class Scheduler(Generic[R]):
    def __init__(self, run: Callable[[list[R]], None], joins: Callable[[list[R], R], bool] | None = None) -> None:
        """`joins` says whether a row can be added to a batch. Without it, rows run one at a time."""
        self._run = run
        self._joins = joins
        self._waiting: list[R] = []
        self._admitted: list[R] = []  # the batch that runs, with the rows that have joined it
        self._arrived = threading.Condition()

    def submit(self, row: R) -> Generator[Fragment, None, None]:
        with self._arrived:
            self._waiting.append(row)
            self._arrived.notify()
        return row.pieces()

    def complete(self, row: R) -> None:
        """Submit a row that streams nothing, and wait for its end."""
        for _ in self.submit(row):
            pass

    def admit(self, running: list[R]) -> list[R]:
        """Return the waiting rows that can join the running batch. The engine calls this between steps.

        No row overtakes another, or a large one might never run.
        """
        joining: list[R] = []
        with self._arrived:
            self._waiting = [row for row in self._waiting if row.wanted]
            while self._waiting and self._fits([*running, *joining], self._waiting[0]):
                row = self._waiting.pop(0)
                joining.append(row)
                row.running = True
        self._admitted = [row for row in (*self._admitted, *joining) if not row.ended]
        return joining

    def put_back(self, rows: list[R]) -> None:
        """Queue rows that the engine is to start again, ahead of all that wait."""
        with self._arrived:
            for row in rows:
                row.running = False
            again = [row for row in rows if row.wanted]
            self._waiting[:0] = again
        self._admitted = [row for row in self._admitted if row not in again]

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def serve(self, in_flight: Callable[[], int]) -> None:
        while True:
            self._admitted = self._next_batch(in_flight)
            error: Exception | None = None
            try:
                if self._admitted:
                    self._run(list(self._admitted))
            except Exception as raised:
                error = raised
            while self._admitted:
                if not self._admitted[-1].ended:
                    self._admitted[-1].end(error)
                self._admitted.pop()
            del error  # a traceback would keep the failed batch's tensors alive

    def _fits(self, batch: list[R], row: R) -> bool:
        if not self._joins:
            return False
        has_room = len(batch) < batch[0].room.rows
        return has_room and self._joins(batch, row)

    def _next_batch(self, in_flight: Callable[[], int]) -> list[R]:
        with self._arrived:
            self._arrived.wait_for(lambda: self._waiting)
            most = self._waiting[0].room.rows
            # Requests that arrived together are still being counted on their threads.
            end = time.monotonic() + _GATHER_SECONDS
            while self._joins and len(self._waiting) < min(in_flight(), most) and time.monotonic() < end:
                self._arrived.wait(_GATHER_POLL_SECONDS)
            batch: list[R] = []
            for row in self._waiting:
                if row.wanted and (not batch or self._fits(batch, row)):
                    row.running = True
                    batch.append(row)
            self._waiting = [row for row in self._waiting if row.wanted and not row.running]
            return batch
