"""Qwen3.5 and Gemma 4 on the real Transformers engine, as tiny random models with their real templates."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import assets, tiny
from support.comfy import wait_for
from support.in_process import Running
from support.samples import colour, request, score

from resident_llm.backends.chat.scorer import Scorer
from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job, Video
from resident_llm.core.watcher import Watcher
from resident_llm.media.audio import clips_of
from resident_llm.media.images import image_from_array
from resident_llm.media.sound import Waveform

NOTES = " ".join(f"Box {number} is full." for number in range(20))


@pytest.fixture(scope="module")
def families():
    return {"qwen3.5": Running(tiny.qwen35()), "gemma4": Running(tiny.gemma4())}


@pytest.fixture(params=["qwen3.5", "gemma4"])
def family(families, request):
    return families[request.param]


def video(*names, times=(1.0, 3.0, 65.0, 67.0)):
    return Video(tuple(colour(name, (96, 64)) for name in names), times[: len(names)], 70.0)


def tone(pitch, seconds=1):
    return clips_of(Waveform(np.sin(np.arange(44_100 * seconds)[None] * pitch / 7000) / 2, 44_100), Watcher())


def test_changing_the_media_changes_the_logits(family):
    pairs = [
        ([colour("red")], [colour("blue")]),
        ([video("red", "red")], [video("red", "blue")]),
        ([video("red")], [video("blue")]),
    ]
    pairs.append(([colour("red"), video("red", "red")], [colour("red"), video("red", "blue")]))
    for first, second in pairs:
        before, changed, again = (family.first_logits(*media) for media in (first, second, first))
        assert np.abs(before - changed).max() > 1e-4 and np.array_equal(before, again)


def test_gemma_hears_all_of_a_long_sound(families):
    gemma = families["gemma4"]
    assert np.abs(gemma.first_logits(*tone(220)) - gemma.first_logits(*tone(1760))).max() > 1e-4
    assert gemma.seen(request("?", *tone(220, 40))).count("<|audio|>") == pytest.approx(40 * 25, abs=4)


def test_true_timestamps_reach_the_model_and_no_frame_is_sampled_away(families):
    asked = request("?", video("red", "red", "blue", "blue"))
    assert all(f"<{time} seconds>" in families["qwen3.5"].seen(asked) for time in ("2.0", "66.0"))
    assert all(time in families["gemma4"].seen(asked) for time in ("00:01", "00:03", "01:05", "01:07"))


@pytest.mark.parametrize("media", [(), (colour("red"),), (video("red", "blue"),)], ids=["text", "image", "video"])
def test_caching_and_batching_give_the_logits_of_plain_generate(family, media):
    document = NOTES * 3  # a shorter text after a picture counts as the question itself
    short, long = (
        request(f"{document}\n{question}", *media, max_new_tokens=count)
        for question, count in (("Why?", 2), ("And which of them is not?", 5))
    )
    plain = family.model.generate(
        **family.inputs(long), max_new_tokens=5, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    family.ask(short)
    [cached] = family.ask(long)
    assert cached.metadata["cached_tokens"] > 100
    assert cached.metadata["input_tokens"] == family.engine.count(family.engine.template.render(long.messages, False))
    assert np.allclose(family.logits[-1][0], plain.logits[-1][0], atol=1e-3)
    _, batched = family.ask(request(NOTES * 2, *media, max_new_tokens=2), long)
    assert batched.metadata["batch_size"] == 2 and len(family.logits[-1]) == 1
    assert np.allclose(family.logits[-1][0], plain.logits[-1][0], atol=1e-3)


@pytest.mark.parametrize("media", [(), (colour("red"),)], ids=["text", "image"])
def test_a_long_prompt_is_fed_in_slices_with_the_same_result(family, media):
    asked = request(f"Long. {NOTES * 22}", *media, max_new_tokens=1)
    plain = family.model(**family.inputs(asked), logits_to_keep=1).logits[0, -1].detach()
    family.ask(asked)
    assert len(family.logits) == 3 and np.allclose(family.logits[-1][0], plain, atol=1e-3)


def test_scores_are_those_of_plain_forward_passes_with_the_images_encoded_once(family):
    questions, vocabulary = ["Is it red?", "Is it a small blue square?"], family.engine._vocabulary
    images = [colour("red", (96, 64)), colour("blue", (64, 160))]
    logits = np.array([[family.last_logits(request(asked, image)) for asked in questions] for image in images])
    answers = tuple({tiny.likeliest_word(vocabulary.tokenizer, row) for row in logits.reshape(4, -1)})
    encodings = []
    [tower] = (module for name, module in family.model.model.named_children() if name in ("visual", "vision_tower"))
    with tower.register_forward_hook(lambda *arguments: encodings.append(1)):
        family.ask(*(score(questions, answers, image) for image in images), handler=Scorer)
    batched = np.array([batch.numpy() for batch in family.logits if len(batch) == 2][1:]).swapaxes(0, 1)
    assert len(encodings) == 1 and any(np.allclose(batched, order, atol=1e-4) for order in (logits, logits[::-1]))


def test_a_batch_that_runs_out_of_memory_backs_off_and_gives_the_same_answers():
    import torch

    running = Running(tiny.qwen35())
    requests = [request(f"Count to {number}.", max_new_tokens=4, temperature=1.0, seed=number) for number in range(6)]
    expected = [running.ask(asked)[0].response for asked in requests]

    def run_out(module, inputs):
        if len(inputs[0]) > 2 and len(running.logits) > 1:
            raise torch.OutOfMemoryError("out of memory")

    with running.model.lm_head.register_forward_pre_hook(run_out):
        results = running.ask(*requests)
    assert [result.response for result in results] == expected
    assert max(result.metadata["batch_size"] for result in results) <= 2
    wait_for(lambda: not running.engine._scheduler._admitted)  # the last answer comes just before its batch ends
    assert {result.metadata["batch_size"] for result in running.ask(*requests)} == {6}


@pytest.mark.parametrize("media", [(), (colour("red"),)], ids=["text", "image"])
def test_reasoning_on_and_off(family, media):
    is_gemma = family.engine.template.reasoning.name == "gemma"
    # Biases make a random Gemma open and close its channel. Qwen's template opens the thought itself.
    nudges = (
        {
            "logit_bias": ((100, 100), (45518, 99.5), (1000, 98.9), (1001, 98.7), (101, 98.5), (1002, 98.3)),
            "frequency_penalty": 2.0,
        }
        if is_gemma
        else {}
    )
    [on] = family.ask(
        request(
            "Why?",
            *media,
            reasoning=True,
            max_new_tokens=6 if is_gemma else 8,
            reasoning_budget=6 if is_gemma else 0,
            **nudges,
        )
    )
    assert on.reasoning and on.response and on.metadata["reasoning_tokens"] == 4
    off = request("Why?", *media, max_new_tokens=8)
    assert family.seen(off).endswith("<|channel>thought\n<channel|>" if is_gemma else "<think>\n\n</think>\n\n")
    [result] = family.ask(off)
    assert result.response and not result.reasoning and result.metadata["reasoning_tokens"] == 0


def test_a_schema_holds_after_reasoning(families):
    [result] = families["qwen3.5"].ask(
        request("Pick.", reasoning=True, schema='{"enum": ["yes", "no"]}', max_new_tokens=24)
    )
    assert result.reasoning and result.response in ('"yes"', '"no"')


@pytest.fixture(scope="module")
def smolvlm():
    return Running(assets.snapshot("smolvlm-256m"))


@settings(max_examples=25)
@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 6), st.sampled_from([64, 300, 1024]))
@example(1, 1, 3, 1024)
@example(4000, 8, 3, 1024)
@example(1, 3000, 1, 64)
def test_every_image_shape_gives_a_valid_model_input(families, smolvlm, height, width, channels, side):
    asked = request("?", image_from_array(np.zeros((height, width, channels), np.uint8), side))
    qwen, gemma, smol = (running.inputs(asked) for running in (*families.values(), smolvlm))
    assert 0 < qwen["image_grid_thw"][0, 1:].max() * 16 <= side + 32
    assert 0 < int((gemma["input_ids"] == 258_880).sum()) <= max(70, side**2 // 48**2)
    assert 0 < smol["pixel_values"].shape[1] <= (5 if side == 1024 else 1)


def test_image_token_bounds_are_applied():
    running = Running(tiny.qwen35(), min_image_tokens=100, max_image_tokens=200)
    counts = [
        running.seen(request("?", colour("red", (side, side), 2048))).count("<|image_pad|>") for side in (64, 2000)
    ]
    assert all(100 <= count <= 200 for count in counts)


@pytest.mark.parametrize("quantization", ["none", "8bit", "4bit"])
def test_the_default_family_runs_through_the_whole_pipeline(pipeline, quantization):
    job = Job(str(tiny.qwen35()), ModelOptions("transformers", quantization=quantization))
    [result] = pipeline.answer(job, [request("?", colour("red"), video("red", "blue"), max_new_tokens=3)], Watcher())
    assert (result.metadata["image_count"], result.metadata["video_frame_count"], result.metadata["output_tokens"]) == (
        1,
        2,
        3,
    )
    assert result.metadata["quantization"] == (None if quantization == "none" else quantization)
