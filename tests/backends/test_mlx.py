"""What the MLX engines do beyond the conformance suite, on the real libraries."""

import os
import sys

import numpy as np
import pytest
from support import ROOT, assets, mlx_models, tiny
from support.samples import colour, request, score

from resident_llm.core import hardware
from resident_llm.core.errors import UnsupportedError
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import load_settings
from resident_llm.core.values import Device, Job, Video
from resident_llm.core.watcher import Watcher
from resident_llm.hosting import Host
from resident_llm.media.audio import clips_of
from resident_llm.media.sound import Waveform
from resident_llm.pipeline import Pipeline
from resident_llm.planning.demand import Demand

pytestmark = pytest.mark.extra_engine
TARGET = "tests/Qwen3-4B-tiny"  # named so that mlx-dspark's own registry finds its drafters
DRAFTERS = {"dspark": "deepseek-ai/dspark_qwen3_4b_block7", "dflash": "z-lab/Qwen3-4B-DFlash-b16"}


@pytest.fixture(scope="module")
def models():
    return mlx_models.built()


@pytest.fixture
def commits(models, hub):
    folders = {TARGET: "target", "tests/unregistered": "target", **{name: mode for mode, name in DRAFTERS.items()}}
    return {
        name: hub.add(name, {path.name: path.read_bytes() for path in (models / folder).iterdir()})
        for name, folder in folders.items()
    }


def ask(pipeline, model, asked, engine="mlx-vlm", **options):
    return pipeline.answer(Job(str(model), ModelOptions(engine, precision="float32", **options)), [asked], Watcher())[0]


@pytest.mark.parametrize(
    "mode", ["dspark", *(pytest.param(mode, marks=pytest.mark.full) for mode in ("dflash", "lookup"))]
)
def test_speculation_equals_plain_greedy_and_keeps_to_the_limit(commits, pipeline, hub, mode):
    requests = [request("Go on.", max_new_tokens=count) for count in (1, 2, 3, 7, 120)]
    plain = [ask(pipeline, TARGET, asked).response for asked in requests]
    results = [ask(pipeline, TARGET, asked, "mlx-dspark", speculative=mode) for asked in requests]
    assert [result.response for result in results] == plain
    assert [result.metadata["output_tokens"] for result in results] == [1, 2, 3, 7, 120]
    metadata = results[-1].metadata
    assert 0 < metadata["draft_acceptance"] < 1  # some drafts were accepted, and some rejected
    assert (metadata["drafter"], metadata["drafter_revision"]) == (DRAFTERS.get(mode), commits.get(DRAFTERS.get(mode)))
    pipeline.manager.unload()
    hub.requests.clear()
    assert ask(pipeline, TARGET, requests[3], "mlx-dspark", speculative=mode).response == plain[3]
    assert hub.requests == []


NOTES = "".join(f"Box {number} holds {number + 3} apples. " for number in range(30))


@pytest.mark.parametrize("mode", ["dspark", "dflash", "lookup", "recurrent"])
@pytest.mark.full
def test_speculation_reuses_a_document_and_answers_the_same(commits, pipeline, mode):
    model, mode = (tiny.qwen35(), "lookup") if mode == "recurrent" else (TARGET, mode)
    first, second = (request(f"{NOTES}\n{question}", max_new_tokens=20) for question in ("Why?", "How many?"))
    cold = ask(pipeline, model, second, "mlx-dspark", speculative=mode)
    pipeline.manager.unload()
    ask(pipeline, model, first, "mlx-dspark", speculative=mode)
    warm = ask(pipeline, model, second, "mlx-dspark", speculative=mode)
    assert cold.metadata["cached_tokens"] == 0 and warm.metadata["cached_tokens"] > 200
    assert (warm.response, warm.metadata["draft_acceptance"]) == (cold.response, cold.metadata["draft_acceptance"])


@pytest.mark.parametrize("start", ["", NOTES], ids=["apart", "sharing"])
def test_items_join_a_running_batch_and_answer_the_same(commits, pipeline, monkeypatch, start):
    monkeypatch.setenv("RESIDENT_LLM_BATCH_SIZE", "2")
    job = Job(TARGET, ModelOptions("mlx-vlm", precision="float32"))
    requests = [request(f"{start}\n{'Go on. ' * at}?", max_new_tokens=n) for at, n in enumerate((80, 3, 5, 4, 6))]
    outcomes = list(pipeline.run(job, requests, Watcher()))
    assert outcomes[-1].item == 0
    # Either of the first two may reach the engine first, and that one reads the start.
    reused = [outcome.metadata["cached_tokens"] > 200 for outcome in outcomes]
    assert reused.count(True) == (len(requests) - 1 if start else 0), reused
    pipeline.manager.unload()
    assert all(outcome.response == ask(pipeline, TARGET, requests[outcome.item]).response for outcome in outcomes)


@pytest.mark.full
def test_rows_share_an_image_only_if_it_is_the_same(pipeline):
    job = Job(str(tiny.qwen35()), ModelOptions("mlx-vlm", precision="float32"))
    requests = [request("What is this?", colour(name), max_new_tokens=8) for name in ("red", "red", "blue")]
    results = pipeline.answer(job, requests, Watcher())
    assert [result.metadata["cached_tokens"] > 60 for result in results] == [False, True, False]
    pipeline.manager.unload()
    assert [result.response for result in results] == [
        ask(pipeline, tiny.qwen35(), asked).response for asked in requests
    ]


def test_without_a_drafter_it_looks_up(commits, pipeline):
    assert ask(pipeline, "tests/unregistered", request("Go on."), "mlx-dspark").metadata["speculative"] == "lookup"
    with pytest.raises(UnsupportedError, match="No dflash drafter"):
        ask(pipeline, "tests/unregistered", request("Go on."), "mlx-dspark", speculative="dflash")


class Mac(Host):
    def devices(self):
        cpu = hardware.devices()[-1]
        return Device("mps", "Apple Silicon", cpu.total), cpu


@pytest.fixture
def mac():
    made = Pipeline(Mac())
    yield made
    made.manager.unload()


def test_auto_speculates_then_stays_on_mlx_vlm_with_one_copy(commits, mac):
    text, needs_vlm = request("Go on.", max_new_tokens=4), request("Pick.", schema='{"enum": [1]}')
    runs = [
        ask(mac, TARGET, asked, "auto", device="cpu").metadata for asked in (text, needs_vlm, text, needs_vlm, text)
    ]
    assert [(run["engine"], run["cache_hit"]) for run in runs] == [
        ("mlx-dspark", False),
        ("mlx-vlm", False),
        *[("mlx-vlm", True)] * 3,
    ]
    assert (
        "drafter is registered and fits" in runs[0]["engine_reason"]
        and "does not take a schema" in runs[1]["engine_reason"]
    )
    assert all(len(run["resident_models"]) == 1 for run in runs)


def test_a_drafter_that_nobody_asked_for_does_not_fail_the_run(commits, models, hub, mac):
    files = {path.name: path.read_bytes() for path in (models / "dspark").iterdir()}
    hub.add(DRAFTERS["dspark"], {**files, "model.safetensors": (models / "dflash" / "model.safetensors").read_bytes()})
    metadata = ask(mac, TARGET, request("Go on.", max_new_tokens=4), "auto", device="cpu").metadata
    assert metadata["engine"] == "mlx-vlm" and "not available" in metadata["engine_reason"]


def test_a_local_model_fetches_no_drafter_unasked(commits, models, hub, mac, tmp_path):
    (local := tmp_path / "Qwen3-4B-mine").symlink_to(models / "target")
    metadata = ask(mac, local, request("Go on.", max_new_tokens=4), "auto", device="cpu").metadata
    assert "only with engine on mlx-dspark" in metadata["engine_reason"] and hub.requests == []


def test_a_drafter_counts_in_admission(commits, mac):
    planner = mac.planning.planner(load_settings(), Watcher())

    def plan(**options):
        job = Job(TARGET, ModelOptions(device="cpu", precision="float32", **options))
        return planner.best(planner.inspect(job), Demand(job.options, tokens=4096))

    drafted, bare = plan(), plan(speculative="off")
    assert drafted.memory - bare.memory == drafted.choice.drafter.size
    tight = plan(memory_reserve_gib=(drafted.choice.device.total - bare.memory - 1000) / 2**30)
    assert tight.choice.engine.name == "mlx-vlm" and "does not fit" in tight.reason


@pytest.mark.full
def test_an_mlx_quantised_checkpoint_answers(models, pipeline):
    result = ask(pipeline, models / "smollm2-8bit", request("What is the capital of France?", max_new_tokens=7))
    assert "Paris" in result.response and result.metadata["quantization"] == "8bit"


@pytest.mark.parametrize("family", [tiny.qwen35, tiny.gemma4])
@pytest.mark.full
def test_the_large_families_take_their_media_and_count_it_as_transformers_does(pipeline, family):
    # Not smaller: the two libraries have different floors, to which they scale a clip up.
    video = Video((colour("red", (320, 256)), colour("blue", (320, 256))), (1.0, 130.0), 140.0)
    cases = (
        [(), (colour("red"),), (video,)]
        if family is tiny.qwen35
        else [(), (colour("red"),), clips_of(Waveform(np.ones((1, 16_000)) / 4, 16_000), Watcher())]
    )
    counts = {
        engine: [
            ask(pipeline, family(), request("Why?", *media, max_new_tokens=2), engine).metadata["input_tokens"]
            for media in cases
        ]
        for engine in ("transformers", "mlx-vlm")
    }
    assert counts["mlx-vlm"] == counts["transformers"]
    assert (
        ask(pipeline, family(), request("Why?", video, colour("red"), max_new_tokens=2)).metadata["video_frame_count"]
        == 2
    )


@pytest.mark.full
@pytest.mark.parametrize("family", [tiny.qwen35, tiny.gemma4])
def test_the_large_families_score_as_on_transformers(pipeline, family):
    """Their positions and recurrent states have to survive the branching."""
    image, questions = colour("red", (320, 256)), ["Is it red?", "Is it a small blue square?"]
    answers = tuple({ask(pipeline, family(), request(asked, image, max_new_tokens=1)).response for asked in questions})
    ours, theirs = (
        ask(pipeline, family(), score(questions, answers, image), engine).scores.probabilities
        for engine in ("mlx-vlm", "transformers")
    )
    assert np.allclose(ours, theirs, rtol=0.02, atol=0)


def test_the_reasoning_budget_holds(pipeline):
    result = ask(pipeline, tiny.qwen35(), request("Why?", reasoning=True, max_new_tokens=8, reasoning_budget=3))
    assert result.reasoning and result.response and result.metadata["reasoning_tokens"] == 3


@pytest.mark.full
def test_smolvlm2_takes_a_video(pipeline):
    asked = request("What colour is this video?", Video((colour("red"),), (0.0,), 1.0), max_new_tokens=10)
    assert "red" in ask(pipeline, "smolvlm2-256m", asked).response.lower()


@pytest.mark.full
def test_llm_generate_answers_through_mlx(comfy):
    graph = {"options": comfy.node("ResidentLLMModelOptions", engine="mlx-vlm", precision="float32")}
    [answer] = comfy.ask(
        graph,
        prompt="What is the capital of France?",
        model="smollm2-135m",
        model_options=["options", 0],
        max_new_tokens=8,
    )
    assert "Paris" in answer["response"] and answer["metadata"]["engine"] == "mlx-vlm"


TUNING = """
import runpy, sys
from unittest import mock
runpy.run_path(sys.argv[1] + "/__main__.py")["_register_pack"]()
import mlx.core as mx
from resident_llm.backends.mlx import dspark
from resident_llm.core.values import Device, LoadSpec
fields = {"speculative": "dspark", "drafter": sys.argv[2] + "/dspark", "precision": "float32", "memory": 1000}
with mock.patch.object(mx, "set_wired_limit", side_effect=print):
    for label in sys.argv[3:]:
        engine = dspark.load(LoadSpec("", label, sys.argv[2] + "/target", Device("cpu", "", 0), **fields))
        print(*engine._tuning.values())
    mx.set_wired_limit(10**12)
"""


def test_drafts_are_tuned_as_the_library_does_and_no_more_is_wired_than_was_planned(models, tmp_path):
    words = (os.environ.get("RESIDENT_LLM_MLX_PYTHON", sys.executable), "-c", TUNING, ROOT, models)
    said = assets.run(*words, TARGET, "mlx-community/Qwen3.8-27B-4bit", env={**os.environ, "HOME": str(tmp_path)})
    *_, (cap, dense), (_, hybrid), (wired,) = (line.split() for line in said.splitlines())
    assert (dense, hybrid, wired) == ("True", "False", "1000") and int(cap) > 0
    [measured] = (tmp_path / ".cache" / "mlx_dspark").iterdir()
    assert "|Qwen3-4B-tiny-float32|" in measured.read_text()


ENCODINGS = """
import runpy, sys
runpy.run_path(sys.argv[1] + "/__main__.py")["_register_pack"]()
from resident_llm.backends.mlx import vlm
from resident_llm.core.values import Device, Image, LoadSpec, Message, Text
engine = vlm.load(LoadSpec("", "tiny", sys.argv[2], Device("cpu", "", 0), precision="float32"))
tower = type(engine._model.vision_tower)
encode = tower.__call__
tower.__call__ = lambda *arguments, **options: print("encoded") or encode(*arguments, **options)
for before, file in zip(sys.argv[3::2], sys.argv[4::2]):
    picture = Image(open(file, "rb").read(), 64, 64)
    inputs = engine._encode(engine.template.render([Message("user", (Text(before), picture))], False))
    embedded = engine._model.get_input_embeddings(inputs.pop("input_ids"), inputs.pop("pixel_values"), **inputs)
    print(round(embedded.inputs_embeds[0, -12:].abs().sum().item(), 3))
"""


@pytest.mark.parametrize("family", [tiny.qwen35, pytest.param(tiny.gemma4, marks=pytest.mark.full)])
def test_a_picture_is_encoded_once_whatever_comes_before_it(family, tmp_path):
    red, blue = tmp_path / "red.png", tmp_path / "blue.png"
    for file in (red, blue):
        file.write_bytes(colour(file.stem, (64, 64)).png)
    words = (os.environ.get("RESIDENT_LLM_MLX_PYTHON", sys.executable), "-c", ENCODINGS, ROOT, family())
    said = assets.run(*words, "Look.", red, "Write a prompt.", red, "Look.", blue).splitlines()[-5:]
    first, again, other = said[1], said[2], said[4]
    assert said == ["encoded", first, again, "encoded", other] and first == again != other
