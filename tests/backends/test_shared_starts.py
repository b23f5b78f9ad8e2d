"""A guide or an image that several requests begin with is read once, and kept for the next run."""

from dataclasses import replace

import pytest
from support import assets, llama_builds, tiny
from support.samples import colour, request

from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job, Message, Text
from resident_llm.core.watcher import Watcher
from resident_llm.tasks.verify import yes_or_no

GUIDE = (Message("system", (Text("".join(f"Rule {number} is to be brief. " for number in range(60))),)),)
EXTRA = pytest.mark.extra_engine
SLOW = [EXTRA, pytest.mark.full]


@pytest.fixture(
    params=[
        "wheel",
        "transformers-hybrid",
        pytest.param("program", marks=SLOW),
        pytest.param("program-hybrid", marks=EXTRA),
        pytest.param("mlx-hybrid", marks=SLOW),
    ]
)
def job(request, monkeypatch):
    engine, _, is_hybrid = request.param.partition("-")
    if engine == "program":
        monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", str(llama_builds.cpu() / "llama-server"))
    if engine in ("transformers", "mlx"):
        return Job(str(tiny.qwen35()), ModelOptions(engine.replace("mlx", "mlx-vlm"), precision="float32"))
    model = tiny.with_projector(tiny.qwen35) if is_hybrid else assets.gguf_folder() / "smolvlm-Q8_0.gguf"
    return Job(str(model), ModelOptions("llama.cpp"))


def idea(text, *media, seed=0):
    return request(f"Idea: {text}\nWrite it.", *media, history=GUIDE, max_new_tokens=4, seed=seed)


def read(pipeline, job, requests):
    """How many times the longest of the prompts was read, in all."""
    metadata = [result.metadata for result in pipeline.answer(job, requests, Watcher())]
    tokens = sum(entry["input_tokens"] - entry["cached_tokens"] for entry in metadata)
    return tokens / max(entry["input_tokens"] for entry in metadata)


def test_a_guide_is_read_once_for_ideas_and_variations_and_not_in_the_next_run(pipeline, job):
    assert 1 <= read(pipeline, job, [idea(f"{number} foxes") for number in range(4)]) < 1.3
    assert read(pipeline, job, [idea("a heron", seed=seed) for seed in range(4)]) < 0.3
    assert read(pipeline, job, [idea("a boat")]) < 0.1
    pipeline.manager.unload()
    assert 1 <= read(pipeline, job, [idea("a heron", seed=seed) for seed in range(4)]) < 1.3
    assert read(pipeline, job, [idea(f"{number} owls") for number in range(4)]) < 0.3


def test_an_image_is_read_once_and_never_for_another(pipeline, job):
    red, blue = colour("red", (512, 512)), colour("blue", (512, 512))
    questions = ("Name the colour of this image.", "What colour is this image? Answer with one word.")
    mixed = [request(text, image, history=GUIDE, max_new_tokens=4) for image in (red, blue) for text in questions]
    assert read(pipeline, job, [idea("a kite", red, seed=seed) for seed in range(4)]) < 1.3
    together = [result.response for result in pipeline.answer(job, mixed, Watcher())][1::2]
    if "smolvlm" in job.model:  # in 8 bits, a batch rounds differently each time, so only the meaning repeats
        assert "red" in together[0].lower() and "blue" in together[1].lower()
    else:
        pipeline.manager.unload()
        assert together == [pipeline.answer(job, [asked], Watcher())[0].response for asked in mixed[1::2]]


def test_idle_slots_give_way_to_an_image(pipeline):
    """The server makes room for text by itself, but fails an image that does not fit."""
    job = Job(str(assets.gguf_folder() / "smolvlm-Q8_0.gguf"), ModelOptions("llama.cpp"))
    [first, *_] = pipeline.answer(job, [request("Hello.", max_new_tokens=1)] * 4, Watcher())
    [resident] = pipeline.manager.residents()
    quarter = resident.spec.context // 4 - 20
    job = replace(job, options=replace(job.options, context_length=first.metadata["context_length"]))
    pipeline.answer(job, [request(f" {letter}" * quarter, max_new_tokens=1) for letter in "abcd"], Watcher())
    asked = request("What colour is this image?", colour("red"), colour("red"), max_new_tokens=12)
    [result] = pipeline.answer(job, [asked], Watcher())
    assert result.metadata["cache_hit"] and "red" in result.response.lower()


@pytest.mark.parametrize("job", ["wheel", pytest.param("program-hybrid", marks=EXTRA)], indirect=True)
def test_a_caption_and_its_follow_up_share_one_reading_of_the_picture(pipeline, job, monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_BATCH_SIZE", "2")  # so that further pictures wait for the slots
    pictures = [colour(name, (512, 512)) for name in ("red", "green", "blue")]
    captioned = set()

    def follow_up(outcome):
        if outcome.item in captioned:
            return outcome
        captioned.add(outcome.item)
        if "smolvlm" in job.model:
            return yes_or_no([pictures[outcome.item]], ["Is it red?"])
        return request("Is it red?", pictures[outcome.item], max_new_tokens=1)  # random weights say neither yes nor no

    captions = [replace(request("Describe it.", one, max_new_tokens=4), has_a_follow_up=True) for one in pictures]
    counts = [result.metadata for result in pipeline.run(job, captions, Watcher(), review=follow_up)]
    assert [entry["cached_tokens"] > 0.7 * entry["input_tokens"] for entry in counts] == [True] * 3


@pytest.mark.parametrize(
    "job", [pytest.param("wheel", marks=pytest.mark.full), pytest.param("program-hybrid", marks=EXTRA)], indirect=True
)
def test_pictures_that_were_looked_at_under_a_guide_are_not_read_again_for_their_variations(pipeline, job):
    pictures = [colour(name, (512, 512)) for name in ("red", "blue")]
    looks = [request("Describe it.", one, history=GUIDE, max_new_tokens=4) for one in pictures]
    pipeline.answer(job, [replace(one, guide_messages=1, has_a_follow_up=True) for one in looks], Watcher())
    takes = [replace(idea(f"take {take}", one), guide_messages=1) for take in range(2) for one in pictures]
    counts = [result.metadata for result in pipeline.answer(job, takes, Watcher())]
    assert max(entry["input_tokens"] - entry["cached_tokens"] for entry in counts) < 40  # a picture has 64 or more
