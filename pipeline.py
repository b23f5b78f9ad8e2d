"""Operations in, outcomes out, on whichever target the job names. Nodes, the CLI and remote workers all use it."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterable

from .backends.process.worker import Worker
from .core.events import Delta, Outcome, Result
from .core.settings import Settings, load_settings
from .core.values import Job, Operation
from .core.watcher import Watcher
from .dispatch import Feed, Pending
from .hosting import Host
from .llm_resolver import Resolver
from .metadata import finished
from .models.references import Elsewhere
from .resident_manager import ResidentManager
from .targets.local.target import LocalTarget
from .targets.modal.target import ModalTarget
from .targets.protocol import Target
from .targets.registry import target_class


class Pipeline:
    def __init__(self, host: Host | None = None) -> None:
        self.host = host or Host()
        self.manager: ResidentManager[Worker] = ResidentManager(self.host.free_memory, self.host.make_room)
        self._local = LocalTarget(self.host, self.manager)
        self.planning = self._local.planning
        self.release_here = self._local.release
        self._used_elsewhere: set[type[Target]] = set()
        self.for_speech = self  # where Whisper runs, if it cannot run where the answers come from

    def run(
        self,
        job: Job,
        operations: Iterable[Operation],
        watcher: Watcher,
        expected: int = 0,
        review: Callable[[Outcome], Outcome | Operation] = lambda outcome: outcome,
    ) -> Generator[Outcome, None, None]:
        """Yield one outcome for each operation, as each finishes. A fault of the whole run is raised.

        `expected` is how many operations there are, where they are made only as they are needed. `review` sees each
        outcome first, and returns the outcome that stands, or an operation to try in its place.
        """
        started = time.monotonic()
        settings = load_settings()
        feed = Feed(operations, 2 * settings.batch_size, expected)
        if not feed.peek(1):
            return
        target = self.target_for(job, settings)
        with contextlib.closing(target.run(job, feed, settings, watcher)) as outcomes:
            for outcome in outcomes:
                verdict = review(self._finished(outcome, started))
                if isinstance(verdict, Operation):
                    watcher.emit(Delta(outcome.item, restart=True))
                    feed.put_back([Pending(outcome.item, original=verdict, operation=verdict)])
                    continue
                watcher.emit(verdict)
                yield verdict

    def answer(self, job: Job, operations: Iterable[Operation], watcher: Watcher) -> list[Result]:
        """Return the results in order. The first failure is raised, and ends the rest."""
        results = []
        with contextlib.closing(self.run(job, operations, watcher)) as outcomes:
            for outcome in outcomes:
                if not isinstance(outcome, Result):
                    raise outcome.error()
                results.append(outcome)
        return sorted(results, key=lambda result: result.item)

    def unload(self) -> int:
        """Unload every model, on any machine, and count them. A model that is in use goes when it is done."""
        return self.manager.unload(later=True) + sum(kind.unload_all() for kind in self._used_elsewhere.copy())

    def _finished(self, outcome: Outcome, started: float) -> Outcome:
        if isinstance(outcome, Result):
            return finished(outcome, time.monotonic() - started, self.host.loaded_models())
        return outcome

    def target_for(self, job: Job, settings: Settings) -> Target:
        reference = Resolver(self.host.folders(settings), Watcher()).parse(job.model)
        if isinstance(reference, Elsewhere):
            kind = target_class(reference.prefix)
            self._used_elsewhere.add(kind)
            return kind(self.host, self.manager)
        return ModalTarget(self.host, self.manager) if job.run_on_modal else self._local
