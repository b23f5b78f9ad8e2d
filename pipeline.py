"""The way of a request: resolve, plan, stage, admit, generate. Nodes, the CLI and Modal's workers all use it."""

import contextlib
import time
from collections.abc import Generator, Iterable

from .backends.process.worker import Worker
from .core.errors import ConsentError
from .core.events import Outcome, Result
from .core.settings import Settings, command, load_settings
from .core.values import Job, Operation
from .core.watcher import Watcher
from .dispatch import Feed
from .hosting import Host
from .llm_resolver import Resolver
from .local.planning import LocalPlanning
from .local.run import FailedLoads, LocalRun
from .metadata import finished
from .planning.demand import Demand
from .remote.endpoints import run_on_endpoint
from .remote.session import require_sdk
from .resident_manager import ResidentManager
from .sources.references import OnEndpoint


class Pipeline:
    def __init__(self, host: Host | None = None) -> None:
        self.host = host or Host()
        self.manager: ResidentManager[Worker] = ResidentManager(self.host.free_memory, self.host.make_room)
        self.planning = LocalPlanning(self.host, self.manager)
        self._failed_loads: FailedLoads = {}

    def run(self, job: Job, operations: Iterable[Operation], watcher: Watcher) -> Generator[Outcome, None, None]:
        """One outcome for each request, as each finishes. A fault of the whole run is raised."""
        started, settings = time.monotonic(), load_settings()
        feed = Feed(operations, window=2 * settings.batch_size)
        if not feed.peek(1):
            return
        with contextlib.closing(self._route(job, feed, settings, watcher)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    outcome = finished(outcome, time.monotonic() - started, self.host.loaded_models())
                watcher.emit(outcome)
                yield outcome

    def answer(self, job: Job, operations: Iterable[Operation], watcher: Watcher) -> list[Result]:
        """The results in order. The first failure is raised, and ends the rest."""
        results = []
        with contextlib.closing(self.run(job, operations, watcher)) as outcomes:
            for outcome in outcomes:
                if not isinstance(outcome, Result):
                    raise outcome.error()
                results.append(outcome)
        return sorted(results, key=lambda result: result.item)

    def _route(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        resolver = Resolver(self.host.folders(settings), watcher)
        if isinstance(reference := resolver.parse(job.model), OnEndpoint):
            return run_on_endpoint(job, reference, feed, settings, watcher)
        if not job.run_on_modal:
            return self._run_here(job, feed, settings, watcher)
        if not settings.modal_consent:
            raise ConsentError(
                "Run on Modal is on, and nothing was sent, because you have not agreed to its costs. Agree in the "
                f"dialog or the LLM sidebar, or run {command('modal deploy')}. Or switch Run on Modal off."
            )
        require_sdk()
        from .remote.client import run_on_modal  # only now is `modal` imported

        return run_on_modal(job, feed, settings, resolver)

    def _run_here(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        self.manager.limit, self.manager.idle_seconds = settings.resident_limit, settings.idle_unload_seconds
        demand = Demand.of(
            job.options, [item.operation for item in feed.peek(settings.batch_size)], settings.batch_size
        )
        planner = self.planning.planner(settings, watcher)
        ready = self.planning.prepare(planner, builds := planner.inspect(job), demand)
        run = LocalRun(
            job, feed, builds, demand, ready.planner, self.host, self.manager, self._failed_loads, ready.warnings
        )
        yield from run.outcomes(ready.plan)
