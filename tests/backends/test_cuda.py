"""Admission and release on a real NVIDIA GPU, with random weights built on the spot."""

import pytest
from support.comfy import wait_for
from support.random_model import random_llama
from support.samples import request

from resident_llm.core import hardware
from resident_llm.core.errors import DoesNotFitError
from resident_llm.core.options import ModelOptions
from resident_llm.core.values import GIB, Job
from resident_llm.core.watcher import Watcher

GPU = hardware.devices()[0]
pytestmark = [pytest.mark.cuda, pytest.mark.skipif(GPU.kind != "cuda", reason="needs an NVIDIA GPU")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return [str(random_llama(tmp_path_factory.mktemp("random"), width=1536, layers=16)) for _ in range(2)]


def ask(pipeline, model, items=1, **options):
    job = Job(model, ModelOptions("transformers", **options))
    return pipeline.answer(job, [request("Hello.", max_new_tokens=8)] * items, Watcher())[0].metadata


def test_a_model_takes_about_its_estimate_and_gives_it_all_back(pipeline, models, home):
    before = hardware.free_memory(GPU)
    assert ask(pipeline, models[0], items=8)["device"] == GPU.label
    [resident], taken = pipeline.manager.residents(), before - hardware.free_memory(GPU)
    assert 0.5 < taken / (resident.claim.at_load + resident.claim.in_use) < 1.25
    pipeline.manager.unload()
    assert wait_for(lambda: hardware.free_memory(GPU) > before - 100 * 2**20, 10)


def test_two_models_share_the_gpu_until_it_is_too_small(pipeline, models, home):
    assert [len(ask(pipeline, model)["resident_models"]) for model in models] == [1, 2]
    claim = pipeline.manager.residents()[0].claim
    pipeline.manager.unload()
    reserve = (hardware.free_memory(GPU) - 1.3 * (claim.at_load + claim.in_use)) / GIB
    assert [len(ask(pipeline, model, memory_reserve_gib=reserve)["resident_models"]) for model in models] == [1, 1]
    with pytest.raises(DoesNotFitError):
        ask(pipeline, models[0], memory_reserve_gib=GPU.total / GIB - 0.25)
    assert len(pipeline.manager.residents()) == 1


def test_four_bits_take_less(pipeline, models, home):
    free = [ask(pipeline, models[0], quantization=name)["memory_free_after_gib"] for name in ("none", "4bit")]
    assert free[1] > free[0] + 0.3
