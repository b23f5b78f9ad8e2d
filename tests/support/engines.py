"""Each engine with the real models that it is tested on."""

import functools

import pytest

from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job

from . import assets, mlx_models

EXTRA = ("llama-cpp-python", "llama-server", "mlx-vlm", "mlx-dspark", "vllm")
BRIEFLY = ("llama-cpp-python", "mlx-vlm", "mlx-dspark", "vllm")  # the rest of their conformance tests are `full`
CASES = ["transformers", "llama.cpp", *(pytest.param(name, marks=pytest.mark.extra_engine) for name in EXTRA)]


def engine_of(case):
    return "llama.cpp" if case == "llama-server" else case


def job(case, vision=False, exact=False):
    if case.startswith("llama") and exact:
        return Job(str(assets.float32_gguf()), ModelOptions(engine_of(case)))
    if case.startswith("llama"):
        return Job(
            str(assets.gguf_folder() / f"{'smolvlm' if vision else 'smollm2'}-Q8_0.gguf"), ModelOptions(engine_of(case))
        )
    return Job("smolvlm-256m" if vision else "smollm2-135m", ModelOptions(case, precision="float32"))


def adapter(case):
    if case.startswith("mlx"):
        return str(mlx_models.built() / "adapter")
    return str(assets.adapters() / ("lora.gguf" if case.startswith("llama") else "peft"))


@functools.cache
def _plain_model():
    import transformers

    folder = assets.snapshot("smollm2-135m")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(folder)


@functools.cache
def plain_probabilities(question, answers, openings=("", " ", '"')):
    """With none of our code: each usual spelling is fed to the model, and its tokens' probabilities are multiplied."""
    import torch

    model, tokenizer = _plain_model()
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)[
        "input_ids"
    ]

    def probability(text):
        tokens = tokenizer.encode(text)
        chances = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].softmax(dim=-1)
        return float(chances[range(len(tokens)), tokens].prod())

    def spellings(answer):
        cases = {answer, answer.lower(), answer[0].upper() + answer[1:]}
        return [opening + case for case in cases for opening in openings]

    return [sum(map(probability, spellings(answer))) for answer in answers]
