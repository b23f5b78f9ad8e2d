"""A run on another machine: its operations go there in chunks, and each chunk's events come back."""

import contextlib
import queue
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeAlias

from ...core import wire
from ...core.errors import LLMError, RemoteError
from ...core.events import Delta, Failure, Json, Outcome, Progress, Result, Warned
from ...core.settings import Settings
from ...core.values import Image, Job, Part, Text, Video
from ...core.watcher import POLL_SECONDS, Watcher
from ...dispatch import Feed, Pending

_CHUNK_BYTES = 32 * 2**20  # kept small, since a GPU waits for the next upload
_CANCEL_SECONDS = 1.5
_SETTINGS_SENT = ("stall_seconds", "batch_size")


class RemoteCall(Protocol):
    """A call to another machine. It puts `(call, event)` into its inbox, and last of all `Ended` or an LLMError."""

    def cancel(self) -> None: ...

    def join(self, until: float) -> None: ...


CallInbox: TypeAlias = "queue.SimpleQueue[tuple[RemoteCall, object]]"


def ending_of(call: RemoteCall, inbox: CallInbox, watcher: Watcher) -> wire.Ended:
    """Wait for the end of a call that has no items, and raise its failure if it has one."""
    try:
        while True:
            watcher.check()
            with contextlib.suppress(queue.Empty):
                _, event = inbox.get(timeout=POLL_SECONDS)
                if isinstance(event, Progress | Warned):
                    watcher.emit(event)
                elif isinstance(event, LLMError):
                    raise event
                elif isinstance(event, wire.Ended):
                    if event.failure:
                        raise event.failure.error()
                    return event
    finally:
        call.cancel()
        call.join(time.monotonic() + _CANCEL_SECONDS)


@dataclass
class _Chunk:
    items: list[Pending]
    unanswered: set[int] = field(default_factory=set)  # places in `items`
    has_started: bool = False
    cold: bool = False
    retried: bool = False

    def left(self) -> list[Pending]:
        return [self.items[place] for place in sorted(self.unanswered)]


def next_chunk(feed: Feed) -> list[Pending]:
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


@dataclass
class ChunkedRun:
    start: Callable[[wire.Run, CallInbox], RemoteCall]
    workers: int
    place: str  # the machine's name in messages, as in "on Modal"
    job: Job  # the job as the worker is to see it
    settings: Settings
    fields: dict[str, Json]  # metadata fields that replace the worker's own
    watcher: Watcher
    files: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    _calls: dict[RemoteCall, _Chunk] = field(default_factory=dict)
    _inbox: CallInbox = field(default_factory=queue.SimpleQueue)

    def outcomes(self, feed: Feed) -> Generator[Outcome, None, None]:
        """Yield each operation's outcome. After a failure, the feed has all that was left unanswered."""
        try:
            while self._calls or feed.peek(1):
                self.watcher.check()
                # Send one chunk more than there are workers, so that no GPU waits for the next upload.
                items = next_chunk(feed) if len(self._calls) <= self.workers else []
                if items:
                    self._send(_Chunk(items, unanswered=set(range(len(items)))))
                    continue
                with contextlib.suppress(queue.Empty):
                    call, event = self._inbox.get(timeout=POLL_SECONDS)
                    yield from self._handle(call, event)
        finally:
            feed.put_back(item for chunk in self._calls.values() for item in chunk.left())
            for call in self._calls:
                call.cancel()
            until = time.monotonic() + _CANCEL_SECONDS
            for call in self._calls:
                call.join(until)

    def _send(self, chunk: _Chunk) -> None:
        job = replace(self.job, keep_loaded=True)  # any answer may lead to a further question
        settings = tuple((name, getattr(self.settings, name)) for name in _SETTINGS_SENT)
        operations = tuple(item.operation for item in chunk.items)
        order = wire.Run(job=job, operations=operations, files=self.files, settings=settings)
        self._calls[self.start(order, self._inbox)] = chunk

    def _handle(self, call: RemoteCall, event: object) -> Iterator[Outcome]:
        chunk = self._calls.get(call)
        if chunk is None:
            return
        if isinstance(event, LLMError):
            raise event
        if isinstance(event, wire.Started):
            self._started(chunk, event)
        elif isinstance(event, wire.Ended):
            self._ended(chunk, event)
            del self._calls[call]
        elif isinstance(event, Progress):
            self.watcher.emit(self._placed(event))
        elif isinstance(event, Warned):
            self.watcher.emit(event)
        elif isinstance(event, Delta | Result | Failure) and event.item in chunk.unanswered:
            yield from self._answered(chunk, event)

    def _placed(self, progress: Progress) -> Progress:
        if progress.stage == "load":
            return replace(progress, detail=f"{self.fields.get('repository', progress.detail)} on {self.place}")
        if progress.stage in ("download", "verify", "install"):
            return replace(progress, detail=f"{progress.detail} on {self.place}")
        return progress

    def _answered(self, chunk: _Chunk, event: Delta | Result | Failure) -> Iterator[Outcome]:
        """Pass an item's event on, renumbered from its place in the chunk to its place in the run."""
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
        """Note a call's start. A call that was preempted starts again, and what it streamed is discarded."""
        if chunk.has_started:
            for item in chunk.left():
                self.watcher.emit(Delta(item.index, restart=True))
        chunk.has_started = True
        chunk.cold = started.cold

    def _ended(self, chunk: _Chunk, ended: wire.Ended) -> None:
        if ended.retired and not chunk.retried:
            items = chunk.left()
            self._send(_Chunk(items, unanswered=set(range(len(items))), has_started=True, retried=True))
        elif ended.failure:
            raise ended.failure.error()
        elif chunk.unanswered:
            raise RemoteError(f"The worker on {self.place} ended with requests unanswered. Run again.")
