"""The parent's side of a child process: start it, talk to it, and explain its death."""

import collections
import contextlib
import itertools
import queue
import re
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

from ...core import hardware, wire
from ...core.errors import EngineError, EngineUnavailableError, LLMError, OutOfMemoryError
from ...core.events import Delta, Event, Failure, Progress, Result
from ...core.process.tree import ProcessTree, environment_without_secrets
from ...core.values import Device, Operation, Room
from ...core.watcher import POLL_SECONDS, Watcher
from ..engine import is_out_of_memory
from ..exits import KILLED, describe_exit

STOP_GRACE_SECONDS = 1.0
Inbox = queue.SimpleQueue[object]
# How often a waiting thread spins before it sleeps. At GNU OpenMP's own 300,000, it spins away the turn of the thread
# that it waits for whenever other programs are busy. With none, a small model loses a quarter of its speed.
_SPINS = 3000
_SHOWN_LINES = 15
_SHOWN_CAUSES = 4
_KEPT_LINES = 400
_LINE_CHARACTERS = 300
_FRAME_STARTS = ("  ", "Extension modules:", "Traceback (")  # a traceback's frames help no user


class _Route(NamedTuple):
    """Where a request's events go: to its caller's inbox, under the caller's own number for it."""

    inbox: Inbox
    item: int


def child_environment(extra: Mapping[str, str], device: Device | None = None) -> dict[str, str]:
    environment = environment_without_secrets()
    # ComfyUI's choice of allocator is for its own process.
    for key in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"):
        if "cudaMallocAsync" in environment.get(key, ""):
            del environment[key]
    environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "false"}
    if device and device.kind == "cpu":
        environment |= dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "-1")
        environment["GGML_VK_VISIBLE_DEVICES"] = ""
        # Without huge pages, a batch of images spends long on faults.
        environment.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    elif device and device.uuid:
        environment["CUDA_VISIBLE_DEVICES"] = device.uuid
    if "OMP_WAIT_POLICY" not in environment:
        environment.setdefault("GOMP_SPINCOUNT", str(_SPINS))
    return {"OMP_NUM_THREADS": str(hardware.cpu_threads()), **environment, **extra}


class Worker:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str], stall_seconds: float) -> None:
        self._name = name
        self.stall_seconds = stall_seconds
        try:
            self._tree = ProcessTree(command, environment)
        except OSError as error:
            raise EngineUnavailableError(f"Cannot start {command[0]} for {name}: {error.strerror}.") from error
        self.pid = self._tree.root.pid
        self.warnings: tuple[str, ...] = ()
        self._log: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        self._heard_at = time.monotonic()
        self._lock = threading.Lock()
        self._closing = threading.Lock()
        self._death: LLMError | None = None
        self._closed = False
        self._ids = itertools.count()
        self._routes: dict[int, _Route] = {}  # by our id for the request
        self._replies: Inbox = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        root = self._tree.root
        jobs = ((self._read_log, root.stderr), (self._write, root.stdin), (self._read, root.stdout))
        self._threads = [
            threading.Thread(target=job, args=(pipe,), name="resident-llm-pipe", daemon=True) for job, pipe in jobs
        ]
        for thread in self._threads:
            thread.start()

    @property
    def alive(self) -> bool:
        return self._death is None and not self._closed

    def memory(self, device: Device) -> int | None:
        return hardware.memory_of(self.pid, device)

    def ask(self, command: object, watcher: Watcher) -> object:
        """Send a command, if any, and return the child's first reply. If none comes, the child is ended."""
        try:
            if command is not None:
                self._outbox.put(wire.encode(command))
            while (reply := self._next(self._replies, watcher)) is None:
                pass
            if isinstance(reply, Failure):
                self.close()
                raise self._with_log(reply.error())
        except BaseException:
            self.close()
            raise
        return reply

    def submit(self, inbox: Inbox, items: Iterable[tuple[int, Operation]], room: Room) -> None:
        with self._lock:
            if self._death:
                inbox.put(self._death)
            if not self._routes:
                self._heard_at = time.monotonic()
            routed = []
            for item, operation in items:
                key = next(self._ids)
                self._routes[key] = _Route(inbox, item)
                routed.append((key, operation))
        self._outbox.put(wire.encode(wire.Submit(tuple(routed), room)))

    def receive(self, inbox: Inbox, watcher: Watcher) -> Event | None:
        """The next event for this inbox, or None after a short wait."""
        event = self._next(inbox, watcher)
        return event if isinstance(event, Progress | Delta | Result | Failure) else None

    def cancel(self, inbox: Inbox) -> None:
        """Cancel an inbox's requests. A child that does not answer is killed, unless it works for someone else too."""
        keys = self._keys(inbox)
        if not keys:
            return
        self._outbox.put(wire.encode(wire.Cancel(keys)))
        end = time.monotonic() + STOP_GRACE_SECONDS
        while self._keys(inbox) and self.alive and time.monotonic() < end:
            time.sleep(0.01)
        with self._lock:
            stuck = [self._routes.pop(key) for key in keys if key in self._routes]
            alone = not self._routes
        if stuck and alone:
            self.close()

    def close(self) -> None:
        with self._closing:
            if not self._closed:
                self._closed = True
                self._tree.kill()
                self._outbox.put(b"")
        for thread in self._threads[:2]:  # not the thread of `_read`, which calls this too
            thread.join(2)

    def _keys(self, inbox: Inbox) -> tuple[int, ...]:
        with self._lock:
            return tuple(key for key, route in self._routes.items() if route.inbox is inbox)

    def _waiting_inboxes(self) -> set[Inbox]:
        """Return the inboxes that have requests under way. The caller must hold the lock."""
        return {route.inbox for route in self._routes.values()}

    def _next(self, inbox: Inbox, watcher: Watcher) -> object:
        watcher.check()
        try:
            event = inbox.get(timeout=POLL_SECONDS)
        except queue.Empty:
            if time.monotonic() - self._heard_at < self.stall_seconds:
                return None
            hang = (
                f"{self._name} was silent for {self.stall_seconds:g} s and was ended. If it is only slow, raise "
                "stall_seconds."
            )
            self._death = self._with_log(EngineError(hang))
            self.close()
            event = self._death
        if isinstance(event, LLMError):
            watcher.check()  # Stop in another run may be what ended the child
            raise event
        return event

    def _write(self, pipe: IO[bytes]) -> None:
        # Writing has a thread of its own, because a child that hangs would block a large write for ever.
        with contextlib.suppress(OSError), pipe:
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _read_log(self, pipe: IO[bytes]) -> None:
        with pipe:
            while line := pipe.readline(2000):
                text = line.decode("utf-8", "replace").rstrip()
                if text and not text.startswith(_FRAME_STARTS):
                    self._log.append(text[:_LINE_CHARACTERS])
                if not self._routes:  # while loading, the log is the only sign of life
                    self._heard_at = time.monotonic()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                self._heard_at = time.monotonic()
                try:
                    self._deliver(wire.decode(line))
                except LLMError as error:
                    self._death = error
                    break
                except (ValueError, TypeError):  # printed before the child took over its output
                    self._log.append(line.decode("utf-8", "replace").strip()[:_LINE_CHARACTERS])
        unloaded = self._closed
        with contextlib.suppress(Exception):
            self._tree.root.wait(1)
        self.close()
        with self._lock:
            self._death = self._death or (EngineError(f"{self._name} was unloaded.") if unloaded else self._crash())
            for inbox in {self._replies, *self._waiting_inboxes()}:
                inbox.put(self._death)

    def _deliver(self, event: object) -> None:
        with self._lock:
            if isinstance(event, Progress):
                for inbox in self._waiting_inboxes():
                    inbox.put(event)
            elif isinstance(event, Failure) and event.item < 0 and self._routes:  # the whole child has failed
                self._death = self._with_log(event.error())
            elif isinstance(event, Delta | Result | Failure) and event.item >= 0:
                if route := self._routes.get(event.item):
                    route.inbox.put(replace(event, item=route.item))
                    if not isinstance(event, Delta):
                        del self._routes[event.item]
            else:
                self._replies.put(event)

    def _crash(self) -> LLMError:
        code = self._tree.root.returncode or 0
        if code == KILLED:
            return self._with_log(OutOfMemoryError(f"The system killed {self._name}, most likely for lack of memory."))
        how = describe_exit(code)
        return self._with_log(EngineError(f"{self._name} crashed ({how}). It starts afresh at the next run."))

    def _with_log(self, error: LLMError) -> LLMError:
        if not isinstance(error, EngineError) or not self._log:
            return error
        lines = list(self._log.copy())
        # A server goes on logging as it shuts down, which would push the cause out of view.
        causes = [line for line in lines[:-_SHOWN_LINES] if re.search(r"\w(Error|Exception): ", line)]
        last_causes = list(dict.fromkeys(causes))[-_SHOWN_CAUSES:]
        log = "\n".join([*last_causes, *lines[-_SHOWN_LINES:]])
        kind = OutOfMemoryError if is_out_of_memory(error, log) else type(error)
        return kind(f"{error}\nThe engine's last log lines:\n{log}")
