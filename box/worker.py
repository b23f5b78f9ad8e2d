"""The worker on a box: numbered orders come in on standard input, and their events go out. It opens no port."""

import contextlib
import functools
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import BinaryIO, NoReturn

from ..core import wire
from ..core.commands import PACK_FOLDER, note_place
from ..core.process.inside import private_pipes
from ..remote_worker import RunningCall
from .orders import carry_out, state

_PIECE_BYTES = 2**16
_SEND_SECONDS = 0.02
_STATE_SECONDS = 2


class _Worker:
    def __init__(self, replies: BinaryIO, patience: float) -> None:
        self._replies = replies
        self._patience = patience
        self._calls: dict[int, RunningCall] = {}
        self._runs = itertools.count()
        self._has_events = threading.Event()
        self._is_state_due = True
        self._heard_at = time.monotonic()

    def serve(self, orders: BinaryIO) -> None:
        self._has_events.set()
        for job in (self._send, self._exit_if_orphaned):
            threading.Thread(target=job, daemon=True).start()
        for line in self._lines(orders):
            if not PACK_FOLDER.exists():  # the user has deleted our folder. The next connection sets it up again
                return
            if line.strip():  # a blank line is the client's sign of life
                self._handle_order(wire.decode(line))
                self._has_events.set()

    def _lines(self, orders: BinaryIO) -> Iterator[bytes]:
        """Yield lines, read in pieces, since on a slow connection one order can take longer than our patience."""
        pieces = []
        while piece := orders.readline(_PIECE_BYTES):
            self._heard_at = time.monotonic()
            pieces.append(piece)
            if piece.endswith(b"\n"):
                yield b"".join(pieces)
                pieces = []

    def _handle_order(self, order: object) -> None:
        if isinstance(order, wire.Cancel):
            for running in filter(None, map(self._calls.get, order.items)):
                running.stopped.set()
        elif isinstance(order, wire.Numbered):
            cold = isinstance(order.content, wire.Run) and next(self._runs) == 0
            running = RunningCall(functools.partial(carry_out, order.content), cold=cold, has_events=self._has_events)
            self._calls[order.call] = running
            running.thread.start()

    def _send(self) -> None:
        try:
            while self._has_events.wait():
                self._has_events.clear()
                self._replies.write(b"".join(map(wire.encode, self._events_to_send())))
                self._replies.flush()
                time.sleep(_SEND_SECONDS)
        finally:
            _kill_own_group()

    def _events_to_send(self) -> list[wire.Numbered]:
        """Collect the events to send, with the state first, so that whoever sees an order end sees what it changed."""
        events = [
            wire.Numbered(call, event)
            for call, running in self._calls.copy().items()
            for event in running.take_events()
        ]
        for entry in events:
            if isinstance(entry.content, wire.Ended):
                del self._calls[entry.call]
                self._is_state_due = True
        if self._is_state_due:
            self._is_state_due = False
            events.insert(0, wire.Numbered(wire.STATE, state()))
        return events

    def _exit_if_orphaned(self) -> None:
        """Leave once the client has fallen silent, since a network that has gone closes no pipe."""
        while time.monotonic() - self._heard_at < self._patience:
            time.sleep(_STATE_SECONDS)
            self._is_state_due = True
            self._has_events.set()
        _kill_own_group()


def _kill_own_group() -> NoReturn:
    """Kill this process and its group, which includes a running pip. The engines have guards of their own."""
    os.killpg(0, signal.SIGKILL)
    os._exit(0)


def main() -> int:
    with contextlib.suppress(PermissionError):  # sshd has made it the leader of a group already
        os.setpgid(0, 0)
    note_place("box")
    orders, replies = private_pipes()
    _Worker(replies, patience=float(sys.argv[2])).serve(orders)
    _kill_own_group()
