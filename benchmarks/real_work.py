"""Uneven answers, captions on Transformers, and what a model that cannot rewind reads again."""

import statistics
import time

from baselines import PlainTransformers
from speed import PASSAGE, TOPICS, faster, near, picture
from support import tiny

_CAPTION = "Describe this image in detail."


def _ours(bench, model, prompts, tokens, colours=lambda number: None, **options):
    """A side, which is a function of a run's number."""
    return lambda number: bench.ours(model, prompts(number), tokens, colours(number), **options)[0]


def _colours(count):
    return lambda number: [(index * 15, number * 37 % 256, 128) for index in range(count)]


def uneven(bench):
    model = bench.model("smollm2-135m")[0]

    def prompts(number):
        return [f"{number}-{at}. Write at length about {TOPICS[at % 16]}." for at in range(64)]

    bench.ours(model, ["Hello."] * 2, 4, engine="transformers")
    lengths = ([44] * 64, [240 if at % 8 == 7 else 16 for at in range(64)])
    even, mixed = bench.medians(*(_ours(bench, model, prompts, tokens, engine="transformers") for tokens in lengths))
    yield near("64 prompts, every eighth 240 tokens and the rest 16", "The same tokens, spread evenly", even, mixed, 2)


def images(bench):
    (model, folder), times = bench.model("smolvlm-256m"), {}
    types = ("float32", "bfloat16")
    [answer] = bench.ours(model, [_CAPTION], 1, _colours(1)(0), engine="transformers")[1]
    default = answer["metadata"]["precision"]
    for precision in ("auto", *(other for other in types if other != default)):  # one copy is loaded at a time
        options = {"engine": "transformers", "precision": precision}
        bench.ours(model, [_CAPTION], 4, _colours(2)(1), **options)
        runs = (_ours(bench, model, lambda number: [_CAPTION], 64, _colours(count), **options) for count in (8, 16))
        times[precision] = bench.medians(*runs)
    for at, count in enumerate((8, 16)):
        [other] = (f"{name} takes {seconds[at]:.2f} s" for name, seconds in times.items() if name != "auto")
        best = min(seconds[at] for seconds in times.values())
        yield near(
            f"{count} captions in the default {default}", f"The best type; {other}", best, times["auto"][at], 1.1
        )
    plain = PlainTransformers(folder, True, "float32")
    plain.loop([(_CAPTION, picture((0, 0, 0)))], 4)

    def looped(number):
        start = time.perf_counter()
        plain.loop([(_CAPTION, picture(colour)) for colour in _colours(16)(number)], 64)
        return time.perf_counter() - start

    [loop] = bench.medians(looped)
    target = 3 if default == "bfloat16" else 2.3
    yield faster("16 captions, 64 tokens each, transformers", "The plain float32 loop", loop, times["auto"][1], target)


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
        *(_ours(bench, model, _under_a_guide(topics), 1) for topics in _ONE_AND_EIGHT)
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


PARTS = {"uneven": uneven, "images": images, "hybrid": hybrid, "hybrid-guide": hybrid_guide}
