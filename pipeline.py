"""The way of a request: resolve, check, stage, admit, generate. Nodes, the CLI and Modal's workers all use it."""

import contextlib
import functools
import time
from collections.abc import Generator, Iterable
from dataclasses import replace

from .backends.registry import Engines
from .backends.worker import Worker
from .core.errors import ConsentError, EngineError, ModelError, OutOfMemoryError, StorageError
from .core.events import Outcome, Progress, Result
from .core.settings import Settings, command, load_settings
from .core.values import Job, Request
from .core.watcher import Watcher
from .dispatch import Dispatch, Feed, limited_by, require_plausible_length
from .hosting import Host
from .llm_resolver import Resolver
from .llm_staging import require_room, stage
from .local_apple import ApplePolicy
from .metadata import describe_lease, finished
from .planning.planner import Demand, Planner, require_abilities, require_senses
from .planning.sizing import Choice, Plan
from .remote.endpoints import run_on_endpoint
from .remote.session import require_sdk
from .resident_manager import Resident, ResidentManager
from .sources.references import OnEndpoint

_RAN_OUT = "Memory ran out once. Idle models were unloaded, and it was run again."


class Pipeline:
    def __init__(self, host: Host | None = None) -> None:
        self.host = host or Host()
        self.manager: ResidentManager[Worker] = ResidentManager(self.host.free_memory, self.host.make_room)
        self._apple = ApplePolicy()

    def planner(self, settings: Settings, watcher: Watcher) -> Planner:
        folders = self.host.folders(settings)
        return Planner(Engines(settings, folders.home), Resolver(folders, watcher), self.host.devices(), self._apple)

    def run(self, job: Job, requests: Iterable[Request], watcher: Watcher) -> Generator[Outcome, None, None]:
        """One outcome for each request, as each finishes. A fault of the whole run is raised."""
        started, settings = time.monotonic(), load_settings()
        feed = Feed(requests, window=2 * settings.batch_size)
        if not feed.peek(1):
            return
        with contextlib.closing(self._route(job, feed, settings, watcher)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    outcome = finished(outcome, time.monotonic() - started, self.host.loaded_models())
                watcher.emit(outcome)
                yield outcome

    def answer(self, job: Job, requests: Iterable[Request], watcher: Watcher) -> list[Result]:
        """The results in order. The first failure is raised, and ends the rest."""
        results = []
        with contextlib.closing(self.run(job, requests, watcher)) as outcomes:
            for outcome in outcomes:
                if not isinstance(outcome, Result):
                    raise outcome.error()
                results.append(outcome)
        return sorted(results, key=lambda result: result.item)

    def download(self, choice: Choice, settings: Settings, watcher: Watcher) -> None:
        require_room(choice.snapshots, settings.download_limit_gib)
        for snapshot in choice.snapshots:
            stage(snapshot, watcher)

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
        first = [item.request for item in feed.peek(settings.batch_size)]
        planner, demand = self.planner(settings, watcher), Demand.of(first)
        choice = planner.choose(job, demand).beside([resident.spec for resident in self.manager.residents()])
        plan = choice.plan(demand.tokens, demand.items)
        try:
            require_plausible_length(first, plan)
            for warning in plan.warnings:  # now, since a long run may be worth stopping over one
                watcher.emit(Progress("warning", warning))
            self.download(choice, settings, watcher)
            yield from self._generate(plan, demand, feed, planner.engines, watcher)
        except (EngineError, ModelError, StorageError) as problem:
            if feed.taken or not self._apple.do_without_drafter(choice, problem):
                raise
            yield from self._run_here(job, feed, settings, watcher)
        finally:
            if not job.keep_loaded:
                self.manager.unload(functools.partial(_holds, plan), later=True)
            self.host.residents_changed(self.manager)

    def _generate(
        self, plan: Plan, demand: Demand, feed: Feed, engines: Engines, watcher: Watcher
    ) -> Generator[Outcome, None, None]:
        """Loads again when an item needs a longer context, and with half the batch when memory runs out."""
        device, load = plan.choice.device, functools.partial(engines.start, watcher=watcher)
        rows, last_try = engines.settings.batch_size, False
        while feed.peek(1):
            free_before = self.host.free_memory(device)
            try:
                with self.manager.lease(plan.claim, load, watcher) as lease:
                    self.host.residents_changed(self.manager)
                    lease.resident.worker.stall_seconds = engines.settings.stall_seconds
                    room, check = plan.room(lease.resident.spec, rows), functools.partial(_check, plan.choice)
                    dispatch = Dispatch(
                        lease.resident.worker, room, plan.ceiling, limited_by(plan), check, watcher, not last_try
                    )
                    with contextlib.closing(dispatch.run(feed)) as outcomes:
                        for item, outcome in outcomes:
                            if isinstance(outcome, Result):
                                memory = (free_before, self.host.free_memory(device))
                                residents = self.manager.residents()
                                outcome = describe_lease(outcome, item.request, plan, lease, memory, residents)
                            yield outcome
                if dispatch.wanted_tokens:
                    demand = replace(demand, tokens=dispatch.wanted_tokens)
                    plan = plan.choice.plan(demand.tokens, demand.items)
            except OutOfMemoryError as error:
                if last_try:
                    advice = "Close other programs, or choose a smaller model, context or image size."
                    raise OutOfMemoryError(f"{error}\n{advice}") from error
                rows = max(len(feed.peek(rows)) // 2, 1)
                demand, last_try = replace(demand, items=rows), rows == 1
                plan = self._after_running_out(plan.choice).plan(demand.tokens, rows)

    def _after_running_out(self, choice: Choice) -> Choice:
        """Other programs may hold more than the reserve, so it is sized again by what is really free."""
        device = choice.device
        self.host.make_room(device, device.total)
        self.manager.unload(lambda resident: resident.spec.device.pool == device.pool)
        choice = replace(choice, warnings=tuple(dict.fromkeys((*choice.warnings, _RAN_OUT))))
        tighter = replace(choice, working_set=min(choice.working_set, self.host.free_memory(device) or device.total))
        return tighter if tighter.fits() else choice


def _holds(plan: Plan, resident: Resident[Worker]) -> bool:
    return resident.spec.path == plan.claim.spec.path


def _check(choice: Choice, request: Request) -> None:
    """For requests that come after those that the choice was made for."""
    needs = Demand.of([request]).needs
    require_senses(choice.profile, needs)
    require_abilities(choice.engine, needs)
