"""Runs tasks side by side. A task yields each thing that it asks of the model, and is sent the result.

All steps of all tasks go into one run of the pipeline, so the model stays loaded and its batch stays full.
"""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..backends.registry import ENDPOINT, ENGINES
from ..core.errors import LLMError, StoppedError, UnsupportedError
from ..core.events import Answer, Delta, Event, Failure, Outcome, Result
from ..core.values import Chat, Job, Operation, Score
from ..core.watcher import Watcher
from ..metadata import KEYS
from ..pipeline import Pipeline
from .failures import flowing_on


@dataclass(frozen=True)
class Aside:
    """An operation whose answer only serves the task, and is not shown as it streams."""

    operation: Operation


T = TypeVar("T")
Steps = Generator[Chat | Aside, Result, T]  # a step that fails raises its error at the `yield`
Done = dict[int, Result]  # results by place, filled in as tasks end, so that the caller has them also after a Stop
Send = Callable[[Chat], Steps[Result]]


def directly(request: Chat) -> Steps[Result]:
    return (yield request)


def as_an_aside(request: Chat) -> Steps[Result]:
    return (yield Aside(request))


def outcomes(
    pipeline: Pipeline, job: Job, tasks: Iterable[Steps[Result]], watcher: Watcher, expected: int
) -> Generator[Outcome, None, None]:
    """Yields a result or a failure for each task, as it ends. A fault of the whole run is raised."""
    run = _Run(watcher)
    shown = Watcher(run.show, watcher.stopped)
    with contextlib.closing(pipeline.run(job, run.first_steps(tasks), shown, expected, run.after)) as ended:
        for outcome in ended:
            yield replace(outcome, item=run.places[outcome.item])
    yield from run.needed_no_model


def results(
    pipeline: Pipeline,
    job: Job,
    tasks: Sequence[Steps[Result]],
    watcher: Watcher,
    count: int = 1,
    *,
    done: Done | None = None,
) -> list[Result]:
    """Gives the results in order, with a placeholder for each item that failed. Each `count` tasks are of one item."""
    done = {} if done is None else done
    return flowing_on(done, run_the_rest(pipeline, job, dict(enumerate(tasks)), watcher, done), count)


def run_the_rest(
    pipeline: Pipeline, job: Job, tasks: Mapping[int, Steps[Result]], watcher: Watcher, done: Done
) -> dict[int, LLMError]:
    """Runs the tasks that are not done, and gives the errors of those that failed."""
    places = [at for at in tasks if at not in done]
    errors = {}

    def show(event: Event) -> None:
        watcher.emit(replace(event, item=places[event.item]) if isinstance(event, Delta | Outcome) else event)

    due = (tasks[at] for at in places)
    with contextlib.closing(outcomes(pipeline, job, due, Watcher(show, watcher.stopped), len(places))) as ended:
        for outcome in ended:
            at = places[outcome.item]
            if isinstance(outcome, Result):
                done[at] = replace(outcome, item=at)
            else:
                errors[at] = outcome.error()
    return errors


def values_of(
    pipeline: Pipeline, job: Job, tasks: Mapping[int, Steps[T]], watcher: Watcher
) -> tuple[dict[int, T], dict[int, LLMError]]:
    """Runs tasks that end with something other than an answer. Gives that, and the errors of those that failed."""
    values: dict[int, T] = {}

    def keeping(at: int) -> Steps[Result]:
        values[at] = yield from tasks[at]
        return Result(0, (Answer(""),), dict.fromkeys(KEYS))

    errors = run_the_rest(pipeline, job, {at: keeping(at) for at in tasks}, watcher, {})
    return values, errors


def failing(error: LLMError) -> Steps[Result]:
    """Makes a task for an item that is known to fail."""
    yield from ()
    raise error


class _Run:
    """The tasks under way. Items are numbered as in the pipeline, which never sees a task that needs no model."""

    def __init__(self, watcher: Watcher) -> None:
        self.places: list[int] = []  # each item's place among the tasks
        self.needed_no_model: list[Outcome] = []
        self._watcher = watcher
        self._under_way: dict[int, tuple[Steps[Result], Chat | Aside]] = {}
        self._can_score = True

    def first_steps(self, tasks: Iterable[Steps[Result]]) -> Iterator[Operation]:
        for place, task in enumerate(tasks):
            self._watcher.check()
            try:
                step = next(task)
            except StopIteration as end:
                self.needed_no_model.append(replace(end.value, item=place))
                continue
            except StoppedError:
                raise
            except LLMError as error:
                failure = Failure.of(place, error)
                self.needed_no_model.append(failure)
                self._watcher.emit(failure)
                continue
            self._under_way[len(self.places)] = (task, step)
            self.places.append(place)
            yield _operation_of(step)

    def after(self, outcome: Outcome) -> Outcome | Operation:
        """Gives a task's next operation, or the outcome that it ends with."""
        self._watcher.check()
        task, step = self._under_way.pop(outcome.item)
        self._note_what_it_can_do(step, outcome)
        try:
            step = task.send(outcome) if isinstance(outcome, Result) else task.throw(outcome.error())
            while isinstance(_operation_of(step), Score) and not self._can_score:
                step = task.throw(UnsupportedError("This engine gives no probabilities."))
        except StopIteration as end:
            return _as_of(end.value, outcome)
        except StoppedError:
            raise
        except LLMError as error:
            return Failure.of(outcome.item, error)
        self._under_way[outcome.item] = (task, step)
        return _operation_of(step)

    def _note_what_it_can_do(self, step: Chat | Aside, outcome: Outcome) -> None:
        """Keeps a Score from an engine that lacks it, since another machine would load a second engine for it."""
        if isinstance(outcome, Result):
            engine = {**ENGINES, ENDPOINT.name: ENDPOINT}.get(str(outcome.metadata["engine"]))
            self._can_score &= bool(engine and "score" in engine.abilities)
        elif isinstance(_operation_of(step), Score) and isinstance(outcome.error(), UnsupportedError):
            self._can_score = False

    def show(self, event: Event) -> None:
        if not isinstance(event, Delta | Outcome):
            return self._watcher.emit(event)
        _, step = self._under_way.get(event.item, (None, None))
        if not isinstance(step, Aside):
            self._watcher.emit(replace(event, item=self.places[event.item]))


def _operation_of(step: Chat | Aside) -> Operation:
    return step.operation if isinstance(step, Aside) else step


def _as_of(result: Result, last: Outcome) -> Result:
    """Counts the time of the steps that came after the answer."""
    seconds = (last if isinstance(last, Result) else result).metadata["total_seconds"]
    return replace(result, item=last.item, metadata={**result.metadata, "total_seconds": seconds})
