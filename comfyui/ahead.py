"""Writing ahead: a node also writes for the runs that wait in the queue, so that they need not load the model."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from server import PromptServer

from ..core.errors import InputError, LLMError, StoppedError
from ..core.events import Delta, Event, Failure, Outcome, Progress, Result
from ..core.settings import load_settings
from ..core.values import Job
from ..core.watcher import POLL_SECONDS, Watcher
from ..pipeline import Pipeline
from ..targets.local.target import LocalTarget
from ..tasks.asking import Done
from .graph.waiting import Changes, changes_in
from .inputs import Lists
from .lists import keys_of
from .saved.queued import Graph

T = TypeVar("T")
_MOST_TEXTS = 8  # with the run's own. A larger batch would hold its text back for too long
_LEAST_PATIENCE_SECONDS = 10.0
_QUEUEING_SECONDS = 3.0
IS_NOT_QUEUEING = threading.Event()  # clear while a page is putting several runs into the queue
IS_NOT_QUEUEING.set()


@dataclass(frozen=True)
class Items(Generic[T]):
    """What a node has to write for one run's inputs."""

    items: Sequence[T]
    inputs: Lists  # all that the texts depend on


@dataclass(frozen=True)
class _Waiting(Generic[T]):
    """The waiting runs that ask a node for the same texts."""

    prompt_ids: Sequence[str]
    wanted: Items[T]


_WRITTEN: dict[tuple[str, str], dict[Hashable, Result]] = {}  # by a waiting run's id and its node, then by inputs


@dataclass(frozen=True)
class Ahead(Generic[T]):
    node_id: str
    graph: Graph
    inputs: Lists
    count: int  # variations of each item
    may_differ: Collection[str]  # inputs in which the items of one batch can differ
    items_for: Callable[[Lists], Items[T]]
    write: Callable[[Sequence[T], Watcher, Done], object]  # raises no single item's error

    def fill(self, own: Items[T], done: Done, watcher: Watcher, *, pipeline: Pipeline, job: Job) -> None:
        """Adds this run's texts to `done`: those that were written for it, or else new ones, beside the queue's."""
        written = _take(self.node_id)
        keys = keys_of(own.inputs, len(own.items), self.count)
        done |= {at: replace(written[key], item=at) for at, key in enumerate(keys) if key in written}
        # An earlier node may give something new in each run, whatever its inputs. Writing ahead is then in vain.
        was_in_vain = bool(written) and written.keys().isdisjoint(keys)
        target = pipeline.target_for(job, load_settings())
        if not isinstance(target, LocalTarget):  # any other may be billed
            return
        if was_in_vain or len(done) == len(keys):
            return
        waiting = self._waiting(room=_MOST_TEXTS - len(keys), watcher=watcher)
        # A node that has just written ahead has loaded the model, so the target would see nothing to gain.
        is_under_way = any(prompt_id in _ids_of(waiting) for prompt_id, _ in _WRITTEN)
        if waiting and (is_under_way or target.gains_from_writing_ahead(job, watcher)):
            self._write_together(own, waiting, done, watcher)

    def _waiting(self, room: int, watcher: Watcher) -> list[_Waiting[T]]:
        """Lists the next runs whose inputs are known, as far as there is room for their texts."""
        if room < self.count:
            return []
        _wait_for_the_page(watcher)
        found = []
        for changes, prompt_ids in self._runs_by_changes():
            with contextlib.suppress(LLMError):  # that run reports its own fault
                wanted = self.items_for({**self.inputs, **{name: [value] for name, value in changes.items()}})
                room -= len(wanted.items) * self.count
                if room < 0:
                    break
                found.append(_Waiting(prompt_ids, wanted))
        return found

    def _runs_by_changes(self) -> Iterator[tuple[Changes, list[str]]]:
        runs: dict[frozenset[tuple[str, Any]], list[str]] = {}
        _, waiting = PromptServer.instance.prompt_queue.get_current_queue_volatile()
        for _, prompt_id, graph, _, outputs, *_ in sorted(waiting, key=lambda run: run[0]):
            is_due = self.node_id in outputs and (prompt_id, self.node_id) not in _WRITTEN
            if is_due and (changes := changes_in(graph, self.graph, self.node_id, self.may_differ)):
                runs.setdefault(frozenset(changes.items()), []).append(prompt_id)
            if len(runs) == _MOST_TEXTS:
                break
        return ((dict(changes), prompt_ids) for changes, prompt_ids in runs.items())

    def _write_together(self, own: Items[T], waiting: Sequence[_Waiting[T]], done: Done, watcher: Watcher) -> None:
        items = [*own.items, *(item for run in waiting for item in run.wanted.items)]
        own_places = range(len(own.items) * self.count)
        together = dict(done)
        foreground = _Foreground(watcher, own_places, together, _ids_of(waiting))
        try:
            self.write(items, Watcher(foreground.emit, foreground.stopped), together)
        except (StoppedError, InputError):
            # The wait for the other texts has ended, or an input is faulty, which its own run then reports.
            watcher.check()
        finally:
            done |= {at: together[at] for at in own_places if at in together}
            self._keep(waiting, together, first_place=len(own_places))

    def _keep(self, waiting: Sequence[_Waiting[T]], written: Done, first_place: int) -> None:
        for run in waiting:
            keys = keys_of(run.wanted.inputs, len(run.wanted.items), self.count)
            texts = {key: _marked(written[at]) for at, key in enumerate(keys, first_place) if at in written}
            first_place += len(keys)
            if texts:
                _WRITTEN.update({(prompt_id, self.node_id): texts for prompt_id in run.prompt_ids})


class _Foreground:
    """Shows only the run's own texts. Once they are written, the others get as long again, while their runs wait."""

    def __init__(self, watcher: Watcher, own_places: range, done: Done, waiting_ids: set[str]) -> None:
        self._watcher = watcher
        self._own_places = own_places
        self._done = done
        self._waiting_ids = waiting_ids
        self._has_a_faulty_input = False
        self._started = time.monotonic()
        self._deadline: float | None = None

    def emit(self, event: Event) -> None:
        if isinstance(event, Failure) and event.item in self._own_places and isinstance(event.error(), InputError):
            self._has_a_faulty_input = True  # which the run then reports at once
        elif self._deadline is not None:
            self._watcher.emit(Progress("ahead"))
        elif isinstance(event, Progress) and event.stage == "count":
            self._watcher.emit(replace(event, total=len(self._own_places)))
        elif not isinstance(event, Delta | Outcome) or event.item in self._own_places:
            self._watcher.emit(event)

    def stopped(self) -> bool:
        now = time.monotonic()
        if self._deadline is None and all(at in self._done for at in self._own_places):
            self._deadline = now + max(now - self._started, _LEAST_PATIENCE_SECONDS)
        if self._watcher.stopped() or self._has_a_faulty_input:
            return True
        return self._deadline is not None and (now > self._deadline or self._waiting_ids.isdisjoint(_queued_ids()))


def _ids_of(waiting: Sequence[_Waiting[T]]) -> set[str]:
    return {prompt_id for run in waiting for prompt_id in run.prompt_ids}


def _queued_ids() -> set[str]:
    running, waiting = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    return {prompt_id for _, prompt_id, *_ in (*running, *waiting)}


def _take(node_id: str) -> dict[Hashable, Result]:
    """Gives what was written for the running run, and forgets the texts of runs that have left the queue."""
    queued = _queued_ids()
    for key in [key for key in _WRITTEN if key[0] not in queued]:
        del _WRITTEN[key]
    return _WRITTEN.pop((PromptServer.instance.last_prompt_id, node_id), {})


def _wait_for_the_page(watcher: Watcher) -> None:
    """The first of several runs starts while the page is still queueing the others."""
    end = time.monotonic() + _QUEUEING_SECONDS
    while not IS_NOT_QUEUEING.wait(POLL_SECONDS) and time.monotonic() < end:
        watcher.check()
    IS_NOT_QUEUEING.set()  # a page that was closed meanwhile would never say that it is done


def _marked(result: Result) -> Result:
    return replace(result, metadata={**result.metadata, "written_ahead": True})
