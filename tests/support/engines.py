"""Each engine with the real models that it is tested on."""

import pytest

from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job

from . import assets, mlx_models

EXTRA = ("llama-cpp-python", "llama-server", "mlx-vlm", "mlx-dspark", "vllm")
BRIEFLY = ("llama-cpp-python", "mlx-vlm", "mlx-dspark", "vllm")  # the rest of their conformance tests are `full`
CASES = ["transformers", "llama.cpp", *(pytest.param(name, marks=pytest.mark.extra_engine) for name in EXTRA)]


def engine_of(case):
    return "llama.cpp" if case == "llama-server" else case


def job(case, vision=False):
    if case.startswith("llama"):
        return Job(
            str(assets.gguf_folder() / f"{'smolvlm' if vision else 'smollm2'}-Q8_0.gguf"), ModelOptions(engine_of(case))
        )
    return Job("smolvlm-256m" if vision else "smollm2-135m", ModelOptions(case, precision="float32"))


def adapter(case):
    if case.startswith("mlx"):
        return str(mlx_models.built() / "adapter")
    return str(assets.adapters() / ("lora.gguf" if case.startswith("llama") else "peft"))
