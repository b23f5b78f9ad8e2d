"""What this process's installs are doing and how the last one ended, whether a run or the sidebar began it."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....core.events import Event, Progress
from ....core.watcher import Watcher
from .build_folder import Installed


@dataclass(eq=False)
class _Install:
    progress: Progress = field(default_factory=lambda: Progress("install"))
    is_stopped: threading.Event = field(default_factory=threading.Event)


class Activity:
    def __init__(self) -> None:
        self._installs: list[_Install] = []  # the first is at work, and the others wait for it
        self._problems: list[str] = []
        self._installed_then: Installed | None = None

    @contextlib.contextmanager
    def installing(self, watcher: Watcher) -> Iterator[Watcher]:
        install = _Install()

        def emit(event: Event) -> None:
            if isinstance(event, Progress):
                install.progress = event
            watcher.emit(event)

        self._problems = []
        self._installs.append(install)
        try:
            yield Watcher(emit, lambda: watcher.stopped() or install.is_stopped.is_set())
        finally:
            self._installs.remove(install)

    def progress(self) -> Progress | None:
        return next((install.progress for install in self._installs.copy()), None)

    def stop(self) -> None:
        for install in self._installs.copy():
            install.is_stopped.set()

    def note(self, problems: list[str], installed: Installed | None) -> None:
        self._problems = problems
        self._installed_then = installed

    def problems(self, installed: Installed | None) -> list[str]:
        """Return the last install's problems, unless something else was installed since, as by another process."""
        return self._problems if installed == self._installed_then else []


ACTIVITY = Activity()
