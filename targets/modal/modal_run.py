"""Runs a job on Modal: pinned here, staged there on a CPU, then generated in chunks on GPU workers."""

import contextlib
import functools
import queue
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

import modal

from ...core import wire
from ...core.errors import LLMError, RemoteError
from ...core.events import Delta, Failure, Json, Outcome, Progress, Result, Warned
from ...core.settings import Settings
from ...core.values import Image, Job, Part, Text, Video
from ...core.watcher import POLL_SECONDS, Watcher
from ...dispatch import Feed, Pending
from ...llm_resolver import Resolver
from ...metadata import describe_files
from ...planning.demand import Demand
from ...planning.own_sampling import with_own_sampling
from ...planning.sizing import Choice
from .calls import KEEPS_DYING, MOST_STARTS, Call, Remote
from .contract import APPS, SETTINGS_SENT, WORKERS
from .deployment import ensure_deployed
from .gpus import choose_gpu
from .weights import place

_CHUNK_BYTES = 32 * 2**20  # a GPU is billed while it waits for the next upload
# Compiling takes billed minutes, and saves some milliseconds a step. This is about 200 answers of the usual length.
_TOKENS_THAT_REPAY_COMPILING = 100_000
_CANCEL_SECONDS = 1.5


@dataclass
class _Chunk:
    items: list[Pending]
    unanswered: set[int] = field(default_factory=set)  # places in `items`
    starts: int = 0
    cold: bool = False
    retried: bool = False


def run_on_modal(job: Job, feed: Feed, settings: Settings, resolver: Resolver) -> Generator[Outcome, None, None]:
    watcher = resolver.watcher
    home = resolver.folders.home
    demand = Demand.of(job.options, feed.upcoming(settings.batch_size))
    choice, gpu = choose_gpu(job, demand, settings, resolver)
    feed.adapt = functools.partial(with_own_sampling, choice)  # the worker does not know the model's catalogue name
    ensure_deployed(choice.engine.name, home, watcher)
    folders = [place(snapshot, settings, home, watcher) for snapshot in choice.snapshots]
    # The limits come from the settings alone, so a workflow cannot exceed them.
    worker = modal.Function.from_name(APPS[choice.engine.name], WORKERS[choice.engine.name]).with_options(
        gpu=gpu,
        max_containers=settings.modal_max_containers,
        scaledown_window=min(max(settings.modal_idle_seconds, 2), 1200),
        timeout=max(settings.modal_run_seconds, 10),
    )
    fields: dict[str, Json] = {**describe_files(choice), "target": "modal", "modal_gpu": gpu}
    files = tuple(
        f"{folder}/{file.name}"
        for folder, snapshot in zip(folders, choice.snapshots, strict=True)
        for file in snapshot.files
    )
    run = _Run(
        worker=worker,
        job=_job_there(job, _with_mode(choice, feed), folders),
        files=files,
        settings=settings,
        fields=fields,
        warnings=choice.warnings,
        watcher=watcher,
    )
    yield from run.outcomes(feed)


def _with_mode(choice: Choice, feed: Feed) -> Choice:
    """Settled here, by the whole run. A worker sees only a chunk, and would count each as another run."""
    if not choice.engine.compiles or choice.options.vllm_mode != "auto":
        return choice
    [first] = feed.upcoming(1)
    repays = feed.expected * first.answer_tokens >= _TOKENS_THAT_REPAY_COMPILING
    return replace(choice, options=replace(choice.options, vllm_mode="throughput" if repays else "eager"))


def _next_chunk(feed: Feed) -> list[Pending]:
    items = list[Pending]()
    size = 0
    while len(items) < feed.window and feed.peek(1):
        [operation] = feed.upcoming(1)
        size += sum(map(_bytes_of, operation.parts()))
        if items and size > _CHUNK_BYTES:
            break
        items += feed.take(1)
    return items


def _bytes_of(part: Part) -> int:
    if isinstance(part, Video):
        return sum(map(_bytes_of, part.frames))
    if isinstance(part, Text):
        return len(part.text)
    if isinstance(part, Image):
        return len(part.png)
    return len(part.wav)


def _job_there(job: Job, choice: Choice, folders: list[str]) -> Job:
    """The worker sees its volume as a folder of local models, and so never asks the Hub."""

    def local(folder: str, name: str) -> str:
        return f"local:{folder}/{name}".rstrip("/")

    profile = choice.profile
    model_folder = folders[0]
    lora = ""
    if choice.adapter:
        _, file_name = choice.adapter
        lora = local(folders[1], file_name)  # in the order of `choice.snapshots`
    options = replace(choice.options, lora=lora, modal_gpu="auto", device="auto")
    if profile.format == "gguf":
        options = replace(options, quantization="auto", projector=profile.projector or "none")
        if not profile.weights.lower().endswith(".gguf"):  # as Ollama's files
            return Job(local(model_folder, profile.weights), options, job.keep_loaded)
        # By folder and build, since shards may be in a folder below their projector.
        options = replace(options, quantization=profile.weights)
    return Job(local(model_folder, ""), options, job.keep_loaded)


@dataclass
class _Run:
    worker: Remote
    job: Job
    files: tuple[str, ...]
    settings: Settings
    fields: dict[str, Json]
    warnings: tuple[str, ...]
    watcher: Watcher
    _calls: dict[Call, _Chunk] = field(default_factory=dict)
    _inbox: "queue.SimpleQueue[tuple[Call, object]]" = field(default_factory=queue.SimpleQueue)

    def outcomes(self, feed: Feed) -> Iterator[Outcome]:
        try:
            while self._calls or feed.peek(1):
                self.watcher.check()
                # One more than the containers, so that no GPU waits, billed, for the next upload.
                has_room = len(self._calls) <= self.settings.modal_max_containers
                items = _next_chunk(feed) if has_room else []
                if items:
                    self._send(_Chunk(items, unanswered=set(range(len(items)))), last=not feed.peek(1))
                    continue
                with contextlib.suppress(queue.Empty):
                    call, event = self._inbox.get(timeout=POLL_SECONDS)
                    yield from self._handle(call, event)
        finally:
            for call in self._calls:
                call.cancel()
            until = time.monotonic() + _CANCEL_SECONDS
            for call in self._calls:
                call.join(until)

    def _send(self, chunk: _Chunk, last: bool) -> None:
        self.watcher.emit(Progress("wait", f"a {self.fields['modal_gpu']} on Modal"))
        job = replace(self.job, keep_loaded=self.job.keep_loaded or not last)
        settings = tuple((name, getattr(self.settings, name)) for name in SETTINGS_SENT)
        operations = tuple(item.operation for item in chunk.items)
        order = wire.Run(job=job, operations=operations, files=self.files, settings=settings)
        call = Call(self.worker, order, self.settings.modal_run_seconds, self._inbox)
        self._calls[call] = chunk

    def _handle(self, call: Call, event: object) -> Iterator[Outcome]:
        chunk = self._calls.get(call)
        if chunk is None:
            return
        if isinstance(event, LLMError):
            raise event
        if isinstance(event, wire.Started):
            self._started(chunk, event)
        elif isinstance(event, wire.Ended):
            del self._calls[call]
            self._ended(chunk, event)
        elif isinstance(event, Progress) and event.stage == "load":
            self.watcher.emit(replace(event, detail=f"{self.fields['repository']} on Modal"))
        elif isinstance(event, Warned | Progress):
            self.watcher.emit(event)
        elif isinstance(event, Delta | Result | Failure) and event.item in chunk.unanswered:
            yield from self._answered(chunk, event)

    def _answered(self, chunk: _Chunk, event: Delta | Result | Failure) -> Iterator[Outcome]:
        """The worker numbers an item by its place in the chunk, and we by its place in the run."""
        ours = replace(event, item=chunk.items[event.item].index)
        if isinstance(ours, Delta):
            self.watcher.emit(ours)
            return
        chunk.unanswered.remove(event.item)
        if isinstance(ours, Result):
            metadata = {**ours.metadata, **self.fields, "cold_start": chunk.cold}
            ours = replace(ours, metadata=metadata, warnings=(*self.warnings, *ours.warnings))
        yield ours

    def _started(self, chunk: _Chunk, started: wire.Started) -> None:
        """Modal runs a preempted call again from its start."""
        chunk.starts += 1
        chunk.cold = started.cold
        if chunk.starts > MOST_STARTS:
            raise RemoteError(KEEPS_DYING)
        if chunk.starts > 1:
            for place_in_chunk in chunk.unanswered:
                self.watcher.emit(Delta(chunk.items[place_in_chunk].index, restart=True))

    def _ended(self, chunk: _Chunk, ended: wire.Ended) -> None:
        if ended.retired and not chunk.retried:
            items = [chunk.items[place_in_chunk] for place_in_chunk in sorted(chunk.unanswered)]
            self._send(_Chunk(items, unanswered=set(range(len(items))), starts=1, retried=True), last=False)
        elif ended.failure:
            raise ended.failure.error()
        elif chunk.unanswered:
            raise RemoteError("Modal's worker ended with requests unanswered. Run again.")
