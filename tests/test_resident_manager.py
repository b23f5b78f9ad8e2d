"""Admission and eviction, on a simulated device."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.comfy import wait_for

from resident_llm.core.errors import DoesNotFitError, EngineError
from resident_llm.core.values import Device, LoadSpec
from resident_llm.core.watcher import Watcher
from resident_llm.resident_manager import Claim, ResidentManager

GPU, RESERVE = Device("cuda", "GPU", 100), 10


class Model:
    def __init__(self, name, size):
        self.name, self.size, self.alive, self.users = name, size, True, []
        self.evicted_in_use = False
        self.before_closing = lambda: None

    def memory(self, device):
        return self.size if self.alive else None

    def close(self):
        self.evicted_in_use |= self.alive and bool(self.users)
        self.before_closing()
        self.alive = False


class Machine:
    def __init__(self, **settings):
        self.models, self.host, self.other_programs, self.faults = [], 0, 0, []
        self.manager = ResidentManager(self.free, self.make_room, settle_seconds=0, **settings)

    def free(self, device):
        return GPU.total - self.host - self.other_programs - sum(model.size for model in self.models if model.alive)

    def make_room(self, device, size):
        self.host = 0

    @property
    def loaded(self):
        return [model.name for model in self.models if model.alive]

    def held_by_this_run(self):
        """With those of other runs that may be waiting for a second model too."""
        in_use = [model for model in self.models if model.alive and model.users]
        return len(in_use) if any(threading.get_ident() in model.users for model in in_use) else 0

    @contextlib.contextmanager
    def use(self, name, size, real=None, context=1, in_use=0, watcher=Watcher(), fails=False):
        def load(spec):
            if fails:
                raise EngineError("crashed while loading")
            if (
                name in self.loaded
                or len(self.loaded) >= max(self.manager.limit, self.held_by_this_run() + 1)
                or self.free(GPU) < size + RESERVE - self.other_programs
            ):
                self.faults.append((name, self.loaded))
            self.models.append(Model(name, real or size))
            return self.models[-1]

        claim = Claim(LoadSpec("engine", name, name, GPU, context=context), name, context, size, in_use, RESERVE)
        with self.manager.lease(claim, load, watcher) as lease:
            lease.resident.worker.users.append(threading.get_ident())
            try:
                yield lease
            finally:
                lease.resident.worker.users.remove(threading.get_ident())

    def touch(self, *arguments, **options):
        with self.use(*arguments, **options) as lease:
            return lease


def impatient():
    """Stops as soon as it is made to wait."""
    events = []
    return Watcher(events.append, lambda: bool(events))


def test_models_stay_while_they_fit_and_the_oldest_goes_first():
    machine = Machine()
    assert [machine.touch(name, 40).cache_hit for name in "aba"] == [False, False, True]
    machine.touch("c", 40)
    assert machine.loaded == ["a", "c"]


def test_the_limit_holds():
    machine = Machine(limit=2)
    for name in "abc":
        machine.touch(name, 1)
    assert machine.loaded == ["b", "c"]


def test_the_host_makes_room_first_and_only_when_needed():
    machine = Machine()
    machine.host = 40
    machine.touch("a", 20)
    assert machine.host == 40
    machine.touch("b", 50)
    assert (machine.host, machine.loaded) == (0, ["a", "b"])


def test_the_estimate_is_corrected_by_what_was_really_taken():
    machine = Machine()
    assert machine.touch("a", 30, real=55).resident.size == 55
    machine.manager.unload()
    machine.touch("b", 45)
    machine.touch("a", 30, real=55)
    assert machine.loaded == ["a"]


def test_a_resident_model_gets_room_for_a_longer_request():
    machine = Machine()
    machine.touch("a", 40)
    machine.touch("b", 40)
    assert machine.touch("a", 40, in_use=30).cache_hit and machine.loaded == ["a"]


def test_a_longer_context_replaces_the_model_and_a_shorter_one_reuses_it():
    machine = Machine()
    assert [machine.touch("a", 10, context=context).cache_hit for context in (4, 8, 4)] == [False, False, True]
    assert machine.loaded == ["a"]


def test_a_model_in_use_is_waited_for_and_never_evicted():
    machine = Machine()
    with ThreadPoolExecutor(1) as pool, machine.use("a", 60):
        events = []
        waiting = pool.submit(machine.touch, "b", 60, watcher=Watcher(events.append))
        wait_for(lambda: events)
        assert machine.manager.unload() == 0 and machine.loaded == ["a"]
        assert [resident.busy for resident in machine.manager.residents()] == [True]
    assert not waiting.result().cache_hit and machine.loaded == ["b"]


def waiting_for(machine, pool, name, size):
    events = []
    waiting = pool.submit(machine.touch, name, size, watcher=Watcher(events.append))
    wait_for(lambda: events)
    return waiting


def test_a_large_request_is_not_starved_by_later_ones():
    machine = Machine()
    with ThreadPoolExecutor(3) as pool:
        with machine.use("a", 30):
            later = [waiting_for(machine, pool, name, size) for name, size in (("large", 80), ("small", 20), ("a", 30))]
        for waiting in later:
            waiting.result()
    assert [model.name for model in machine.models] == ["a", "large", "small", "a"]
    assert machine.faults == []


def test_the_ledger_holds_a_model_until_its_memory_is_free():
    machine = Machine()
    machine.manager.free_memory = lambda device: None  # so only the ledger knows
    machine.touch("a", 70)
    is_closing, may_close = threading.Event(), threading.Event()
    machine.models[0].before_closing = lambda: (is_closing.set(), may_close.wait(30))
    with ThreadPoolExecutor(2) as pool:
        pool.submit(machine.manager.unload)
        is_closing.wait()
        waiting = waiting_for(machine, pool, "b", 70)
        assert machine.loaded == ["a"] and not machine.manager.is_empty()
        may_close.set()
    assert not waiting.result().warnings
    assert machine.loaded == ["b"] and machine.faults == []


def test_a_run_that_needs_a_second_model_never_waits_for_itself():
    machine = Machine(limit=1)
    with ThreadPoolExecutor(1) as pool, machine.use("sees", 50):
        other_run = waiting_for(machine, pool, "other", 80)
        with machine.use("hears", 30, watcher=impatient()):
            assert machine.loaded == ["sees", "hears"]
        assert machine.loaded == ["sees"]
        with pytest.raises(DoesNotFitError, match="large does not fit beside sees"):
            machine.touch("large", 60, watcher=impatient())
    assert other_run.result() and machine.loaded == ["other"]


def test_unloading_later_waits_for_the_last_user():
    machine = Machine()
    with machine.use("a", 10):
        with machine.use("a", 10):
            machine.manager.unload(later=True)
        assert machine.loaded == ["a"]
    assert machine.loaded == []


def test_memory_held_by_other_programs_gives_a_warning():
    machine = Machine()
    machine.other_programs = 80
    assert "close other programs" in machine.touch("a", 40).warnings[0]


def test_an_eviction_waits_for_the_driver_but_not_for_ever():
    machine = Machine()
    machine.touch("a", 60)
    readings = iter([40, 40, 40, 100, None])
    machine.manager.settle_seconds, machine.manager.free_memory = 60, lambda device: next(readings)
    machine.manager.unload()
    assert list(readings) == [None]
    machine.manager.settle_seconds, machine.manager.free_memory = 0.05, lambda device: 100
    machine.touch("a", 60)
    assert machine.manager.unload() == 1


def test_idle_models_time_out_and_busy_ones_do_not():
    machine = Machine(idle_seconds=0.05)
    with machine.use("busy", 10):
        machine.touch("idle", 10)
        wait_for(lambda: machine.loaded == ["busy"], 10)
    wait_for(lambda: not machine.loaded, 10)


SIZES = {"a": 20, "b": 30, "c": 45, "d": 80}
STEPS = st.tuples(
    st.sampled_from(["use", "use", "hold", "release", "crash", "fail", "evict", "host"]),
    st.sampled_from("abcd"),
    st.integers(1, 2),
)


@given(st.lists(STEPS, max_size=25), st.integers(1, 3))
def test_the_rules_hold_through_random_loads_uses_cancels_crashes_and_evictions(steps, limit):
    machine, held = Machine(limit=limit), []
    for step, name, context in steps:
        if step in ("use", "hold", "fail"):
            stack = contextlib.ExitStack()
            with contextlib.suppress(DoesNotFitError, EngineError):  # but never Stop: one run has nobody to wait for
                lease = stack.enter_context(
                    machine.use(name, SIZES[name], context=context, watcher=impatient(), fails=step == "fail")
                )
                assert lease.resident.worker.alive and lease.resident.spec.context >= context
            held.append(stack) if step == "hold" else stack.close()
        elif step == "release" and held:
            held.pop(0).close()
        elif step == "crash":
            for model in machine.models:
                model.alive &= model.name != name
        elif step == "evict":
            machine.manager.unload(lambda resident, name=name: resident.spec.label == name, later=context == 2)
        elif step == "host":
            machine.host += machine.free(GPU) // 2
        assert machine.faults == [] and not any(model.evicted_in_use for model in machine.models)
        assert sorted(resident.spec.label for resident in machine.manager.residents()) == sorted(machine.loaded)
    for stack in held:
        stack.close()
    machine.manager.unload()
    assert machine.loaded == []


@pytest.mark.parametrize("limit", [1, 2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_the_rules_hold_across_threads(seed, limit):
    machine, start = Machine(limit=limit), threading.Barrier(4)

    def work(number):
        dice = random.Random(seed * 10 + number)
        start.wait()
        for name in dice.choices("abcd", k=25):
            with machine.use(name, SIZES[name]) as lease:
                time.sleep(dice.random() / 500)
                assert lease.resident.worker.alive
                if dice.random() < 0.2:
                    second = dice.choice("abcd")
                    with contextlib.suppress(DoesNotFitError):
                        machine.touch(second, SIZES[second])
            if dice.random() < 0.2:
                machine.manager.unload(later=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert machine.faults == []
