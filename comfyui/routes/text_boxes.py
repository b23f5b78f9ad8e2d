"""Writing into any text box of the page. It runs beside ComfyUI's queue, and gives way to it."""

import base64
import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from server import PromptServer

from ...core.errors import BusyError, InputError, StoppedError
from ...core.events import Delta, Event, Progress
from ...core.options import MediaOptions, Sampling
from ...core.settings import load_settings
from ...core.values import Job
from ...core.watcher import Watcher
from ...media.images import image_from_bytes
from ...models.recommended import RECOMMENDABLE
from ...models.references import Local, OnEndpoint, parse_reference
from ...planning.demand import Demand
from ...prompts.presets import load_preset, preset_files
from ...targets.endpoint.setup import destination, needs_no_loading
from ...tasks.generate import Question, ask
from ...tasks.status import Status
from ..running import HOST, PIPELINE
from .bodies import Body, flag, text

_UPDATE_SECONDS = 0.1
_GAVE_WAY = "Stopped, because a workflow needs the memory. Try again when it has ended."


class _Writing:
    def __init__(self, client: str, name: str) -> None:
        self.client, self.name, self.is_stopped = client, name, threading.Event()
        self.has_given_way = self.is_loading = False
        self._status, self._text, self._sent_at = Status(), "", 0.0

    def show(self, event: Event) -> None:
        self._status.update(event)
        if isinstance(event, Delta):
            self._text = ("" if event.restart else self._text) + event.text
        if isinstance(event, Progress | Delta):
            self.is_loading = isinstance(event, Progress) and event.stage == "load"
        if self.is_loading or time.monotonic() - self._sent_at > _UPDATE_SECONDS:
            update = {"id": self.name, "status": self._status.line, "text": self._text}
            PromptServer.instance.send_sync("resident_llm_text", update, self.client)
            self._sent_at = time.monotonic()

    def give_way(self) -> None:
        self.has_given_way = True

    def must_end(self) -> bool:
        self.has_given_way |= self.is_loading and _is_a_workflow_running()
        return self.has_given_way or self.is_stopped.is_set() or self.client not in PromptServer.instance.sockets


_WRITING: dict[str, _Writing] = {}


def presets(body: Body) -> Body:
    return {"presets": list(preset_files())}


def write(body: Body) -> Body:
    job, question = Job(text(body, "model")), _question(body)
    if (host := destination(job.model)) and not flag(body, "agreed", False):
        return {"sends_to": host}
    with _watching(_Writing(text(body, "client_id"), text(body, "id"))) as watcher:
        while _is_a_workflow_running() and not (host or _is_resident(job, question)):
            watcher.emit(Progress("wait", "the workflow to end"))
            watcher.sleep(0.5)
        if flag(body, "announce_download", False) and (size := _bytes_to_download(job, question, watcher)):
            return {"download": size}
        [(result, _)] = ask(PIPELINE, job, [question], watcher)
        return {"text": result.response, "warnings": result.warnings}
    return {"text": "", "warnings": []}  # it was stopped


def write_stop(body: Body) -> Body:
    if writing := _WRITING.get(text(body, "id")):
        writing.is_stopped.set()
    return {}


def _question(body: Body) -> Question:
    question = Question(
        text(body, "text"),
        Sampling(seed=time.time_ns()),  # another press gives another version
        preset=load_preset(text(body, "preset")),
        left_to_the_model=RECOMMENDABLE,
    )
    if not (encoded := text(body, "image", "")):
        return question
    try:
        image = image_from_bytes(base64.b64decode(encoded, validate=True), "The image", MediaOptions().max_image_side)
    except ValueError as error:
        raise InputError("image must be an image file, in base64.") from error
    return replace(question, media=[lambda: [image]])


@contextlib.contextmanager
def _watching(writing: _Writing) -> Iterator[Watcher]:
    _WRITING[writing.name] = writing
    try:
        with HOST.beside_the_queue(writing.client, writing.give_way):
            yield Watcher(writing.show, writing.must_end)
    except StoppedError as stopped:
        if writing.has_given_way:
            raise BusyError(_GAVE_WAY) from stopped
    finally:
        _WRITING.pop(writing.name, None)


def _is_a_workflow_running() -> bool:
    return bool(PromptServer.instance.prompt_queue.get_tasks_remaining())


def _bytes_to_download(job: Job, question: Question, watcher: Watcher) -> int:
    """The question about the fast engine comes first, since its answer decides which build is needed."""
    if isinstance(parse_reference(job.model), OnEndpoint | Local):
        return 0
    planner = PIPELINE.planning.planner(load_settings(), watcher)
    builds = planner.inspect(job)
    plan = PIPELINE.planning.prepare(planner, builds, Demand.of(job.options, [question.request()])).plan
    return builds.bytes_to_download(plan.choice.snapshots)


def _is_resident(job: Job, question: Question) -> bool:
    if isinstance(reference := parse_reference(job.model), OnEndpoint):
        return needs_no_loading(reference)
    if not PIPELINE.manager.residents():
        return False
    planner = PIPELINE.planning.planner(load_settings(), Watcher())
    return PIPELINE.manager.serves(
        planner.best(planner.inspect(job), Demand.of(job.options, [question.request()])).claim
    )
