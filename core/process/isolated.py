"""Work on untrusted input goes to a helper process, which can be ended whatever a library is doing in it."""

import contextlib
import math
import pickle
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Any, TypeVar, cast

import psutil

from .. import limits, wire
from ..errors import EngineError, InputError, LLMError
from ..values import gib
from ..watcher import Watcher
from .tree import ProcessTree, environment_without_secrets, pack_command

T = TypeVar("T")
_PACK = __name__.removesuffix(".core.process.isolated")  # ComfyUI names it after its folder
_IDLE_SECONDS = 15.0


@dataclass(frozen=True)
class Budget:
    work: str  # what is being done, as the start of a sentence: "Reading a.pdf"
    seconds: float  # the limit in CPU time, so that a busy machine refuses no more than an idle one
    advice: str
    error: Callable[[str], LLMError] = InputError

    def failure(self, what_happened: str) -> LLMError:
        return self.error(f"{self.work} {what_happened}. {self.advice}")


def isolated(function: Callable[..., Iterable[T]], *arguments: object, budget: Budget, watcher: Watcher) -> list[T]:
    """Run a generator function in a helper process, and return all that it yields.

    Its arguments must be of Python's own types, and it must yield what the wire carries.
    """
    watcher.check()
    helper = _SPARE.take() or Helper()
    try:
        return helper.run(function, *arguments, budget=budget, watcher=watcher)
    finally:
        if helper.is_alive:
            _SPARE.keep(helper)


class Helper:
    def __init__(self) -> None:
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        self._tree = ProcessTree(pack_command("", "--helper"), environment_without_secrets() | one_thread)
        root = self._tree.root
        self._calls, self._replies, self._log = cast(list[IO[bytes]], [root.stdin, root.stdout, root.stderr])
        self._process: psutil.Process | None = None
        self._is_closed = False

    @property
    def is_alive(self) -> bool:
        return not self._is_closed and self._tree.root.poll() is None

    def usage(self) -> tuple[int, float]:
        """Return the helper's resident bytes and its CPU seconds so far."""
        with contextlib.suppress(psutil.Error):
            if self._process:
                times = self._process.cpu_times()
                return self._process.memory_info().rss, times.user + times.system
        return 0, 0.0

    def run(
        self, function: Callable[..., Iterable[T]], *arguments: object, budget: Budget, watcher: Watcher
    ) -> list[T]:
        """Return all that the function yields. A crash, a spent budget or Stop closes the helper."""
        module = function.__module__.removeprefix(_PACK)
        try:
            *values, ended = self._call((module, function.__name__, arguments), budget, watcher)
        except BaseException:
            self.close()
            raise
        if ended.failure is None:
            return values
        error = ended.failure.error()
        if isinstance(error, EngineError):
            raise budget.failure(f"failed ({error})")
        raise error

    def _call(self, call: object, budget: Budget, watcher: Watcher) -> list[Any]:
        if self._process is None:
            self._process = watcher.call(self._started, timeout=math.inf)
        _, seconds_before = self.usage()

        def is_stopped() -> bool:
            memory, seconds = self.usage()
            if memory > limits.HELPER_BYTES:
                raise budget.failure(f"takes more memory than the limit of {gib(limits.HELPER_BYTES)}")
            if seconds - seconds_before > budget.seconds:
                raise budget.failure(f"takes longer than the limit of {budget.seconds:g} s")
            return watcher.stopped()

        try:
            return Watcher(stopped=is_stopped).call(lambda: self._exchange(call), timeout=math.inf)
        except (OSError, EOFError, ValueError) as error:
            raise budget.failure("crashed") from error

    def _started(self) -> psutil.Process:
        for line in self._replies:
            if line.strip().isdigit():  # other packages may print as Python starts
                return psutil.Process(int(line))
        cause = self._log.read().decode("utf-8", "replace").strip().rpartition("\n")[2]
        raise EngineError(f"A helper process did not start ({cause}). Install Resident LLM again, and restart ComfyUI.")

    def _exchange(self, call: object) -> list[Any]:
        pickle.dump(call, self._calls)
        self._calls.flush()
        replies = []
        for line in self._replies:
            replies.append(wire.decode(line))
            if isinstance(replies[-1], wire.Ended):
                return replies
        raise EOFError

    def close(self) -> None:
        if self._is_closed:  # a second kill could hit another process that has got the same id
            return
        self._is_closed = True
        self._tree.kill()
        for pipe in (self._calls, self._replies, self._log):
            with contextlib.suppress(OSError):
                pipe.close()


class _SpareHelper:
    """Keeps one helper waiting a little for more work, since a run often brings many files or answers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: tuple[Helper, threading.Timer] | None = None

    def _swap(self, entry: tuple[Helper, threading.Timer] | None) -> Helper | None:
        with self._lock:
            before = self._waiting
            self._waiting = entry
        if before is None:
            return None
        helper, timer = before
        timer.cancel()
        return helper

    def take(self) -> Helper | None:
        helper = self._swap(None)
        if helper and not helper.is_alive:
            helper.close()
            return None
        return helper

    def keep(self, helper: Helper) -> None:
        memory, _ = helper.usage()
        if memory > limits.HELPER_BYTES / 4:  # memory that it still holds would count against the next call
            helper.close()
            return
        timer = threading.Timer(_IDLE_SECONDS, self.dismiss)
        timer.daemon = True
        if other := self._swap((helper, timer)):
            other.close()
        timer.start()

    def dismiss(self) -> None:
        if helper := self._swap(None):
            helper.close()


_SPARE = _SpareHelper()
