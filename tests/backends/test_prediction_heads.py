"""A model's own prediction head, asked for or on trial, and a second question to a model that cannot rewind."""

import json
import shutil

import pytest
from support import llama_builds, tiny
from support.samples import colour, request

from resident_llm.core.errors import UnsupportedError
from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher

pytestmark = pytest.mark.extra_engine
REQUESTS = [request("Go on.", max_new_tokens=count) for count in (1, 2, 60)]


@pytest.fixture(autouse=True)
def fast_engine(monkeypatch):
    if llama_builds.ARE_MADE:
        monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", str(llama_builds.cpu() / "llama-server"))


def drafted_and_the_same(pipeline, model, **options):
    def answers(mode):
        job = Job(str(model), ModelOptions(speculative=mode, **options))
        return [pipeline.answer(job, [asked], Watcher())[0] for asked in REQUESTS]

    plain, drafted = answers("off"), answers("mtp")
    assert [result.response for result in drafted] == [result.response for result in plain]
    assert [result.metadata["output_tokens"] for result in drafted] == [1, 2, 60]
    assert 0 < drafted[-1].metadata["draft_acceptance"] < 1 and drafted[-1].metadata["speculative"] == "mtp"
    return drafted[-1].metadata


def test_a_ggufs_own_head(pipeline):
    assert drafted_and_the_same(pipeline, tiny.ggufs_with_head() / "whole-F32.gguf")["drafter"] is None


def test_a_gguf_with_a_head_also_runs_without_the_fast_engine(pipeline, monkeypatch):
    monkeypatch.delenv("RESIDENT_LLM_LLAMA_SERVER", raising=False)
    [result] = pipeline.answer(Job(str(tiny.unmerged_gguf_with_head())), REQUESTS[-1:], Watcher())
    assert result.metadata["engine_version"].startswith("xllamacpp") and result.metadata["output_tokens"] == 60


def test_a_head_beside_it_is_pinned_counted_and_fetched_only_when_asked_for(pipeline, hub, home):
    files = {name: (tiny.ggufs_with_head() / name).read_bytes() for name in ("m-F32.gguf", "mtp-m-F32.gguf")}
    commit = hub.add("a/b", files)
    pipeline.answer(Job("a/b"), REQUESTS[:1], Watcher())
    [plain] = pipeline.manager.residents()
    assert not list(home.rglob("mtp-*.gguf"))
    metadata = drafted_and_the_same(pipeline, "a/b")
    [drafted] = pipeline.manager.residents()
    assert (metadata["drafter"], metadata["drafter_revision"]) == ("a/b", commit)
    three_states_a_slot = 3 * plain.spec.slots * 3 * 4 * 64 * 32  # three layers, in float32
    assert drafted.claim.at_load - plain.claim.at_load == len(files["mtp-m-F32.gguf"]) + three_states_a_slot


@pytest.mark.skipif(not llama_builds.ARE_MADE, reason="only a llama-server program tries a head")
def test_by_default_a_head_is_timed_once_and_used_if_it_gained(pipeline, home):
    shared = "Crate 7 holds comets, and crate 9 holds owls. " * 20
    batch = [request(shared + question, max_new_tokens=40) for question in ("Go on.", "Why?", "Go on, then.")]

    def from_cold(mode="auto"):
        pipeline.manager.unload()
        job = Job(str(tiny.ggufs_with_head() / "whole-F32.gguf"), ModelOptions(speculative=mode))
        results = pipeline.answer(job, batch, Watcher())
        return results[0].metadata["speculative"], [result.response for result in results]

    _, plain = from_cold("off")
    assert not (home / "head-trials").exists()
    first = from_cold()
    [trial] = (home / "head-trials").iterdir()
    record = json.loads(trial.read_text())
    assert record["gain"] > 0 and first == ("mtp" if record["gain"] >= 1.2 else "lookup", plain)
    for gain, mode in ((1.5, "mtp"), (1.1, "lookup")):
        trial.write_text(json.dumps(record | {"gain": gain}))
        assert from_cold() == (mode, plain)
        assert json.loads(trial.read_text())["gain"] == gain


@pytest.mark.skipif(not llama_builds.ARE_MADE, reason="only a llama-server program tries a head")
def test_a_head_whose_trial_dies_is_tried_three_times_and_costs_no_answer(pipeline, tmp_path, monkeypatch):
    program, deaths = tmp_path / "llama-server", tmp_path / "deaths"
    program.write_text(
        f'#!/bin/sh\ncase "$*" in *draft-mtp*) echo >> "{deaths}"; kill -9 $$;; esac\n'
        f'exec "{llama_builds.cpu() / "llama-server"}" "$@"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", str(program))
    for so_far in (1, 2, 3, 3):
        pipeline.manager.unload()
        [result] = pipeline.answer(Job(str(tiny.ggufs_with_head() / "whole-F32.gguf")), REQUESTS[:1], Watcher())
        assert (result.metadata["speculative"], deaths.read_text().count("\n")) == ("lookup", so_far)


def test_a_head_drafts_after_a_picture(pipeline, tmp_path):
    for file in (
        tiny.ggufs_with_head() / "whole-F32.gguf",
        tiny.with_projector(tiny.qwen35).with_name("mmproj-F16.gguf"),
    ):
        shutil.copy(file, tmp_path)
    asked = [request("Go on.", colour("red", (256, 256)), max_new_tokens=40)]
    jobs = (Job(str(tmp_path / "whole-F32.gguf"), ModelOptions(speculative=mode)) for mode in ("off", "mtp"))
    [plain], [drafted] = (pipeline.answer(job, asked, Watcher()) for job in jobs)
    assert drafted.response == plain.response and drafted.metadata["draft_acceptance"] > 0


def test_a_model_with_no_head_says_so(pipeline):
    with pytest.raises(UnsupportedError, match="has no head for mtp"):
        pipeline.answer(Job(str(tiny.qwen35_gguf()), ModelOptions(speculative="mtp")), REQUESTS, Watcher())


def test_on_mlx(pipeline):
    drafted_and_the_same(pipeline, tiny.qwen35_with_head(), engine="mlx-vlm", precision="float32")
    job = Job(str(tiny.qwen35_with_head()), ModelOptions("mlx-vlm", precision="float32", speculative="mtp"))
    [result] = pipeline.answer(job, [request("Pick.", schema='{"enum": [1]}')], Watcher())
    assert result.response == "1" and "mtp does not apply" in " ".join(result.warnings)


@pytest.mark.parametrize("family", [tiny.qwen35, tiny.gemma4])
def test_a_second_question_about_an_image_reuses_it(pipeline, family):
    job, image = Job(str(tiny.with_projector(family))), colour("red", (512, 512))
    questions = ("What is this?", "Which colour has it?", "Is it large?")
    first, *later = (
        pipeline.answer(job, [request(question, image, max_new_tokens=4)], Watcher())[0] for question in questions
    )
    assert first.metadata["cached_tokens"] == 0
    assert all(result.metadata["input_tokens"] - result.metadata["cached_tokens"] < 25 for result in later)
    pipeline.manager.unload()
    assert (
        pipeline.answer(job, [request(questions[2], image, max_new_tokens=4)], Watcher())[0].response
        == later[1].response
    )
