"""One run on this machine: plan, stage, admit and generate, and after a failure the next plan."""

import contextlib
import functools
from collections.abc import Generator, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NoReturn

from ...backends.process.worker import Worker
from ...core.errors import EngineError, LLMError, OutOfMemoryError, StoppedError
from ...core.events import Outcome, Result, Warned
from ...core.values import Job, Operation
from ...dispatch import Dispatch, Feed, limited_by, require_plausible_length
from ...hosting import Host
from ...metadata import describe_lease
from ...models.sources.ollama_store import by_endpoint
from ...planning.builds import Builds
from ...planning.demand import Demand, require_abilities, require_senses
from ...planning.own_sampling import with_own_sampling
from ...planning.planner import Planner
from ...planning.recovery import RAN_OUT, Setback, recover
from ...planning.sizing import Choice, Plan
from ...resident_manager import ResidentManager
from ..holding import after_the_job
from .templates import stage_with_sound_template

# By the identity of a first plan: why that plan, and each that followed it, could not be loaded.
FailedLoads = dict[Hashable, list[Setback]]


@dataclass
class LocalRun:
    job: Job
    feed: Feed
    builds: Builds
    demand: Demand
    planner: Planner
    host: Host
    manager: ResidentManager[Worker]
    failed_loads: FailedLoads
    tried_paths: set[str]  # the files that this model was loaded from, to which the run adds
    notes: list[str]  # warnings about the run as a whole
    _setbacks: list[Setback] = field(default_factory=list)
    _announced: set[str] = field(default_factory=set)
    _is_loaded: bool = False
    _is_last_try: bool = False

    def outcomes(self, first: Plan) -> Generator[Outcome, None, None]:
        require_plausible_length(self.feed.upcoming(self.demand.rows), first)
        if self.demand.tokens > first.ceiling and self.demand.modalities == {"text"}:
            # The request will most likely be refused, and counting its tokens takes no long context.
            first = next(first.choice.plans(replace(self.demand, tokens=0, items=1)))
        self._plan = self._resident_substitute(first) or first
        try:
            while self.feed.peek(1):
                self.tried_paths.add(self._plan.claim.spec.path)
                try:
                    self._prepare()
                    yield from self._generate()
                except StoppedError:
                    raise
                except LLMError as error:
                    self._recover(Setback(error, self._is_loaded))
                    if not any(setback.was_loaded for setback in self._setbacks):
                        self.failed_loads[first.claim.identity] = self._setbacks
            self._remember(self._plan.choice)
        finally:
            if not self.job.keep_loaded:
                after_the_job(self._unload)
            self.host.residents_changed(self.manager)

    def _unload(self) -> None:
        self.manager.unload(lambda resident: resident.spec.path == self._plan.claim.spec.path, later=True)
        self.host.residents_changed(self.manager)

    def _resident_substitute(self, first: Plan) -> Plan | None:
        """Return the plan that stood in for `first` if it is still loaded, so that the failure is not repeated."""
        plan: Plan | None = first
        setbacks = self.failed_loads.get(first.claim.identity, [])
        notes = list[str]()
        for setback in setbacks:
            if plan is None:
                break
            plan = recover(setback, plan, self.planner.rank(self.builds, self.demand), self.builds)
            if plan:
                notes += plan.notes
        if not setbacks or not plan or not self.manager.serves(plan.claim):
            self.failed_loads.pop(first.claim.identity, None)
            return None
        self.notes += notes
        return plan

    def _prepare(self) -> None:
        self._is_loaded = False
        engines = self.planner.engines
        self._announce(self._warnings())
        stage_with_sound_template(
            self._plan.choice, self.demand.needs, engines.settings.download_limit_gib, engines.watcher
        )

    def _announce(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._announced:
                self._announced.add(warning)
                self.planner.engines.watcher.emit(Warned(warning))

    def _generate(self) -> Generator[Outcome, None, None]:
        """Run the current plan until the feed ends, or an item needs a longer context."""
        plan = self._plan
        engines = self.planner.engines
        device = plan.choice.device
        check = functools.partial(_check, plan.choice)
        self.feed.adapt = functools.partial(with_own_sampling, plan.choice)
        free_before = self.host.free_memory(device)
        warnings = self._warnings()
        with self.manager.lease(plan.claim, engines.start, engines.watcher) as lease:
            self._is_loaded = True
            worker = lease.resident.worker
            self.host.residents_changed(self.manager)
            self._announce((*lease.warnings, *worker.warnings))
            worker.stall_seconds = engines.settings.stall_seconds
            room = plan.room(lease.resident.spec)
            dispatch = Dispatch(
                worker=worker,
                room=room,
                ceiling=plan.ceiling,
                limited_by=limited_by(plan),
                check=check,
                watcher=engines.watcher,
                retry_on_memory=not self._is_last_try,
            )
            with contextlib.closing(dispatch.run(self.feed)) as outcomes:
                for item, outcome in outcomes:
                    if not isinstance(outcome, Result):
                        yield outcome
                        continue
                    yield describe_lease(
                        result=outcome,
                        operation=item.operation,
                        plan=plan,
                        warnings=warnings,
                        lease=lease,
                        free=(free_before, self.host.free_memory(device)),
                        residents=self.manager.residents(),
                    )
        if dispatch.wanted_tokens:
            items = min(self.demand.items, plan.rows)
            self.demand = replace(self.demand, tokens=dispatch.wanted_tokens, items=items, rows=plan.rows)
            self._plan = next(plan.choice.plans(self.demand))

    def _recover(self, setback: Setback) -> None:
        """Moves on to the next plan, or raises."""
        ran_out = isinstance(setback.error, OutOfMemoryError)
        if ran_out and self._is_last_try:
            advice = "Close other programs, or choose a smaller model, context or image size."
            raise OutOfMemoryError(f"{setback.error}\n{advice}") from setback.error
        if ran_out:
            device = self._plan.choice.device
            self.host.make_room(device, device.total)
            self.manager.unload(lambda resident: resident.spec.device.pool == device.pool)
        plan = recover(setback, self._plan, self.planner.rank(self.builds, self.demand), self.builds)
        if plan is None and not ran_out:
            self._give_up(setback)
        self._setbacks.append(setback)
        # With nothing smaller left, the same plan has the device to itself once more, and then the media is reduced.
        self._plan = plan or replace(self._plan, rows=1, notes=(RAN_OUT,))
        self._is_last_try = plan is None
        self.notes += self._plan.notes

    def _give_up(self, setback: Setback) -> NoReturn:
        error = setback.error
        if setback.was_loaded:
            raise error
        if self._setbacks:  # a stand-in that cannot be loaded either is not what the user needs to hear about
            error = self._setbacks[0].error
        label = self._plan.choice.profile.label
        if isinstance(error, EngineError) and label.startswith("ollama:"):
            raise EngineError(f"llama.cpp cannot load {label}. {by_endpoint(label)}\n{error}") from error
        raise error

    def _remember(self, choice: Choice) -> None:
        history = self.planner.measure().history
        if choice.engine.compiles:
            history.count_run(choice.profile.reference)
        if choice.stays_undrafted:
            history.undrafted[choice.profile.path] = choice.stays_undrafted

    def _warnings(self) -> list[str]:
        return list(dict.fromkeys((*self._plan.warnings, *self.notes)))


def _check(choice: Choice, operation: Operation) -> None:
    """Check that a choice can run an operation, since it was made for the run's first operations only."""
    require_senses(choice.profile, operation.abilities())
    require_abilities(choice.engine, operation.abilities())
