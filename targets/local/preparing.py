"""Planning for this machine as it is now, and fetching the managed runtime for a run that would gain from it."""

import functools
from dataclasses import dataclass

from ...backends.installations import Engines
from ...backends.llama_cpp.install.managed import LastFailure, ManagedRuntime, Offer
from ...backends.process.worker import Worker
from ...core.errors import LLMError
from ...core.settings import Settings, load_settings
from ...core.values import GIB, Device, gib
from ...core.watcher import Watcher
from ...hosting import Host
from ...llm_resolver import Resolver
from ...planning.builds import Builds
from ...planning.demand import Demand
from ...planning.history import PastRuns
from ...planning.machine import Machine
from ...planning.planner import Planner, faster_name
from ...planning.sizing import Plan
from ...resident_manager import ResidentManager


@dataclass(frozen=True)
class Prepared:
    """The best plan, on the engines as they are once the runtime has been offered."""

    planner: Planner
    plan: Plan
    warnings: list[str]


class LocalPlanning:
    def __init__(self, host: Host, manager: ResidentManager[Worker]) -> None:
        self.host = host
        self.manager = manager
        self._undrafted: dict[str, str] = {}
        self._last_failed_install = LastFailure()

    def planner(self, settings: Settings, watcher: Watcher) -> Planner:
        """Return a planner for the engines that are installed."""
        folders = self.host.folders(settings)
        measure = functools.partial(self._machine, settings, PastRuns(folders.home, self._undrafted))
        planner = Planner(Engines(settings, folders.home, watcher), Resolver(folders, watcher), measure)
        return planner.with_managed(self.runtime(planner).installation())

    def foreseeing_planner(self, settings: Settings, watcher: Watcher) -> Planner:
        """Return a planner that counts on the fast engine, where a run would fetch it or ask for it."""
        planner = self.planner(settings, watcher)
        is_coming = self.host.can_ask() if settings.runtime_consent is None else settings.runtime_consent
        return self.with_offer(planner) if is_coming else planner

    def runtime(self, planner: Planner) -> ManagedRuntime:
        return ManagedRuntime(planner.engines, planner.measure, self._last_failed_install)

    def prepare(self, planner: Planner, builds: Builds, demand: Demand) -> Prepared:
        warnings = self._fetch_runtime_if_it_helps(planner, builds, demand)
        planner = planner.with_managed(self.runtime(planner).installation())
        try:
            plan = planner.best(builds, demand)
        except LLMError as error:
            if warnings:  # the warnings say what would make the model run
                raise type(error)("\n".join([str(error), *warnings])) from error
            raise
        is_downloaded = not builds.bytes_to_download(plan.choice.snapshots)
        faster = self.faster_build(planner, plan, demand) if is_downloaded else None
        if faster:
            name = faster_name(faster)
            size = faster.choice.profile.snapshot.size
            warnings.append(
                f"A faster build of this model exists, a {gib(size)} download. To use it, set model to {name}."
            )
        return Prepared(planner, plan, warnings)

    def faster_build(self, planner: Planner, plan: Plan, demand: Demand) -> Plan | None:
        if plan.choice.profile.format != "safetensors":
            return None
        return self.with_offer(planner).faster_build(plan, demand)

    def _machine(self, settings: Settings, history: PastRuns) -> Machine:
        residents = self.manager.residents()

        @functools.cache
        def available(device: Device) -> int | None:
            free = self.host.free_memory(device)
            if free is None:
                return None
            ours = sum(resident.size for resident in residents if resident.spec.device.pool == device.pool)
            # The system pages idle programs out, and counts too little as free meanwhile.
            least = device.total // 2 if device.pool == "system" else 0
            return max(free + ours + self.host.reclaimable(device), least)

        specs = [resident.spec for resident in residents]
        return Machine(
            devices=self.host.devices(),
            available=available,
            other_gpu=self.host.other_gpu,
            residents=specs,
            reserve_gib=settings.memory_reserve_gib,
            history=history,
        )

    def with_offer(self, planner: Planner) -> Planner:
        offer = self.runtime(planner).offer() if self.host.manages_runtime else None
        return planner.with_managed(offer.expected) if offer else planner

    def _fetch_runtime_if_it_helps(self, planner: Planner, builds: Builds, demand: Demand) -> list[str]:
        runtime = self.runtime(planner)
        if not self.host.manages_runtime or "gguf" not in builds.formats:
            return []
        offer = runtime.offer()
        if not offer:
            return []
        try:
            hoped = planner.with_managed(offer.expected).best(builds, demand).choice
        except LLMError:  # the real plan raises the same error again
            planner.engines.watcher.check()
            return []
        if not hoped.installation.is_managed:
            return []
        consent = planner.engines.settings.runtime_consent
        if consent is None:
            consent = self.host.agrees_to(offer, planner.engines.watcher)
        if not consent:
            return self._invite(runtime, offer)
        self.host.make_room(hoped.device, GIB)  # for the runtime's trial
        return list(runtime.install_for_a_run(offer))

    def _invite(self, runtime: ManagedRuntime, offer: Offer) -> list[str]:
        has_declined = load_settings().runtime_consent is False  # perhaps just now
        if has_declined or runtime.installed():
            return []
        return self.host.invite(offer)
