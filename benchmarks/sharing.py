"""A model that shares its machine: with a sampler that evicts it, and with programs that keep the cores busy."""

import contextlib
import subprocess
import sys
import time

import peers
from baselines import BareLlamaServer, StandInForOllama
from jobs import BARE, OLLAMA
from speed import LARGE, TOPICS, WRITER, faster, near

from resident_llm.core.hardware import cpu_threads


def eviction(bench):
    comfy, (model, path) = bench.comfy, bench.model(WRITER)
    recording = peers.Recording(comfy, path)

    def idea(number):
        return f"a picture of {TOPICS[number % len(TOPICS)]}"

    def ours(number):
        comfy.unload()
        recording.take()
        node = comfy.generate(model=model, prompt=idea(number), preset="prompt-z-image", max_new_tokens=1, seed=number)
        return bench.timed({"llm": node})[0]

    def from_the_start(server, ask):
        comfy.unload()
        started = time.perf_counter()
        with server:
            peers.ask_bare_engine(server, ask)
            return time.perf_counter() - started

    def theirs(number):
        return from_the_start(StandInForOllama(path.resolve()), recording.take().asks[0])

    def with_no_guide(number):
        return from_the_start(BareLlamaServer(path.resolve(), 1), peers.Ask(idea(number), [], 1))

    ours(0)  # after which the guide is on the disk
    own, other, bare = bench.medians(ours, theirs, with_no_guide)
    yield faster("The first token under a guide, after an eviction", OLLAMA, other, own, 5)
    yield "The same, against a load and the idea with no guide", BARE, f"{bare:.2f} s", f"{own:.2f} s", "", "", ""


@contextlib.contextmanager
def every_core_busy():
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cpu_threads())]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def busy(bench):
    for engine, name in (("llama.cpp", LARGE), ("transformers", "smollm2-135m")):
        model = bench.model(name)[0]

        def answer(number, model=model, engine=engine):
            return bench.ours(model, [f"{number}. Write at length about owls."], 32, engine=engine)[0]

        def beside_loops(number):
            with every_core_busy():
                return answer(next(bench.fresh))

        answer(0)
        alone, beside = bench.medians(answer, beside_loops)
        yield near(f"One answer beside a busy loop on every core, {engine}", "Alone", alone, beside, 3)
        bench.unload()


PARTS = {"eviction": eviction, "busy": busy}
