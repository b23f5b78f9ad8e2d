"""How much sooner a second question about the same document or picture is answered, on each engine."""

import os

from speed import SMALL_VISION, document

from resident_llm.core import hardware

_QUESTIONS = ("What is this about?", "Name one thing in it.")
_DOCUMENT_TARGET, _PICTURE_TARGET = 15, 4


def _row(bench, engine, model, *, with_picture=False):
    """By the whole node's time for an answer of one token."""

    def first_token(prompt, colours=None):
        seconds, [answer] = bench.ours(model, [prompt], 1, colours, endless=False, engine=engine)
        return seconds, answer["metadata"]

    def pair(number):
        text = "" if with_picture else document(number, 75 if bench.random_weights else 219) + "\n"
        return [first_token(text + question, [(number % 256, 9, 9)] * with_picture) for question in _QUESTIONS]

    first_token("Hello.")
    pairs = sorted((pair(next(bench.fresh)) for _ in range(bench.runs)), key=lambda both: both[0][0] / both[1][0])
    bench.unload()
    (first, about_first), (second, about_second) = pairs[(len(pairs) - 1) // 2]
    about = "a picture" if with_picture else f"{about_first['input_tokens']:,} tokens"
    read = about_second["input_tokens"] - (about_second["cached_tokens"] or 0)
    profile = f"{about_second['generation_seconds']:.2f} s of it in the engine, which reads {read} tokens"
    target = _PICTURE_TARGET if with_picture else _DOCUMENT_TARGET
    return (
        f"A second question on {about}, {engine} {about_first['precision'] or ''}",
        "The first",
        f"{first:.2f} s",
        f"{second:.2f} s, {profile}",
        f"{first / second:.1f}× as soon",
        f"{target}×",
        "yes" if first / second >= target else "no",
    )


def second_question(bench):
    plain = bench.model("smollm2-135m")[0]
    yield _row(bench, "transformers", plain)
    if not bench.random_weights:
        for engine in ("llama.cpp", "llama-cpp-python"):
            yield _row(bench, engine, bench.model("smollm2-Q8_0.gguf")[0])
        yield _row(bench, "transformers", bench.model("smolvlm-256m")[0], with_picture=True)
        yield _row(bench, "llama.cpp", bench.model(SMALL_VISION)[0], with_picture=True)


def on_other_engines(bench):
    for engine, variable in (("mlx-vlm", "MLX"), ("mlx-dspark", "MLX"), ("vllm", "VLLM")):
        if os.environ.get(f"RESIDENT_LLM_{variable}_PYTHON") or (variable == "MLX" and hardware.is_apple_silicon()):
            yield _row(bench, engine, bench.model("smollm2-135m")[0])


PARTS = {"second-question": second_question, "other-engines": on_other_engines}
