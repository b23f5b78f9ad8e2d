"""Keeps models resident while they fit: admission, least-recently-used eviction, and leases."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from .core.errors import DoesNotFitError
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
    identity: Hashable  # a resident with the same identity serves the claim, if its context is large enough
    least_context: int
    at_load: int  # bytes, estimated
    in_use: int  # further bytes while it generates
    reserve: int  # bytes to leave free


@dataclass(frozen=True, eq=False)
class _Use:
    """One lease's share of a resident."""

    working: int  # further bytes while it generates
    thread: int = field(default_factory=threading.get_ident)  # the thread of the run that holds the lease


@dataclass(eq=False)
class _Ticket:
    """A claim's place in the queue."""

    claim: Claim
    thread: int = field(default_factory=threading.get_ident)
    is_blocked: bool = False  # whether models in use stood in the way at its last turn


@dataclass(eq=False)
class Resident(Generic[W]):
    claim: Claim
    worker: W
    size: int
    users: list[_Use] = field(default_factory=list)
    last_used: float = field(default_factory=time.monotonic)
    uses: int = 0
    unload_when_idle: bool = False

    @property
    def spec(self) -> LoadSpec:
        return self.claim.spec

    @property
    def busy(self) -> bool:
        return bool(self.users)

    @property
    def promised(self) -> int:
        """The bytes that this resident may still grow by."""
        return max((use.working for use in self.users), default=0)


@dataclass(frozen=True)
class Lease(Generic[W]):
    """A run's hold on a resident, which is not evicted meanwhile."""

    resident: Resident[W]
    cache_hit: bool
    load_seconds: float
    warnings: tuple[str, ...]
    use: _Use


@dataclass
class ResidentManager(Generic[W]):
    """Keeps the ledger of resident models, and leases them to runs.

    Loads take turns, first come first served, so each sees the memory that the last one left. The ledger holds a model
    from the start of its load until its memory is free. Nothing slow happens under `_state`.
    """

    free_memory: Callable[[Device], int | None]
    make_room: Callable[[Device, int], None] = lambda device, size: None  # asks the host to unload its own models
    limit: int = 3
    idle_seconds: float = 0
    settle_seconds: float = 3

    def __post_init__(self) -> None:
        self._state = threading.Condition()
        self._queue: list[_Ticket] = []
        self._admitting: _Ticket | None = None
        self._loading: Claim | None = None
        self._residents: list[Resident[W]] = []
        self._leaving: list[Resident[W]] = []
        self._corrections: dict[Hashable, float] = {}  # measured size over estimated size
        self._watches_idle_models = False

    def residents(self) -> list[Resident[W]]:
        with self._state:
            return [resident for resident in self._residents if resident.worker.alive]

    def serves(self, claim: Claim) -> bool:
        return any(_serves(resident, claim) for resident in self.residents())

    def is_empty(self) -> bool:
        """Whether no model is resident, and none is being loaded or unloaded."""
        with self._state:
            return not (self._admitting or self._leaving or self.residents())

    @contextlib.contextmanager
    def lease(self, claim: Claim, load: Callable[[LoadSpec], W], watcher: Watcher) -> Iterator[Lease[W]]:
        lease = self._acquire(claim, load, watcher)
        try:
            yield lease
        finally:
            self._release(lease.resident, lease.use)

    def unload(self, chosen: Callable[[Resident[W]], bool] = lambda resident: True, *, later: bool = False) -> int:
        """Ends the chosen models that are idle, and counts them. With `later`, one in use ends when it is done."""
        with self._state:
            matching = [resident for resident in self._residents if chosen(resident) or not resident.worker.alive]
            victims = [resident for resident in matching if not resident.busy]
            for resident in matching:
                resident.unload_when_idle |= later
            self._residents = [resident for resident in self._residents if resident not in victims]
            self._leaving += victims
        try:
            for victim in victims:
                self._end(victim)
        finally:
            with self._state:
                self._leaving = [resident for resident in self._leaving if resident not in victims]
                self._state.notify_all()
        return len(victims)

    def _acquire(self, claim: Claim, load: Callable[[LoadSpec], W], watcher: Watcher) -> Lease[W]:
        with self._queued(claim) as ticket:
            while True:
                watcher.check()
                lease = self._reuse(ticket) or self._take_turn(ticket, load)
                if lease:
                    return lease
                loading = self._loading
                watcher.emit(Progress("wait", f"{loading.spec.label} to load" if loading else "a model that is in use"))
                with self._state:
                    self._state.wait(POLL_SECONDS * 4)

    @contextlib.contextmanager
    def _queued(self, claim: Claim) -> Iterator[_Ticket]:
        ticket = _Ticket(claim)
        with self._state:
            # A run that holds a model goes first: those in the queue may be waiting for that very model.
            self._queue.insert(0 if self._holds_a_model(ticket) else len(self._queue), ticket)
        try:
            yield ticket
        finally:
            with self._state:
                self._queue.remove(ticket)
                self._state.notify_all()

    def _holds_a_model(self, ticket: _Ticket) -> bool:
        return any(use.thread == ticket.thread for resident in self.residents() for use in resident.users)

    def _reuse(self, ticket: _Ticket) -> Lease[W] | None:
        claim = ticket.claim
        use = _Use(claim.in_use)
        with self._state:
            resident = next((resident for resident in self.residents() if _serves(resident, claim)), None)
            if resident is None or self._would_starve_another(ticket):
                return None
            resident.users.append(use)
        try:
            # The resident's cache is about to grow, and others may have taken the room since it was loaded.
            grown = max(resident.size - self._corrected(claim), 0)
            if claim.in_use > grown:
                self._free_up(claim.spec.device, claim.in_use - grown + claim.reserve, own=resident)
        except BaseException:
            self._release(resident, use)
            raise
        return Lease(resident, cache_hit=True, load_seconds=0.0, warnings=(), use=use)

    def _would_starve_another(self, ticket: _Ticket) -> bool:
        """Whether using a resident out of turn would hold up an earlier claim that waits for models to fall idle."""
        if self._holds_a_model(ticket):
            return False
        blocked = [earlier.claim for earlier in self._queue[: self._queue.index(ticket)] if earlier.is_blocked]
        is_full = len(self.residents()) >= self.limit
        return any(is_full or _compete(earlier.spec, ticket.claim.spec) for earlier in blocked)

    def _take_turn(self, ticket: _Ticket, load: Callable[[LoadSpec], W]) -> Lease[W] | None:
        with self._state:
            if self._admitting or self._queue[0] is not ticket or self.serves(ticket.claim):
                return None
            self._admitting = ticket
        try:
            free = self._room_for(ticket)
            ticket.is_blocked = free is None
            return None if free is None else self._load(ticket.claim, load, free)
        finally:
            with self._state:
                self._admitting = None

    def _room_for(self, ticket: _Ticket) -> int | None:
        """Evicts what is in the way, and gives the free memory. None while there are models to wait for."""
        claim = ticket.claim
        spec = claim.spec
        needed = self._corrected(claim) + claim.in_use + claim.reserve
        with self._state:
            busy = [resident for resident in self.residents() if resident.busy]
            stuck = self._held_by_queued_runs(busy) if self._holds_a_model(ticket) else []
        if _leave_no_room(stuck, spec, needed):
            held = ", ".join(resident.spec.label for resident in stuck)
            raise DoesNotFitError(f"{spec.label} does not fit beside {held}, which is in use until it has answered.")
        limit = max(self.limit, len(stuck) + 1)  # a count is no reason for a run to wait for itself
        if len(busy) >= limit or _leave_no_room(busy, spec, needed):
            return None

        self.unload(lambda resident: resident.spec.path == spec.path)  # never two copies of one model
        while len(self.residents()) >= limit and self._evict_oldest(None):
            pass
        free = self._free_up(spec.device, needed, own=None)

        with self._state:
            others = [*self.residents(), *self._leaving]
        may_yet_free_memory = any(other not in stuck and _compete(other.spec, spec) for other in others)
        has_a_copy = any(other.spec.path == spec.path for other in others)
        if len(others) >= limit or has_a_copy or (free < needed and may_yet_free_memory):
            return None
        return free

    def _held_by_queued_runs(self, busy: list[Resident[W]]) -> list[Resident[W]]:
        """Return the residents whose runs are in the queue themselves, and so will not let go of them."""
        waiting = {ticket.thread for ticket in self._queue}
        return [resident for resident in busy if any(use.thread in waiting for use in resident.users)]

    def _load(self, claim: Claim, load: Callable[[LoadSpec], W], free: int) -> Lease[W]:
        spec = claim.spec
        needed = self._corrected(claim) + claim.in_use
        warnings = []
        if free < needed:  # other programs hold the memory, and the system may yet page them out
            warnings.append(
                f"{spec.label} needs about {gib(needed)}, but only {gib(max(free, 0))} of {spec.device.label} was "
                "free. If it is slow or fails, close other programs."
            )
        free_before = self.free_memory(spec.device)
        started = time.monotonic()
        use = _Use(claim.in_use)
        self._loading = claim
        try:
            worker = load(spec)
            resident = Resident(claim, worker, size=self._measure(worker, claim, free_before), users=[use])
            with self._state:
                self._residents.append(resident)
                self._loading = None
        finally:
            self._loading = None
        return Lease(
            resident, cache_hit=False, load_seconds=time.monotonic() - started, warnings=tuple(warnings), use=use
        )

    def _measure(self, worker: W, claim: Claim, free_before: int | None) -> int:
        size = worker.memory(claim.spec.device)
        free = self.free_memory(claim.spec.device)
        if size is None and free is not None and free_before is not None:
            size = free_before - free
        if size is None or size <= 0:
            return claim.at_load
        # The correction is bounded, because memory-mapped weights and other programs both distort the figure.
        self._corrections[claim.identity] = min(max(size / claim.at_load, 0.75), 2.0)
        return max(size, self._corrected(claim))

    def _corrected(self, claim: Claim) -> int:
        return int(claim.at_load * self._corrections.get(claim.identity, 1.0))

    def _free_up(self, device: Device, needed: int, own: Resident[W] | None) -> int:
        """Frees memory until `needed` is there or nothing idle is left, and says how much is there."""
        if self._available(device, own) < needed:
            self.make_room(device, needed)
        while True:
            free = self._available(device, own)
            # A model that is leaving will free memory too, so no other is evicted for want of its share.
            if free + self._leaving_bytes(device) >= needed or not self._evict_oldest(device):
                return free

    def _available(self, device: Device, own: Resident[W] | None) -> int:
        with self._state:
            sharing = [resident for resident in self.residents() if resident.spec.device.pool == device.pool]
            promised = sum(resident.promised for resident in sharing if resident is not own)
            taken = sum(resident.size for resident in sharing) + self._leaving_bytes(device)
            loading = self._loading
            if loading and loading.spec.device.pool == device.pool:
                taken += self._corrected(loading)
        by_ledger = device.total - taken
        measured = self.free_memory(device)
        return (by_ledger if measured is None else min(by_ledger, measured)) - promised

    def _leaving_bytes(self, device: Device) -> int:
        with self._state:
            return sum(resident.size for resident in self._leaving if resident.spec.device.pool == device.pool)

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

    def _release(self, resident: Resident[W], use: _Use) -> None:
        size = resident.worker.memory(resident.spec.device)
        with self._state:
            resident.users.remove(use)
            resident.last_used = time.monotonic()
            resident.uses = resident.uses + 1
            resident.size = max(size, self._corrected(resident.claim)) if size else resident.size
            if self.idle_seconds and not self._watches_idle_models:
                self._watches_idle_models = True
                threading.Thread(target=self._unload_idle_models, name="resident-llm-idle", daemon=True).start()
        self.unload(lambda resident: resident.unload_when_idle)  # unloading also wakes the queue
        while len(self.residents()) > self.limit and self._evict_oldest(None):
            pass

    def _unload_idle_models(self) -> None:
        while True:
            time.sleep(min(self.idle_seconds / 4, 5))
            self.unload(lambda resident: 0 < self.idle_seconds < time.monotonic() - resident.last_used)
            with self._state:
                if not self._residents or not self.idle_seconds:
                    self._watches_idle_models = False
                    return


def _serves(resident: Resident[W], claim: Claim) -> bool:
    return resident.claim.identity == claim.identity and resident.spec.context >= claim.least_context


def _compete(one: LoadSpec, other: LoadSpec) -> bool:
    return one.device.pool == other.device.pool or one.path == other.path


def _leave_no_room(residents: list[Resident[W]], spec: LoadSpec, needed: int) -> bool:
    """Whether these residents keep the model from loading, even with all others gone."""
    if any(resident.spec.path == spec.path for resident in residents):
        return True
    sharing = [resident for resident in residents if resident.spec.device.pool == spec.device.pool]
    held = sum(resident.size + resident.promised for resident in sharing)
    return bool(sharing) and needed > spec.device.total - held
