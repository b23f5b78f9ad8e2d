"""One long-lived `ssh` to a box, which carries every call. Windows' ssh cannot share a connection in any other way."""

import collections
import contextlib
import itertools
import json
import queue
import subprocess
import threading
import time
from dataclasses import replace
from typing import IO, Any

from ...core import wire
from ...core.errors import LLMError, RemoteError
from ...core.events import Json, Progress
from ...core.settings import OwnBox
from ...core.watcher import POLL_SECONDS, Watcher
from ..remote.chunks import CallInbox, ending_of
from ..remote.shipping import fingerprint_of
from . import bundles, program
from .packages import FOR_THE_WORKER

BEAT_SECONDS = 5.0
PATIENCE_SECONDS = 120.0  # after this long without a beat, the worker takes itself for orphaned
SILENCE_SECONDS = 60.0  # the bootstrap and the worker each speak every few seconds
_FROM_THE_BOOTSTRAP = b"resident-llm {"
_FROM_THE_WORKER = b'[%d,{"Numbered"' % wire.VERSION
_KEPT_LINES = 60
_LINE_BYTES = 500


class _BoxCall:
    def __init__(self, link: "Link", number: int, inbox: CallInbox) -> None:
        self._link = link
        self.number = number
        self.inbox = inbox

    def cancel(self) -> None:
        self._link.cancel(self.number)

    def join(self, until: float) -> None:
        """Return at once: a box bills nothing, so nobody needs to see a cancelled call end."""


class Link:
    """A connection to a box. With `only_look`, it changes nothing there, and `state` is what the bootstrap found."""

    def __init__(self, name: str, box: OwnBox, *, only_look: bool = False) -> None:
        self.name = name
        self.box = box
        self.state: dict[str, Any] = {}  # the box's last report; empty until the link is ready
        self.progress = Progress("wait", name)
        self.problem: LLMError | None = None  # why it has ended
        self._tree = program.start(box)
        self._log: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        self._lock = threading.Lock()
        self._is_killed = False
        self._numbers = itertools.count(wire.STATE + 1)
        self._calls: dict[int, _BoxCall] = {}
        self._outbox = queue.SimpleQueue[bytes]()
        self._opening = program.opening(box, bundles.bootstrap()) + _first_order(only_look)  # empty once it is sent
        self._heard_at = time.monotonic()
        root = self._tree.root
        self._log_reader = threading.Thread(target=self._read_log, args=(root.stderr,), daemon=True)
        self._log_reader.start()
        for job, pipe in ((self._write, root.stdin), (self._read, root.stdout)):
            threading.Thread(target=job, args=(pipe,), name="resident-llm-ssh", daemon=True).start()
        threading.Thread(target=self._end_if_silent, name="resident-llm-ssh", daemon=True).start()

    def wait_until_ready(self, watcher: Watcher) -> None:
        shown = None
        while not self.state:
            if self.problem and not self.state:
                raise self.problem
            if shown != self.progress:
                shown = self.progress
                watcher.emit(shown)
            watcher.sleep(POLL_SECONDS)

    def call(self, order: object, inbox: CallInbox) -> _BoxCall:
        call = _BoxCall(self, next(self._numbers), inbox)
        line = wire.encode(wire.Numbered(call.number, order))
        with self._lock:
            if self.problem:
                inbox.put((call, self.problem))
            else:
                self._calls[call.number] = call
                self._outbox.put(line)
        return call

    def ask(self, order: object, watcher: Watcher) -> Json:
        inbox: CallInbox = queue.SimpleQueue()
        return ending_of(self.call(order, inbox), inbox, watcher).answer

    def cancel(self, number: int) -> None:
        with self._lock:
            if self._calls.pop(number, None):
                self._outbox.put(wire.encode(wire.Cancel((number,))))

    def close(self, problem: LLMError | None = None) -> None:
        """End the connection, and fail its calls. The worker leaves when its input ends."""
        with self._lock:
            self.problem = self.problem or problem or RemoteError(f"{self.name} was disconnected.")
            for call in self._calls.values():
                call.inbox.put((call, self.problem))
            self._calls = {}
            if not self._is_killed:
                self._is_killed = True
                self._tree.kill()
                self._outbox.put(b"")

    def _end_if_silent(self) -> None:
        """Close a link that stays silent, since a login script can hold the session open with no worker in it."""
        while not self.problem:
            if time.monotonic() - self._heard_at > SILENCE_SECONDS:
                self.close(program.never_greeted(self.name) if self._opening else program.dropped(self.name, None, ()))
            time.sleep(POLL_SECONDS * 4)

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            while line := self._next_line():
                pipe.write(line)
                pipe.flush()

    def _next_line(self) -> bytes:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._outbox.get(timeout=BEAT_SECONDS)
            if self.state:  # the bootstrap would take a beat for the end of its input
                return b"\n"

    def _read_log(self, pipe: IO[bytes]) -> None:
        with pipe:
            while line := pipe.readline(_LINE_BYTES):
                self._note(line)

    def _read(self, pipe: IO[bytes]) -> None:
        try:
            with pipe:
                for line in pipe:
                    self._take(line)
        except LLMError as error:
            self.close(error)
        except ValueError:  # the last line was cut off
            pass
        self.close(self._why_it_ended())

    def _take(self, line: bytes) -> None:
        if line.startswith(_FROM_THE_WORKER):
            self._deliver(wire.decode(line))
        elif line.startswith(_FROM_THE_BOOTSTRAP):
            self._serve_the_bootstrap(json.loads(line.partition(b" ")[2]))
        elif self._opening and line.strip() == program.GREETING.encode():
            self._outbox.put(self._opening)
            self._opening = b""
        else:  # a login script's output, which is no sign of our own programs' life
            return self._note(line)
        self._heard_at = time.monotonic()

    def _note(self, line: bytes) -> None:
        if text := line[:_LINE_BYTES].decode("utf-8", "replace").strip():
            self._log.append(text)

    def _why_it_ended(self) -> LLMError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._tree.root.wait(2)
        self._log_reader.join(1)
        code = self._tree.root.returncode
        log = list(self._log.copy())
        return program.dropped(self.name, code, log) if self.state else program.explain(self.name, self.box, code, log)

    def _serve_the_bootstrap(self, message: dict[str, Any]) -> None:
        if "problem" in message:
            raise RemoteError(f"{self.name} could not be set up. {message['problem']}")
        if "needs" in message:
            self._outbox.put(bundles.packed(message["needs"], self.name))
        if "progress" in message:
            self.progress = Progress("install", f"on {self.name}: {message['progress']}")
        self.state = message.get("found", {})

    def _deliver(self, numbered: object) -> None:
        if not isinstance(numbered, wire.Numbered):
            return
        event = numbered.content
        if numbered.call == wire.STATE and isinstance(event, dict):
            self.state = event
            return
        with self._lock:
            call = self._calls.get(numbered.call)
            if isinstance(event, wire.Ended):
                self._calls.pop(numbered.call, None)
        if isinstance(event, wire.Ended) and event.failure:  # a failure's paths and advice are about the box
            event = replace(event, failure=replace(event.failure, message=f"On {self.name}: {event.failure.message}"))
        if call:
            call.inbox.put((call, event))


def _first_order(only_look: bool) -> bytes:
    order = {
        "only_look": only_look,
        "code": fingerprint_of(bundles.code()),
        "packages": FOR_THE_WORKER,
        "patience": PATIENCE_SECONDS,
    }
    return json.dumps(order).encode() + b"\n"
