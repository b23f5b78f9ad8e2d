"""Uneven and natural answers, a model of real size, and Ollama as a side."""

import statistics
import time

from baselines import BareLlamaServer, PlainLlamaCppPython, PlainTransformers, through_ollama
from speed import PASSAGE, TOPICS, beside_bare, faster, near, picture, second_question
from support import assets, tiny
from support.ollama import Ollama

_CAPTION = "Describe this image in detail."
_OUR_DEFAULT_SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"  # its template's own
CHATML = (
    f'SYSTEM "{_OUR_DEFAULT_SYSTEM}"\nTEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}\n'
    '{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"""'
)
_SMOLVLM = 'TEMPLATE "<|im_start|>User:{{ .Prompt }}<end_of_utterance>\nAssistant:"\nPARAMETER stop <end_of_utterance>'


class Sides:
    """Each is a function of a run's number, and notes the tokens that it read and wrote."""

    def __init__(self, bench):
        self.bench, self.counts, self.overheads = bench, {}, []

    def ours(self, model, prompts, tokens, colours=lambda number: None, **options):
        def run(number):
            before = self._cpu_seconds_in_python()
            seconds, answers = self.bench.ours(model, prompts(number), tokens, colours(number), **options)
            self.overheads.append(self._cpu_seconds_in_python() - before)
            self._note("ours", [(a["metadata"]["input_tokens"], a["metadata"]["output_tokens"]) for a in answers])
            return seconds

        return run

    def theirs(self, name, answer):
        def run(number):
            start = time.perf_counter()
            self._note(name, answer(number))
            return time.perf_counter() - start

        return run

    def _cpu_seconds_in_python(self):
        comfy = self.bench.comfy.process
        return sum(sum(one.cpu_times()[:2]) for one in (comfy, *comfy.children(True)) if one.name() != "llama-server")

    def _note(self, name, counts):
        self.counts.setdefault(name, []).append([sum(column) for column in zip(*counts, strict=True)])

    def tokens(self):
        """A row that shows whether the sides did the same work."""
        medians = {name: map(statistics.median, zip(*runs, strict=True)) for name, runs in self.counts.items()}
        shown = "; ".join(f"{name} {read:.0f} and {written:.0f}" for name, (read, written) in medians.items())
        return "Tokens read and written", "", "", "", shown, "", ""

    def profile(self, bare, reading):
        """Of a GGUF's run, given the bare engine's time for the whole and for answers of one token."""
        shown = (
            f"the bare engine reads for {reading:.1f} s and writes for {bare - reading:.1f} s; "
            f"ComfyUI and the pack use {statistics.median(self.overheads):.2f} s of CPU"
        )
        return "Where the time goes", "", "", "", shown, "", ""


def _colours(count):
    return lambda number: [(index * 15, number * 37 % 256, 128) for index in range(count)]


def uneven(bench):
    model, sides = bench.model("smollm2-135m")[0], Sides(bench)

    def prompts(number):
        return [f"{number}-{at}. Write at length about {TOPICS[at % 16]}." for at in range(64)]

    bench.ours(model, ["Hello."] * 2, 4, engine="transformers")
    lengths = ([44] * 64, [240 if at % 8 == 7 else 16 for at in range(64)])
    even, mixed = bench.medians(*(sides.ours(model, prompts, tokens, engine="transformers") for tokens in lengths))
    yield near("64 prompts, every eighth 240 tokens and the rest 16", "The same tokens, spread evenly", even, mixed, 2)


def images(bench):
    (model, folder), sides, times = bench.model("smolvlm-256m"), Sides(bench), {}
    types = ("float32", "bfloat16")
    [answer] = bench.ours(model, [_CAPTION], 1, _colours(1)(0), engine="transformers")[1]
    default = answer["metadata"]["precision"]
    for precision in ("auto", *(other for other in types if other != default)):  # one copy is loaded at a time
        options = {"engine": "transformers", "precision": precision}
        bench.ours(model, [_CAPTION], 4, _colours(2)(1), **options)
        runs = (sides.ours(model, lambda number: [_CAPTION], 64, _colours(count), **options) for count in (8, 16))
        times[precision] = bench.medians(*runs)
    for at, count in enumerate((8, 16)):
        [other] = (f"{name} takes {seconds[at]:.2f} s" for name, seconds in times.items() if name != "auto")
        best = min(seconds[at] for seconds in times.values())
        yield near(
            f"{count} captions in the default {default}", f"The best type; {other}", best, times["auto"][at], 1.1
        )
    plain = PlainTransformers(folder, True, "float32")
    plain.loop([(_CAPTION, picture((0, 0, 0), False))], 4)
    [loop] = bench.medians(
        sides.theirs("the loop", lambda n: plain.loop([(_CAPTION, picture(c, False)) for c in _colours(16)(n)], 64))
    )
    target = 3 if default == "bfloat16" else 2.3
    yield faster("16 captions, 64 tokens each, transformers", "The plain float32 loop", loop, times["auto"][1], target)
    yield second_question(bench, "transformers", model, image=True)


def gguf_images(bench):
    (model, path), sides, count = bench.model("smolvlm-Q8_0.gguf"), Sides(bench), 6
    projector = path.with_name("mmproj-smolvlm-F16.gguf")

    def items(number, count=count):
        return [(_CAPTION, picture(colour, True)) for colour in _colours(count)(number)]

    plain = PlainLlamaCppPython(path, projector)
    with (
        Ollama(bench.scratch) as ollama,
        BareLlamaServer(path, 16, projector) as bare,
        BareLlamaServer(path, 16, assets.bfloat16_projector()) as retyped,
    ):
        ollama.create("eye", path.resolve(), projector.resolve(), more=_SMOLVLM)
        ollama.load("eye", keep_alive=3600)
        bench.ours(model, [_CAPTION], 1, _colours(2)(0))
        ours, loop, alone, reading, in_bfloat16, other = bench.medians(
            sides.ours(model, lambda number: [_CAPTION], 64, _colours(count), endless=False),
            sides.theirs("the loop", lambda number: plain.loop(items(number), 64, endless=False)),
            sides.theirs("bare", lambda number: bare.together(items(number), 64, endless=False)),
            sides.theirs("reading", lambda number: bare.together(items(number + bench.runs), 1)),
            sides.theirs("BF16", lambda number: retyped.together(items(number), 64, endless=False)),
            sides.theirs("Ollama", lambda number: through_ollama(ollama, "eye", items(number), 64)),
        )
    yield faster(f"{count} natural captions, GGUF", "The plain llama-cpp-python loop", loop, ours, 1.1)
    yield faster("The same", "Ollama", other, ours, 2.5)
    yield beside_bare(alone, ours)
    yield "The same", "The bare engine, with a BF16 projector", f"{in_bfloat16:.2f} s", "", "", "", ""
    yield sides.profile(alone, reading)
    yield sides.tokens()
    yield second_question(bench, "llama.cpp", model, image=True)


def large(bench):
    model, path = bench.model("large.gguf")
    with Ollama(bench.scratch) as ollama, BareLlamaServer(path, 16) as bare:
        ollama.create("large", path.resolve(), more=CHATML)
        through_ollama(ollama, "large", [("Hello.", None)], 2)
        bench.ours(model, ["Hello."] * 16, 1)
        bare.together([("Hello.", None)], 2)
        yield from _on_the_large_model(bench, model, ollama, bare, 1, "Write a paragraph about", 128)
        yield from _on_the_large_model(bench, model, ollama, bare, 16, "Write one sentence about", 64)


def _on_the_large_model(bench, model, ollama, bare, count, asking, tokens):
    def prompts(number):
        return [f"{number}. {asking} {topic}." for topic in TOPICS[:count]]

    def items(number):
        return [(prompt, None) for prompt in prompts(number)]

    sides = Sides(bench)
    ours, other, alone, reading = bench.medians(
        sides.ours(model, prompts, tokens, endless=False),
        sides.theirs("Ollama", lambda number: through_ollama(ollama, "large", items(number), tokens)),
        sides.theirs("bare", lambda number: bare.together(items(number), tokens, endless=False)),
        sides.theirs("reading", lambda number: bare.together(items(number + bench.runs), 1)),
    )
    work = f"{count} natural answer{'s' * (count > 1)} on SmolLM2-1.7B Q8_0"
    yield near(work, "Ollama", other, ours, 1) if count == 1 else faster(work, "Ollama", other, ours, 2.5)
    yield beside_bare(alone, ours)
    yield sides.profile(alone, reading)
    yield sides.tokens()


def reload(bench):
    """The cycle of LLM, sampler, LLM. The file is in the system's cache for every side."""
    (model, path), sides = bench.model("large.gguf"), Sides(bench)
    hello = [("Hello.", None)]

    def evict():
        """So that each side starts on an empty machine."""
        bench.comfy.unload()
        ollama.empty()

    def ours(number):
        evict()
        return bench.ours(model, ["Hello."], 1)[0]

    def bare(number):
        evict()
        start = time.perf_counter()
        with BareLlamaServer(path, 16) as server:
            server.together(hello, 1)
            return time.perf_counter() - start

    def other(number):
        evict()
        return sides.theirs("Ollama", lambda number: through_ollama(ollama, "large", hello, 1))(number)

    with Ollama(bench.scratch) as ollama:
        ollama.create("large", path.resolve(), more=CHATML)
        ours(0)
        mine, alone, theirs = bench.medians(ours, bare, other)
    figures = f"{alone:.2f} s", f"{mine:.2f} s", f"{mine - alone:+.2f} s; Ollama takes {theirs:.2f} s"
    reached = "yes" if mine - alone <= 0.5 else "no"
    yield "First token after an eviction", "A bare llama-server, from cold", *figures, "0.5 s more at most", reached


def hybrid(bench):
    (bench.comfy.models / "LLM" / "hybrid").symlink_to(tiny.with_projector(tiny.qwen35).parent)
    counts = []
    for number in range(bench.runs):
        for question in ("What is this about?", "Name one thing in it."):
            [answer] = bench.ours("local:hybrid/model-F16.gguf", [question], 1, _colours(1)(number))[1]
        counts.append((answer["metadata"]["cached_tokens"], answer["metadata"]["input_tokens"]))
    reused, read = statistics.median_low(counts)
    figures = (
        f"{reused} of {read} tokens",
        f"{reused / read:.0%} reused",
        "90%",
        "yes" if reused >= 0.9 * read else "no",
    )
    yield "A second question about an image, a tiny Qwen3.5 GGUF", "", "", *figures


def _under_a_guide(topics):
    """Each run's guide is new to every side."""

    def for_run(number):
        rules = f"Guide {number}-{len(set(topics))}-{len(topics)}. " + f"Write like this: {PASSAGE}\n" * 8
        return [f"{rules}\nWrite a prompt for a picture of {topic}." for topic in topics]

    return for_run


_ONE_AND_EIGHT = (TOPICS[:1], TOPICS[:8], TOPICS[:1] * 8)  # one idea, eight ideas, and eight variations


def _reading_a_guide(bench, model, label):
    bench.ours(model, _under_a_guide(TOPICS[:8])("first"), 96, endless=False)  # loads it, with room for eight
    one, ideas, variations = bench.medians(
        *(Sides(bench).ours(model, _under_a_guide(topics), 1) for topics in _ONE_AND_EIGHT)
    )
    yield near(f"Reading a guide for eight ideas, {label}", "For one", one, ideas, 1.3)
    yield near("For eight variations", "For one", one, variations, 1.3)


def hybrid_guide(bench):
    """A tiny model reads in no time, so its tokens are counted too."""
    (bench.comfy.models / "LLM" / "guided-hybrid").symlink_to(tiny.with_projector(tiny.qwen35).parent)
    model = "local:guided-hybrid/model-F16.gguf"
    yield from _reading_a_guide(bench, model, "a tiny Qwen3.5")

    def tokens_read(topics):
        _, answers = bench.ours(model, _under_a_guide(topics)("counted"), 1)
        return sum(answer["metadata"]["input_tokens"] - answer["metadata"]["cached_tokens"] for answer in answers)

    one, *eights = map(tokens_read, _ONE_AND_EIGHT)
    for name, eight in zip(("ideas", "variations"), eights, strict=True):
        figures = str(one), str(eight), f"{eight / one:.2f}× the tokens", "1.3× at most"
        yield f"Tokens read for eight {name}", "For one", *figures, "yes" if eight <= 1.3 * one else "no"


def guide(bench):
    model, path = bench.model("large.gguf")
    sides = Sides(bench)

    def prompts(number):
        return _under_a_guide(TOPICS[:8])(f"{number}a")

    def items(number):
        return [(prompt, None) for prompt in prompts(number)]

    yield from _reading_a_guide(bench, model, "SmolLM2-1.7B")
    with Ollama(bench.scratch) as ollama:
        ollama.create("large", path.resolve(), more=CHATML)
        through_ollama(ollama, "large", [("Hello.", None)], 2)
        ours, other = bench.medians(
            sides.ours(model, prompts, 96, endless=False),
            sides.theirs("Ollama", lambda number: through_ollama(ollama, "large", items(number), 96)),
        )
    yield faster("Eight ideas under a guide of 700 tokens, SmolLM2-1.7B Q8_0", "Ollama", other, ours, 1.4)
    yield sides.tokens()


PARTS = {
    "uneven": uneven, "images": images, "gguf-images": gguf_images, "large": large, "reload": reload, "hybrid": hybrid,
    "guide": guide, "hybrid-guide": hybrid_guide,
}  # fmt: skip
