"""A model that shares its machine: with a sampler that evicts it, and with programs that keep the cores busy."""

import contextlib
import subprocess
import sys

from speed import LARGE, TOPICS, faster, near
from support.ollama import Ollama

from resident_llm.core.hardware import cpu_threads

_CHATML = (
    'TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}'
    '<|im_start|>assistant\n"""'
)


def eviction(bench):
    """Ollama stands behind the same node as an endpoint, so it gets the same guide."""
    comfy, (model, path) = bench.comfy, bench.model(LARGE)
    settings = comfy.base / "settings.toml"

    def first_token(model, number):
        comfy.unload()
        ollama.empty()
        idea = f"a picture of {TOPICS[number % len(TOPICS)]}"
        node = comfy.generate(model=model, prompt=idea, preset="prompt-z-image", max_new_tokens=1, seed=number)
        messages = comfy.run({"llm": node}).messages
        return (messages["execution_success"]["timestamp"] - messages["execution_start"]["timestamp"]) / 1000

    with Ollama(bench.scratch) as ollama:
        ollama.create("large", path.resolve(), more=_CHATML)
        settings.write_text(f'[endpoints.ollama]\nurl = "{ollama.url}/v1"\n')
        unread = first_token(model, 0)
        ours, theirs = bench.medians(lambda n: first_token(model, n), lambda n: first_token("endpoint:ollama/large", n))
        comfy.unload()
    settings.unlink()
    yield faster("The first token under a guide, after an eviction", "Ollama", theirs, ours, 2)
    yield *faster("The same", "Ours, the first time that the model meets the guide", unread, ours, 1)[:5], "", ""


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
