"""The pipeline inside ComfyUI: progress and text to the page, and Stop from it."""

import contextlib
import threading
import time
from collections.abc import Iterator

from comfy import model_management
from comfy.utils import ProgressBar
from server import PromptServer

from ..core.errors import ConsentError, LLMError, SignInError, StoppedError
from ..core.events import Delta, Event, Progress, Warned
from ..core.watcher import Watcher
from ..pipeline import Pipeline
from ..tasks.status import Status
from .display import shown_on
from .memory import ComfyHost

HOST = ComfyHost()
PIPELINE = Pipeline(HOST)
_STEPS = 1000
_UPDATE_SECONDS = 0.1


class _Page:
    def __init__(self, node_id: str, status: Status) -> None:
        self._node_id = node_id
        self._status = status
        self._bar = ProgressBar(_STEPS, node_id=node_id)
        self._deltas: list[dict[str, object]] = []
        self._stage = ""
        self._sent_at = 0.0

    def show(self, event: Event) -> None:
        if isinstance(event, Warned):
            return send(self._node_id, "warn", warning=event.text)
        if isinstance(event, Progress) and event.stage == "file":
            return send(self._node_id, "name", item=event.done, name=event.detail)
        self._status.update(event)
        if not self._status.line:
            return None
        if isinstance(event, Delta):
            self._deltas.append(vars(event))
        stage = event.stage if isinstance(event, Progress) else "generate"
        if stage != self._stage or stage == "caption" or time.monotonic() - self._sent_at > _UPDATE_SECONDS:
            send(self._node_id, "progress", status=self._status.line, deltas=self._deltas)
            self._deltas = []
            self._stage = stage
            self._sent_at = time.monotonic()
            self._bar.update_absolute(int(self._status.fraction * _STEPS))


def send(node_id: str, kind: str, **fields: object) -> None:
    server = PromptServer.instance
    event = {"prompt_id": server.last_prompt_id, "node": shown_on(node_id), "kind": kind, **fields}
    server.send_sync("resident_llm", event, server.client_id)


@contextlib.contextmanager
def stoppable() -> Iterator[Watcher]:
    try:
        yield Watcher(stopped=model_management.processing_interrupted)
    except StoppedError:
        model_management.interrupt_current_processing(value=False)
        raise model_management.InterruptProcessingException from None


@contextlib.contextmanager
def watching(node_id: str) -> Iterator[tuple[Watcher, Status]]:
    HOST.node_thread = threading.current_thread()
    status = Status()
    page = _Page(node_id, status)
    send(node_id, "start")
    try:
        with stoppable() as watcher:
            yield Watcher(page.show, watcher.stopped), status
    except BaseException as error:  # Stop is a BaseException
        # A node that succeeds is ended by its output, which has the whole text.
        if isinstance(error, ConsentError):
            send(node_id, "consent")
        if isinstance(error, SignInError):
            send(node_id, "sign_in")
        send(node_id, "end")
        if isinstance(error, LLMError) and shown_on(node_id) != node_id:  # ComfyUI blames the loop's own node
            send(node_id, "fail", message=str(error))
        raise
