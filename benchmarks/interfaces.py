"""One job through each interface, cold and warm, and what the pack costs where no model runs."""

import os
import statistics
import time
import uuid

from PIL import Image as Pillow
from speed import PASSAGE, TOPICS, with_the_fast_engine
from support import assets
from support.command_line import cli
from websockets.sync.client import connect

_MODEL = "smollm2-Q8_0.gguf"  # so small that the pack's own time shows
_SIZES = {"a short text": 1, "a long text": 20}  # in passages of about 70 words
_MODELS_IN_THE_PICKER = 200
_CARDS = 5000


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _median(bench, work):
    [seconds] = bench.medians(lambda number: _seconds(lambda: work(number)))
    return seconds


def _row(work, cold, warm=None):
    return work, "", "", f"{cold:.2f} s" + ("" if warm is None else f" cold, {warm:.2f} s warm"), "", "", ""


def _text(number, passages):
    """A new first word, so that no cache has met it."""
    return f"{number} {TOPICS[number % len(TOPICS)]}. " + " ".join([PASSAGE] * passages)


def interfaces(bench):
    """The node and the command write one token. The text box has no such limit, so it writes its whole answer."""
    comfy, (model, path) = bench.comfy, bench.model(_MODEL)
    environment = {**os.environ, **with_the_fast_engine()}

    def node(text):
        comfy.run({"llm": comfy.generate(model=model, prompt=text, preset="none", max_new_tokens=1)})

    def command(text):
        cli("run", text, "--model", path, "--max-new-tokens", 1, **environment)

    def text_box(text):
        body = {"id": str(uuid.uuid4()), "client_id": "bench", "model": model, "preset": "translate", "text": text}
        assert "text" in comfy.post("/resident_llm/write", body).json()

    def cold_and_warm(ask, text_for):
        def cold(number):
            comfy.unload()
            return _seconds(lambda: ask(text_for(number)))

        return bench.medians(cold, lambda number: _seconds(lambda: ask(text_for(next(bench.fresh)))))

    node("Hello.")
    for size, passages in _SIZES.items():
        yield _row(f"A node, {size}", *cold_and_warm(node, lambda number, count=passages: _text(number, count)))
        yield _row(
            f"The command line, {size}", _median(bench, lambda number, count=passages: command(_text(number, count)))
        )
    with connect(f"{comfy.url.replace('http', 'ws')}/ws?clientId=bench", proxy=None):
        yield _row(
            "The text box's route, to translate a phrase",
            *cold_and_warm(text_box, lambda number: f"{number} rote Hunde"),
        )


def overhead(bench):
    comfy, (model, path) = bench.comfy, bench.model(_MODEL)
    graph = {"llm": comfy.generate(model=model)}
    bench.timed(graph)
    [cached] = bench.medians(lambda number: bench.timed(graph)[0])
    yield _row("A cached run", cached)

    comfy.get("/resident_llm/models")  # the first call also probes the engines
    folder = comfy.models / "LLM" / "many"
    folder.mkdir()
    for number in range(_MODELS_IN_THE_PICKER):
        (folder / f"model-{number}-Q8_0.gguf").hardlink_to(path.resolve())
    yield _row(
        f"The picker with {_MODELS_IN_THE_PICKER} models",
        *_first_and_later(bench, lambda: comfy.get("/resident_llm/models")["models"]),
    )

    dataset = comfy.input / "cards"
    dataset.mkdir()
    Pillow.open(assets.CAT).resize((256, 256)).save(photo := bench.scratch / "card.jpg")
    for number in range(_CARDS):
        (dataset / f"{number}.jpg").hardlink_to(photo)
        (dataset / f"{number}.txt").write_text(_text(number, 1))
    place = {"folder": str(dataset)}
    yield _row(
        f"Review with {_CARDS:,} cards",
        *_first_and_later(bench, lambda: comfy.post("/resident_llm/captions", place).json()["entries"]),
    )


def _first_and_later(bench, work):
    first = _seconds(work)
    return first, statistics.median(_seconds(work) for _ in range(bench.runs))


PARTS = {"interfaces": interfaces, "overhead": overhead}
