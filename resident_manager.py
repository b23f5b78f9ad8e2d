"""Keeps models resident while they fit: admission, least-recently-used eviction, and leases."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from .core.events import Progress
from .core.values import Device, LoadSpec, gib
from .core.watcher import POLL_SECONDS, Watcher


class Holder(Protocol):
    @property
    def alive(self) -> bool: ...

    def memory(self, device: Device) -> int | None: ...

    def close(self) -> None: ...


W = TypeVar("W", bound=Holder)


@dataclass(frozen=True)
class Claim:
    """What a run asks of the manager: a model, and the memory for it."""

    spec: LoadSpec
    identity: Hashable  # a resident with the same one serves, if its context is large enough
    least_context: int
    at_load: int  # bytes, estimated
    in_use: int  # further bytes while it generates
    reserve: int  # bytes to leave free


@dataclass(eq=False)
class Resident(Generic[W]):
    claim: Claim
    worker: W
    size: int
    promised: list[int] = field(default_factory=list)  # one entry for each lease
    last_used: float = field(default_factory=time.monotonic)
    uses: int = 0
    unload_when_idle: bool = False

    @property
    def spec(self) -> LoadSpec:
        return self.claim.spec

    @property
    def busy(self) -> bool:
        return bool(self.promised)


@dataclass(frozen=True)
class Lease(Generic[W]):
    """A run's hold on a resident, which is not evicted meanwhile."""

    resident: Resident[W]
    cache_hit: bool
    load_seconds: float
    warnings: tuple[str, ...]


@dataclass
class ResidentManager(Generic[W]):
    """Loads take turns, so each sees the memory that the last one left. Nothing slow happens under `_state`."""

    free_memory: Callable[[Device], int | None]
    make_room: Callable[[Device, int], None] = lambda device, size: None  # asks the host to unload its own models
    limit: int = 3
    idle_seconds: float = 0
    settle_seconds: float = 3

    def __post_init__(self) -> None:
        self._residents: list[Resident[W]] = []
        self._state, self._admission = threading.Condition(), threading.Lock()
        self._corrections: dict[Hashable, float] = {}  # measured size over estimated size
        self._sweeping, self._loading = False, ""

    def residents(self) -> list[Resident[W]]:
        with self._state:
            return [resident for resident in self._residents if resident.worker.alive]

    def serves(self, claim: Claim) -> bool:
        return any(_serves(resident, claim) for resident in self.residents())

    def is_empty(self) -> bool:
        """No model is resident, and none is being loaded."""
        return not self._admission.locked() and not self.residents()

    @contextlib.contextmanager
    def lease(self, claim: Claim, load: Callable[[LoadSpec], W], watcher: Watcher) -> Iterator[Lease[W]]:
        lease = self._acquire(claim, load, watcher)
        try:
            yield lease
        finally:
            self._release(lease.resident, claim)

    def unload(self, chosen: Callable[[Resident[W]], bool] = lambda resident: True, *, later: bool = False) -> int:
        """Ends the chosen models that are idle, and counts them. With `later`, one in use ends when it is done."""
        with self._state:
            matching = [resident for resident in self._residents if chosen(resident) or not resident.worker.alive]
            victims = [resident for resident in matching if not resident.busy]
            for resident in matching:
                resident.unload_when_idle |= later
            self._residents = [resident for resident in self._residents if resident not in victims]
        for victim in victims:
            self._end(victim)
        return len(victims)

    def _acquire(self, claim: Claim, load: Callable[[LoadSpec], W], watcher: Watcher) -> Lease[W]:
        while True:
            watcher.check()
            if lease := self._reuse(claim):
                return lease
            if self._admission.acquire(timeout=POLL_SECONDS):
                try:
                    if lease := self._reuse(claim) or self._admit(claim, load, watcher):
                        return lease
                finally:
                    self._admission.release()
                watcher.emit(Progress("wait", "a model that is in use"))
                with self._state:
                    self._state.wait(POLL_SECONDS * 4)
            elif loading := self._loading:
                watcher.emit(Progress("wait", f"{loading} to load"))

    def _reuse(self, claim: Claim) -> Lease[W] | None:
        with self._state:
            resident = next((resident for resident in self.residents() if _serves(resident, claim)), None)
            if resident is None:
                return None
            resident.promised.append(claim.in_use)
        try:
            # Its cache is about to grow, and others may have taken the room since it was loaded.
            grown = max(resident.size - self._corrected(claim), 0)
            if claim.in_use > grown:
                self._clear(claim.spec.device, claim.in_use - grown + claim.reserve, resident)
        except BaseException:
            self._release(resident, claim)
            raise
        return Lease(resident, True, 0.0, ())

    def _admit(self, claim: Claim, load: Callable[[LoadSpec], W], watcher: Watcher) -> Lease[W] | None:
        """None while models that are in use stand in the way."""
        spec, device = claim.spec, claim.spec.device
        needed = self._corrected(claim) + claim.in_use + claim.reserve
        busy = [resident for resident in self.residents() if resident.busy]
        rivals = [resident for resident in busy if resident.spec.device.pool == device.pool]
        held = sum(resident.size + max(resident.promised, default=0) for resident in rivals)
        if (
            len(busy) >= self.limit
            or (rivals and needed > device.total - held)
            or any(r.spec.path == spec.path for r in busy)
        ):
            return None
        self.unload(lambda resident: resident.spec.path == spec.path)  # never two copies of one model
        while len(self.residents()) >= self.limit and self._evict_oldest(None):
            pass
        free = self._clear(device, needed, None)
        others = self.residents()
        if len(others) >= self.limit or any(
            r.spec.path == spec.path or (free < needed and r.spec.device.pool == device.pool) for r in others
        ):
            return None
        warnings = []
        if free < needed - claim.reserve:  # other programs hold it, and the system may yet page them out
            warnings.append(
                f"{spec.label} needs about {gib(needed - claim.reserve)}, but only {gib(max(free, 0))} of "
                f"{device.label} "
                "was free. If it is slow or fails, close other programs."
            )
        before, started = self.free_memory(device), time.monotonic()
        self._loading = spec.label
        try:
            worker = load(spec)
        finally:
            self._loading = ""
        resident = Resident(claim, worker, self._measure(worker, claim, before), [claim.in_use])
        with self._state:
            self._residents.append(resident)
        return Lease(resident, False, time.monotonic() - started, tuple(warnings))

    def _measure(self, worker: W, claim: Claim, free_before: int | None) -> int:
        size, free = worker.memory(claim.spec.device), self.free_memory(claim.spec.device)
        if size is None and free is not None and free_before is not None:
            size = free_before - free
        if size is None or size <= 0:
            return claim.at_load
        # Bounded, because memory-mapped weights and other programs both distort the figure.
        self._corrections[claim.identity] = min(max(size / claim.at_load, 0.75), 2.0)
        return max(size, self._corrected(claim))

    def _corrected(self, claim: Claim) -> int:
        return int(claim.at_load * self._corrections.get(claim.identity, 1.0))

    def _clear(self, device: Device, needed: int, own: Resident[W] | None) -> int:
        """Frees memory until `needed` is there or nothing idle is left, and says how much is there."""
        if self._available(device, own) < needed:
            self.make_room(device, needed)
        while (free := self._available(device, own)) < needed and self._evict_oldest(device):
            pass
        return free

    def _available(self, device: Device, own: Resident[W] | None) -> int:
        with self._state:
            sharing = [resident for resident in self.residents() if resident.spec.device.pool == device.pool]
            promised = sum(max(resident.promised, default=0) for resident in sharing if resident is not own)
        by_ledger, measured = device.total - sum(resident.size for resident in sharing), self.free_memory(device)
        return (by_ledger if measured is None else min(by_ledger, measured)) - promised

    def _evict_oldest(self, device: Device | None) -> bool:
        idle = [r for r in self.residents() if not r.busy and (device is None or r.spec.device.pool == device.pool)]
        oldest = min(idle, key=lambda resident: resident.last_used, default=None)
        self.unload(lambda resident: resident is oldest)
        return oldest is not None

    def _end(self, resident: Resident[W]) -> None:
        device = resident.spec.device
        before = self.free_memory(device) if resident.worker.alive and device.kind != "cpu" else None
        resident.worker.close()
        # A driver takes a moment to show a dead process's memory as free.
        end = time.monotonic() + self.settle_seconds
        while (
            before is not None
            and (self.free_memory(device) or 0) < before + resident.size // 2
            and time.monotonic() < end
        ):
            time.sleep(POLL_SECONDS)

    def _release(self, resident: Resident[W], claim: Claim) -> None:
        size = resident.worker.memory(resident.spec.device)
        with self._state:
            resident.promised.remove(claim.in_use)
            resident.last_used, resident.uses = time.monotonic(), resident.uses + 1
            resident.size = max(size, self._corrected(resident.claim)) if size else resident.size
            if self.idle_seconds and not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._sweep, name="resident-llm-idle", daemon=True).start()
        self.unload(lambda resident: resident.unload_when_idle)
        with self._state:
            self._state.notify_all()

    def _sweep(self) -> None:
        while True:
            time.sleep(min(self.idle_seconds / 4, 5))
            self.unload(lambda resident: 0 < self.idle_seconds < time.monotonic() - resident.last_used)
            with self._state:
                if not self._residents or not self.idle_seconds:
                    self._sweeping = False
                    return


def _serves(resident: Resident[W], claim: Claim) -> bool:
    return resident.claim.identity == claim.identity and resident.spec.context >= claim.least_context
