"""Each family of the catalogue sees, as a tiny random model of its real architecture, in both formats."""

import pytest
from support import llama_builds, tiny
from support.samples import colour, request

from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher

pytestmark = pytest.mark.parametrize("family", [tiny.qwen35, tiny.qwen3_vl, tiny.gemma4, tiny.joycaption])


def require_sight(pipeline, job, engine):
    """Random weights say nonsense, but other nonsense about another image."""
    asked = [request("What is this?", colour(name, (96, 96)), max_new_tokens=12) for name in ("red", "blue", "red")]
    results = [pipeline.answer(job, [one], Watcher())[0] for one in asked]
    red, blue, again = (result.response for result in results)
    assert red and red == again != blue
    assert (results[0].metadata["engine"], results[0].metadata["image_count"]) == (engine, 1)


def test_as_safetensors(pipeline, family):
    require_sight(pipeline, Job(str(family()), ModelOptions("transformers")), "transformers")


@pytest.mark.extra_engine
def test_as_a_gguf_with_its_projector(pipeline, family, monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", str(llama_builds.cpu() / "llama-server"))
    require_sight(pipeline, Job(str(tiny.with_projector(family))), "llama.cpp")
