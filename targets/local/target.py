"""This machine as a target: the models that are resident on it, and the first steps of each run."""

from collections import defaultdict
from collections.abc import Generator

from ...backends.process.worker import Worker
from ...core.events import Outcome
from ...core.settings import Settings, load_settings
from ...core.values import Job, Operation
from ...core.watcher import Watcher
from ...dispatch import Feed
from ...hosting import Host
from ...planning.demand import Demand
from ...planning.sizing import Choice
from ...resident_manager import ResidentManager
from ..protocol import Target
from .local_run import FailedLoads, LocalRun
from .preparing import LocalPlanning


class LocalTarget(Target):
    def __init__(self, host: Host, manager: ResidentManager[Worker]) -> None:
        super().__init__(host, manager)
        self.planning = LocalPlanning(host, self.manager)
        self._failed_loads: FailedLoads = {}
        self._tried_paths: defaultdict[str, set[str]] = defaultdict(set)  # by a job's model

    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        self.manager.limit = settings.resident_limit
        self.manager.idle_seconds = settings.idle_unload_seconds
        demand = Demand.of(job.options, feed.upcoming(settings.batch_size), settings.batch_size)
        planner = self.planning.planner(settings, watcher)
        builds = planner.inspect(job)
        ready = self.planning.prepare(planner, builds, demand)
        run = LocalRun(
            job=job,
            feed=feed,
            builds=builds,
            demand=demand,
            planner=ready.planner,
            host=self.host,
            manager=self.manager,
            failed_loads=self._failed_loads,
            tried_paths=self._tried_paths[job.model],
            notes=ready.warnings,
        )
        yield from run.outcomes(ready.plan)

    def release(self, job: Job) -> None:
        """Unloads the model that earlier runs of this job kept loaded."""
        paths = self._tried_paths[job.model]
        self.manager.unload(lambda resident: resident.spec.path in paths, later=True)
        self.host.residents_changed(self.manager)

    def sends_to(self, job: Job) -> str:
        return ""

    def pinned(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        return self._foreseen(job, settings, watcher).profile.reference

    def gains_from_writing_ahead(self, job: Job, watcher: Watcher) -> bool:
        """A CPU takes about as long for a batch as for its texts one by one, so there only a saved load is a gain."""
        paths = self._tried_paths[job.model]
        was_unloaded = bool(paths) and not any(resident.spec.path in paths for resident in self.manager.residents())
        return was_unloaded or self._foreseen(job, load_settings(), watcher).device.kind != "cpu"

    def _foreseen(self, job: Job, settings: Settings, watcher: Watcher) -> Choice:
        planner = self.planning.foreseeing_planner(settings, watcher)
        return planner.best(planner.inspect(job), Demand(job.options)).choice

    def is_ready(self, job: Job, operation: Operation) -> bool:
        if not self.manager.residents():
            return False
        planner = self.planning.planner(load_settings(), Watcher())
        plan = planner.best(planner.inspect(job), Demand.of(job.options, [operation]))
        return self.manager.serves(plan.claim)
