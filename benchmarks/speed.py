"""Our side, through a real ComfyUI, in turn with the plain loops and the bare engines."""

import itertools
import json
import os
import platform
import shutil
import statistics
import time
from pathlib import Path

from baselines import END_TOKENS, BareLlamaServer, PlainLlamaCppPython, PlainTransformers
from peak import Peak
from PIL import Image as Pillow
from support import ROOT, assets, llama_builds, trained_writer
from support.comfy import EXTRA_ENGINES, Comfy
from support.random_model import random_llama

from resident_llm.core import hardware

WRITER = "smollm3-3b-Q4_K_M.gguf"
LARGE, SMALL_VISION, JUDGE = "smollm2-1.7b-Q8_0.gguf", "smolvlm-Q8_0.gguf", "judge-Q8_0.gguf"
TOPICS = [
    "rivers", "castles", "bread", "comets", "tigers", "trains", "violins", "deserts",
    "glaciers", "robots", "gardens", "harbours", "candles", "mirrors", "bridges", "owls",
]  # fmt: skip
PASSAGE = (
    "The old lighthouse keeper climbed the stairs at dusk and lit the great lamp for the ships. He wrote the "
    "weather in his book, wound the clock, and made tea on the small iron stove. Far below, the waves broke on the "
    "black rocks, and the gulls settled along the rail. At midnight a fishing boat passed the point, and he watched "
    "until its light was safe in the harbour."
)


def with_the_fast_engine():
    """Compiled here from the source of the release that is pinned, or of one near it, unless a program is named."""
    if program := os.environ.get("RESIDENT_LLM_LLAMA_SERVER"):
        return {"RESIDENT_LLM_LLAMA_SERVER": program}
    return {"RESIDENT_LLM_LLAMA_SERVER": str(llama_builds.cpu() / "llama-server")} if llama_builds.ARE_MADE else {}


class Bench:
    def __init__(self, scratch, runs, random_weights, peers):
        self.scratch, self.runs, self.random_weights, self.peers = scratch, runs, random_weights, peers
        self.device = hardware.devices()[0]
        self.precision = "float32" if self.device.kind == "cpu" else "bfloat16"  # where both sides are to have the same
        self.fresh, self._comfy = itertools.count(100), None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._comfy:
            self._comfy.kill()

    def unload(self):
        if self._comfy:
            self._comfy.unload()

    def describe(self):
        weights = "random weights" if self.random_weights else "SmolLM2-135M and SmolVLM-256M"
        return (
            f"{platform.platform()}, {self.device.name}, {hardware.cpu_threads()} threads, {weights}, median of "
            f"{self.runs}."
        )

    @property
    def comfy(self):
        if not self._comfy:
            environment = EXTRA_ENGINES | ({} if self.random_weights else with_the_fast_engine())
            self._comfy = Comfy(self.scratch / "comfy", environment=environment)
            shutil.copy(Path(__file__).with_name("recorder.py"), self._comfy.base / "custom_nodes")
            self._comfy.start()
        return self._comfy

    def model(self, name):
        """The name for our side, and the path for theirs."""
        folder = self.comfy.models / "LLM"
        if name.endswith(".gguf"):
            made = {WRITER: trained_writer.gguf, LARGE: assets.large_gguf, JUDGE: assets.judge_gguf}.get(name)
            files = [*(made().parent if made else assets.gguf_folder()).iterdir()]
            for path in [*files, *[assets.bfloat16_projector()] * (name == SMALL_VISION)]:  # publishers offer both
                (folder / path.name).exists() or (folder / path.name).symlink_to(path)
            return f"local:{name}", folder / name
        if self.random_weights:
            return "local:random", folder / "random" if (folder / "random").exists() else random_llama(
                folder / "random", 768, 12
            )
        return name, assets.snapshot(name)

    def ours(self, model, prompts, tokens, colours=None, endless=True, **options):
        """A new seed each time defeats ComfyUI's cache, and changes nothing at temperature 0."""
        comfy, banned = self.comfy, [2, END_TOKENS["vision"]] if colours else [2]
        graph = {
            "prompts": comfy.node("ProbeList", entries=json.dumps(prompts)),
            "options": comfy.node("ResidentLLMModelOptions", **options),
            "sampling": comfy.node(
                "ResidentLLMSampling", logit_bias="".join(f"{token}: -100\n" for token in banned) * endless
            ),
        }
        inputs = {"prompt": ["prompts", 0], "model_options": ["options", 0], "sampling": ["sampling", 0]}
        if colours:
            graph["images"] = comfy.node(
                "ProbeImages",
                entries=json.dumps([[512, 512, [[value / 255 for value in colour] for colour in colours]]]),
            )
            inputs["images"] = ["images", 0]
        if isinstance(tokens, list):
            graph["lengths"], tokens = comfy.node("ProbeList", entries=json.dumps(tokens)), ["lengths", 0]
        graph["llm"] = comfy.generate(model=model, max_new_tokens=tokens, seed=next(self.fresh), **inputs)
        seconds, run = self.timed(graph)
        return seconds, run.answers("llm")

    def timed(self, graph):
        """By ComfyUI's own clock. Asking it often would take CPU time from the engine."""
        run = self.comfy.finish(self.comfy.queue(graph), pause=0.5)
        assert "execution_success" in run.messages, run.messages["execution_error"]["exception_message"]
        start, end = (run.messages[f"execution_{moment}"]["timestamp"] for moment in ("start", "success"))
        return (end - start) / 1000, run

    def medians(self, *sides):
        """The sides take turns. Each is given a new number, and gives seconds."""
        runs = [[side(number) for side in sides] for number in itertools.islice(self.fresh, self.runs)]
        return [statistics.median(times) for times in zip(*runs, strict=True)]

    def compare(self, model, count, tokens, others, **options):
        """Median seconds of our side and of each other. Every run has new items, so no side's cache helps."""
        options = {"precision": self.precision, **options} if options["engine"] == "transformers" else options
        times = [[] for _ in range(len(others) + 1)]
        for run in range(self.runs + 1):
            size, length, number = (
                (count, tokens, next(self.fresh)) if run else (min(count, 2), 4, 1)
            )  # the first warms up
            prompts = [f"{number}. Write at length about {topic}." for topic in TOPICS[:size]]
            seconds, answers = self.ours(model, prompts, length, **options)
            counts = [(answer["metadata"]["input_tokens"], answer["metadata"]["output_tokens"]) for answer in answers]
            assert all(answer["metadata"]["cache_hit"] for answer in answers) or not run
            assert answers[0]["metadata"]["precision"] in (None, self.precision)
            times[0].append(seconds)
            items = [(prompt, None) for prompt in prompts]
            for other, taken in zip(others, times[1:], strict=True):
                start = time.perf_counter()
                theirs = other(items, length)
                taken.append(time.perf_counter() - start)
                assert counts == theirs, f"the two sides did different work: {counts} and {theirs}"
        return [statistics.median(taken[1:]) for taken in times]


def picture(colour):
    return Pillow.new("RGB", (512, 512), colour)


def faster(work, against, theirs, ours, target):
    return (
        work,
        against,
        f"{theirs:.2f} s",
        f"{ours:.2f} s",
        f"{theirs / ours:.2f}× as fast",
        f"{target}×",
        "yes" if theirs / ours >= target else "no",
    )


def near(work, against, theirs, ours, target=1.05):
    return (
        work,
        against,
        f"{theirs:.2f} s",
        f"{ours:.2f} s",
        f"{ours / theirs:.2f}× the time",
        f"{target}× at most",
        "yes" if ours / theirs <= target else "no",
    )


def beside_bare(theirs, ours):
    """Only to show the limit, for a row that has a target of its own."""
    return *near("The same", "The bare engine, batched", theirs, ours)[:5], "", ""


def document(number, sentences):
    return f"Report {number}. " + " ".join(f"Crate {n % 9 + 1} holds {TOPICS[n % 16]}." for n in range(sentences))


def _rewrite(bench, engine, model):
    times, texts = {}, set()
    exact = {"precision": bench.precision} if engine == "transformers" else {}
    for mode in ("auto", "off"):
        prompt = f"Repeat this text exactly, word for word:\n{PASSAGE}"
        runs = [
            bench.ours(model, [prompt], 80, engine=engine, speculative=mode, **exact) for _ in range(bench.runs + 1)
        ][1:]
        times[mode] = statistics.median(seconds for seconds, _ in runs)
        texts |= {answers[0]["response"] for _, answers in runs}
    row = faster(f"A rewrite, greedy, {engine}", "Speculation off", times["off"], times["auto"], 1.5)
    return row if len(texts) == 1 else (*row[:-1], "no: the texts differ")


def transformers(bench):
    model, folder = bench.model("smollm2-135m")
    plain = PlainTransformers(folder, False, bench.precision)
    ours, bare = bench.compare(model, 1, 128, [plain.loop], engine="transformers")
    yield near("One request, 128 tokens, transformers", "The bare engine", bare, ours)
    ours, loop, bare = bench.compare(model, 16, 64, [plain.loop, plain.together], engine="transformers")
    yield faster("16 prompts, 64 tokens each, transformers", "The plain loop", loop, ours, 4)
    yield beside_bare(bare, ours)
    yield _rewrite(bench, "transformers", model)


def gguf(bench):
    model, path = bench.model("smollm2-Q8_0.gguf")
    with BareLlamaServer(path, 1) as server:
        ours, bare = bench.compare(model, 1, 128, [server.together], engine="llama.cpp")
    yield near("One request, 128 tokens, llama.cpp", "The bare engine", bare, ours)
    with BareLlamaServer(path, 16) as server:
        others = [PlainLlamaCppPython(path).loop, server.together]
        ours, loop, bare = bench.compare(model, 16, 64, others, engine="llama.cpp")
    yield faster("16 prompts, 64 tokens each, GGUF", "The plain llama-cpp-python loop", loop, ours, 1.6)
    yield beside_bare(bare, ours)
    yield _rewrite(bench, "llama.cpp", model)


def growth(bench):
    """From cold, and at ten times the items and ten times the document."""
    model = bench.model("smollm2-135m")[0]

    def measured(prompts, tokens):
        bench.comfy.unload()
        cold = bench.ours(model, ["Hello."], 1, engine="transformers")[0]
        with Peak(bench.comfy.process) as peak:
            seconds = bench.ours(model, prompts, tokens, engine="transformers")[0]
        return cold, seconds, f"{seconds:.1f} s, {peak.bytes / 2**30:.2f} GiB"

    small, large = (measured([f"{n}. Write about owls." for n in range(count)], 8) for count in (16, 160))
    yield "From cold to the first token, transformers", "", "", f"{small[0]:.1f} s", "", "", ""
    yield (
        "160 prompts: time and peak memory of the process tree",
        "16 prompts",
        small[2],
        large[2],
        f"{large[1] / small[1]:.1f}× the time",
        "",
        "",
    )
    small, large = (measured([document(1, count)], 1) for count in (50, 500))
    yield "A document of 500 sentences", "One of 50", small[2], large[2], f"{large[1] / small[1]:.1f}× the time", "", ""


def start(bench):
    """ComfyUI's loading of the pack, in one that started without it. The whole start varies by more than the target."""
    seconds = []
    for run in range(bench.runs):
        with Comfy(bench.scratch / f"start-{run}", pack=None) as comfy:
            seconds += comfy.run({"load": comfy.node("ProbeImportSeconds", path=str(ROOT))}).values("load")
    added = statistics.median(seconds)
    reached = "yes" if added <= 0.15 else "no"
    yield "ComfyUI's start with the pack", "Without it", "", f"+{added:.2f} s", "", "0.15 s at most", reached


PARTS = {"transformers": transformers, "gguf": gguf, "growth": growth, "start": start}
