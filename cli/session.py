"""What a command works with: a pipeline, and the terminal."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

from ..backends.llama_cpp.install.managed import ManagedRuntime
from ..core.events import Event, Result, Warned
from ..core.settings import load_settings
from ..core.watcher import Watcher
from ..pipeline import Pipeline
from ..tasks.status import Status


class _Terminal:
    """The progress on standard error: one line that rewrites itself, or in a log a line every few seconds."""

    def __init__(self) -> None:
        self.status = Status()
        self._shown = ""
        self._shown_at = 0.0
        self._live = sys.stderr.isatty()
        self._warned = set[str]()

    def warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self.clear()
            print(f"Warning: {warning}", file=sys.stderr, flush=True)

    def show(self, event: Event) -> None:
        if isinstance(event, Warned):
            return self.warn(event.text)
        self.status.update(event)
        line = self.status.line
        is_due = line[:7] != self._shown[:7] or time.monotonic() - self._shown_at > (0.1 if self._live else 5)
        if line and is_due:
            print(
                f"\r{line[:78]:<78}" if self._live else line,
                end="" if self._live else "\n",
                file=sys.stderr,
                flush=True,
            )
            self._shown = line
            self._shown_at = time.monotonic()

    def clear(self) -> None:
        if self._live and self._shown:
            print(f"\r{'':<78}\r", end="", file=sys.stderr, flush=True)


class Session:
    def __init__(self) -> None:
        self.pipeline = Pipeline()
        self.terminal = _Terminal()
        self.watcher = Watcher(self.terminal.show)

    def say(self, text: str, *, aside: bool = False) -> None:
        self.terminal.clear()
        print(text, file=sys.stderr if aside else sys.stdout, flush=True)

    def warn_of(self, results: Iterable[Result]) -> None:
        for result in results:
            for warning in result.warnings:
                self.terminal.warn(warning)

    @property
    def runtime(self) -> ManagedRuntime:
        return self.pipeline.planning.runtime(self.pipeline.planning.planner(load_settings(), self.watcher))

    @property
    def home(self) -> Path:
        return self.pipeline.host.folders(load_settings()).home
