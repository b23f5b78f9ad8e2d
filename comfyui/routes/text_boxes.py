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
from ...models.references import Elsewhere, Local, parse_reference
from ...planning.demand import Demand
from ...prompts.presets import load_preset, preset_files
from ...tasks.generate import Question, ask
from ...tasks.status import Status
from ..running import HOST, PIPELINE
from .bodies import Body
from .lanes import WRITING
from .registry import Reply, Who, route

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


_UNDER_WAY: dict[str, _Writing] = {}


class Write(Body):
    id: str
    client_id: str
    model: str
    preset: str
    text: str
    image: str = ""  # a file, in base64
    agreed: bool = False  # to send the text to another machine
    announce_download: bool = False


class WriteStop(Body):
    id: str


@route("GET", who=Who.ANYONE)
def presets() -> Reply:
    return {"presets": list(preset_files())}


@route("POST", who=Who.ANYONE, lane=WRITING)
def write(body: Write) -> Reply:
    job = Job(body.model)
    question = _question(body)
    target = PIPELINE.target_for(job, load_settings())
    elsewhere = target.sends_to(job)
    if elsewhere and not body.agreed:
        return {"sends_to": elsewhere}
    with _watching(_Writing(body.client_id, body.id)) as watcher:
        while _is_a_workflow_running() and not (elsewhere or target.is_ready(job, question.request())):
            watcher.emit(Progress("wait", "the workflow to end"))
            watcher.sleep(0.5)
        size = _bytes_to_download(job, question, watcher) if body.announce_download else 0
        if size:
            return {"download": size}
        [(result, _)] = ask(PIPELINE, job, [question], watcher)
        return {"text": result.response, "warnings": result.warnings}
    return {"text": "", "warnings": []}  # it was stopped


@route("POST", who=Who.ANYONE)
def write_stop(body: WriteStop) -> Reply:
    if writing := _UNDER_WAY.get(body.id):
        writing.is_stopped.set()
    return {}


def _question(body: Write) -> Question:
    question = Question(
        body.text,
        Sampling(seed=time.time_ns()),  # another press gives another version
        preset=load_preset(body.preset),
        left_to_the_model=RECOMMENDABLE,
    )
    if not body.image:
        return question
    try:
        image = image_from_bytes(
            base64.b64decode(body.image, validate=True), "The image", MediaOptions().max_image_side
        )
    except ValueError as error:
        raise InputError("image must be an image file, in base64.") from error
    return replace(question, media=[lambda: [image]])


@contextlib.contextmanager
def _watching(writing: _Writing) -> Iterator[Watcher]:
    _UNDER_WAY[writing.name] = writing
    try:
        with HOST.beside_the_queue(writing.client, writing.give_way):
            yield Watcher(writing.show, writing.must_end)
    except StoppedError as stopped:
        if writing.has_given_way:
            raise BusyError(_GAVE_WAY) from stopped
    finally:
        _UNDER_WAY.pop(writing.name, None)


def _is_a_workflow_running() -> bool:
    return bool(PromptServer.instance.prompt_queue.get_tasks_remaining())


def _bytes_to_download(job: Job, question: Question, watcher: Watcher) -> int:
    """The question about the fast engine comes first, since its answer decides which build is needed."""
    if isinstance(parse_reference(job.model), Elsewhere | Local):
        return 0
    planner = PIPELINE.planning.planner(load_settings(), watcher)
    builds = planner.inspect(job)
    plan = PIPELINE.planning.prepare(planner, builds, Demand.of(job.options, [question.request()])).plan
    return builds.bytes_to_download(plan.choice.snapshots)
