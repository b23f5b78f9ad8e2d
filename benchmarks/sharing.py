"""A model that shares its machine: with a sampler that evicts it, and with programs that keep the cores busy."""

import contextlib
import subprocess
import sys
import time

import peers
from baselines import StandInForOllama
from jobs import OLLAMA
from speed import LARGE, TOPICS, WRITER, faster, near

from resident_llm.core.hardware import cpu_threads


def eviction(bench):
    comfy, (model, path) = bench.comfy, bench.model(WRITER)
    recording = peers.Recording(comfy, path)

    def ours(number):
        comfy.unload()
        recording.take()
        idea = f"a picture of {TOPICS[number % len(TOPICS)]}"
        node = comfy.generate(model=model, prompt=idea, preset="prompt-z-image", max_new_tokens=1, seed=number)
        return bench.timed({"llm": node})[0]

    def theirs(number):
        ask = recording.take().asks[0]
        comfy.unload()
        started = time.perf_counter()
        with StandInForOllama(path.resolve()) as server:
            peers.ask_bare_engine(server, ask)
            return time.perf_counter() - started

    ours(0)  # after which the guide is on the disk
    own, other = bench.medians(ours, theirs)
    yield faster("The first token under a guide, after an eviction", OLLAMA, other, own, 5)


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
