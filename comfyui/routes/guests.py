"""Runs that a route began. They go on beside ComfyUI's queue, and give way to it."""

import contextlib
import threading
from collections.abc import Iterator

from server import PromptServer

from ...core.errors import BusyError, StoppedError
from ...core.events import Delta, Event, Progress
from ...core.settings import load_settings
from ...core.values import Job, Operation
from ...core.watcher import Watcher
from ...tasks.status import Status
from ..running import HOST, PIPELINE

_GAVE_WAY = "Stopped, because a workflow needs the memory. Try again when it has ended."


class Guest:
    def __init__(self, job: Job, client: str = "") -> None:
        self.job = job
        self.client = client  # the page that asked, if one did
        self.status = Status()
        self.stopped = threading.Event()
        self.is_loading = False
        self._has_given_way = False

    @contextlib.contextmanager
    def running(self, first: Operation) -> Iterator[Watcher]:
        """It loads nothing while a workflow runs, which would take the same free memory for its own."""
        watcher = Watcher(self.show, self.must_end)
        target = PIPELINE.target_for(self.job, load_settings())
        try:
            with HOST.beside_the_queue(self.client, self._give_way):
                while _is_a_workflow_running() and not target.is_ready(self.job, first):
                    watcher.emit(Progress("wait", "the workflow to end"))
                    watcher.sleep(0.5)
                yield watcher
        except StoppedError as stopped:
            if self._has_given_way:
                raise BusyError(_GAVE_WAY) from stopped
            raise

    def show(self, event: Event) -> None:
        self.status.update(event)
        if isinstance(event, Progress | Delta):
            self.is_loading = isinstance(event, Progress) and event.stage == "load"

    def must_end(self) -> bool:
        self._has_given_way |= self.is_loading and _is_a_workflow_running()
        return self._has_given_way or self.stopped.is_set()

    def _give_way(self) -> None:
        self._has_given_way = True


def _is_a_workflow_running() -> bool:
    return bool(PromptServer.instance.prompt_queue.get_tasks_remaining())
