"""How soon Stop takes effect, and the memory that long videos and large datasets take."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
from peak import in_a_new_process
from PIL import Image as Pillow
from speed import document
from support import assets, samples
from support.comfy import Comfy
from support.hub import Hub

from resident_llm.core.errors import StoppedError
from resident_llm.core.events import Delta
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.pipeline import Pipeline


def _stop_row(work, seconds, resident=None):
    kept = "" if resident is None else "model kept" if resident else "model ended"
    return f"Stop {work}", "", "", f"{seconds:.2f} s", kept, "2 s at most", "yes" if seconds <= 2 else "no"


def stop(bench):
    """From /interrupt to the interruption in ComfyUI's history, with two LLM nodes in the graph."""
    hub = Hub()
    hub.add("a/b", {"m.gguf": samples.gguf_file() + bytes(8 * 2**20)})
    hub.stall_after = 2**20
    assets.snapshot("smollm2-135m")
    with (
        contextlib.closing(hub),
        Comfy(
            bench.scratch / "stop",
            environment={"HF_ENDPOINT": hub.url, "RESIDENT_LLM_HOME": str(bench.scratch / "home")},
        ) as comfy,
    ):
        (comfy.models / "LLM" / "plain").symlink_to(assets.snapshot("smollm2-135m"))
        (comfy.models / "LLM" / "m.gguf").symlink_to(assets.gguf_folder() / "smollm2-Q8_0.gguf")

        def interrupted(work, model, after, prompt="Tell a story."):
            graph = {
                name: comfy.generate(
                    model=model, prompt=prompt, seed=next(bench.fresh), max_new_tokens=1500, sampling=["s", 0]
                )
                for name in "ab"
            }
            prompt_id = comfy.queue({**graph, "s": comfy.node("ResidentLLMSampling", logit_bias="2: -100")})
            time.sleep(after)
            asked = time.time()
            comfy.post("/interrupt")
            return _stop_row(
                work,
                comfy.finish(prompt_id).messages["execution_interrupted"]["timestamp"] / 1000 - asked,
                bool(comfy.residents()) if "," in work else None,
            )

        yield interrupted("during a stalled download", "a/b", 4)
        comfy.ask(model="local:plain", keep_model_loaded=False, max_new_tokens=1)
        yield interrupted("during a load", "local:plain", 3)
        for engine, model in (("transformers", "local:plain"), ("llama.cpp", "local:m.gguf")):
            comfy.ask(model=model, max_new_tokens=1)
            yield interrupted(f"during decoding, {engine}", model, 2)
            yield interrupted(f"during prefill, {engine}", model, 1, document(0, 300))
            comfy.unload()
    yield _stop_row("of two runs that decode at once, without ComfyUI", _stop_two())


def _stop_two():
    pipeline, stopped, streaming = Pipeline(), threading.Event(), set()
    job, endless = (
        Job(str(assets.gguf_folder() / "smollm2-Q8_0.gguf")),
        samples.request("Tell a story.", max_new_tokens=1500, logit_bias=((2, -100),)),
    )

    def run(name):
        with contextlib.suppress(StoppedError):
            pipeline.answer(
                job, [endless], Watcher(lambda event: isinstance(event, Delta) and streaming.add(name), stopped.is_set)
            )

    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(run, name) for name in "ab"]
        while len(streaming) < 2 and not any(future.done() for future in runs):
            time.sleep(0.05)
        asked = time.perf_counter()
        stopped.set()
    seconds = time.perf_counter() - asked
    pipeline.manager.unload()
    assert len(streaming) == 2
    return seconds


_READ_VIDEO = """
import pathlib, psutil
from resident_llm.core.watcher import Watcher
from resident_llm.media.video import video_from_file
before, start = psutil.Process().memory_info().rss, time.perf_counter()
assert len(video_from_file(pathlib.Path(sys.argv[1]), "clip", 12, 1024, Watcher()).frames) == 12
print(time.perf_counter() - start, before)
"""


def video(bench):
    """1080p H.264 at 25 frames a second, with a key frame every 4 s: one stretch is encoded, then repeated."""
    backdrop = np.asarray(Pillow.open(assets.CAT).convert("RGB").resize((1920, 1080)))
    unit = samples.write_video(
        bench.scratch / "unit.mp4",
        [(n / 25, Pillow.fromarray(np.roll(backdrop, 8 * n, 1))) for n in range(100)],
        gop=100,
    )
    figures = []
    for minutes in (1, 10):
        with av.open(str(path := bench.scratch / f"{minutes}.mp4"), "w") as target:
            stream = None
            for repeat in range(minutes * 15):
                with av.open(str(unit)) as source:
                    stream = stream or target.add_stream_from_template(source.streams.video[0])
                    for packet in (packet for packet in source.demux() if packet.dts is not None):
                        shift = int(4 * repeat / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        target.mux(packet)
        (seconds, before), peak = sorted(in_a_new_process(_READ_VIDEO, path) for _ in range(bench.runs))[
            bench.runs // 2
        ]
        figures.append((seconds, (peak - before) / 1e6))
    shown = [f"{seconds:.2f} s, +{megabytes:.0f} MB" for seconds, megabytes in figures]
    ratio = figures[1][0] / figures[0][0]
    yield (
        "12 frames of a 10-minute 1080p file",
        "A 1-minute file",
        *shown,
        f"{ratio:.2f}× the time",
        "2× and 300 MB at most",
        "yes" if ratio <= 2 and figures[1][1] < 300 else "no",
    )


PARTS = {"stop": stop, "video": video}
