"""The options of sampling and of loading."""

import re
from dataclasses import dataclass

from .checks import require_choice, require_range
from .errors import InputError

MAX_SEED = 2**64 - 1
MAX_TOKENS = 2**21
ENGINE_NAMES = ("auto", "transformers", "llama.cpp", "llama-cpp-python", "vllm", "mlx-vlm", "mlx-dspark")
PRECISIONS = ("auto", "bfloat16", "float16", "float32")
SPECULATIVE_MODES = ("auto", "off", "lookup", "dspark", "dflash")
VLLM_MODES = ("auto", "eager", "throughput")
LOAD_BITS = {"none": 0, "8bit": 8, "4bit": 4}
GGUF_QUANTIZATION = r"(?:ud-)?(?:[it]?q\d(?:_[a-z0-9]{1,3})*|bf16|fp?16|fp?32|mxfp4)"  # in lower case
MODAL_GPUS = ("T4", "L4", "A10", "L40S", "A100-40GB", "A100-80GB", "RTX-PRO-6000", "H100", "H200", "B200")


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int = 512
    temperature: float = 0.6
    seed: int = 0
    top_p: float = 0.95
    top_k: int = 20
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: tuple[tuple[int | str, float], ...] = ()
    stop: tuple[str, ...] = ()
    reasoning_budget: int = 0  # 0 leaves a share of max_new_tokens for the answer

    def __post_init__(self) -> None:
        require_range("max_new_tokens", self.max_new_tokens, 1, MAX_TOKENS)
        require_range("temperature", self.temperature, 0, 2)
        require_range("seed", self.seed, 0, MAX_SEED)
        require_range("top_p", self.top_p, 0.01, 1)
        require_range("top_k", self.top_k, 0, 10_000)
        require_range("min_p", self.min_p, 0, 1)
        require_range("repetition_penalty", self.repetition_penalty, 0.5, 2)
        require_range("presence_penalty", self.presence_penalty, -2, 2)
        require_range("frequency_penalty", self.frequency_penalty, -2, 2)
        require_range("reasoning_budget", self.reasoning_budget, 0, MAX_TOKENS)
        for token, bias in self.logit_bias:
            require_range(f"The logit bias of {token!r}", bias, -100, 100)
        if "" in self.stop:
            raise InputError("A stop string cannot be empty.")

    @property
    def is_adjusted(self) -> bool:
        penalised = self.repetition_penalty != 1 or self.presence_penalty or self.frequency_penalty
        return bool(penalised or self.min_p or self.logit_bias)


def _parsed_quantization(typed: str) -> str:
    text = typed.strip()
    if (word := re.sub(r"^([48])[ _-]?bits?$", r"\1bit", text.lower()) or "auto") in ("auto", *LOAD_BITS):
        return word
    if re.fullmatch(GGUF_QUANTIZATION, word):
        return word.upper().replace("FP16", "F16").replace("FP32", "F32")
    if word.endswith(".gguf"):
        return text
    raise InputError(f"quantization must be auto, none, 8bit, 4bit, or a GGUF build such as Q5_K_M, not {typed!r}.")


@dataclass(frozen=True)
class ModelOptions:
    engine: str = "auto"
    device: str = "auto"
    context_length: int = 0  # 0 sizes it to the request
    quantization: str = "auto"
    precision: str = "auto"
    gpu_layers: int = -1  # -1 takes as many as fit
    projector: str = "auto"
    min_image_tokens: int = 0
    max_image_tokens: int = 0
    lora: str = ""
    lora_strength: float = 1.0
    speculative: str = "auto"
    memory_reserve_gib: float = -1.0  # negative follows the settings
    modal_gpu: str = "auto"
    vllm_mode: str = "auto"

    def __post_init__(self) -> None:
        # Typed text gets its one spelling here, so that nothing further on has to strip or fold it.
        spelt = {
            "quantization": _parsed_quantization(self.quantization),
            "device": self.device.strip().lower() or "auto",
            "projector": {"": "auto", "auto": "auto", "none": "none"}.get(
                self.projector.strip().lower(), self.projector.strip()
            ),
            "lora": self.lora.strip(),
        }
        for name, value in spelt.items():
            object.__setattr__(self, name, value)
        require_choice("engine", self.engine, ENGINE_NAMES)
        require_choice("precision", self.precision, PRECISIONS)
        require_choice("speculative", self.speculative, SPECULATIVE_MODES)
        require_choice("modal_gpu", self.modal_gpu, ("auto", *MODAL_GPUS))
        require_choice("vllm_mode", self.vllm_mode, VLLM_MODES)
        require_range("context_length", self.context_length, 0, MAX_TOKENS)
        require_range("gpu_layers", self.gpu_layers, -1, 1000)
        require_range("max_image_tokens", self.max_image_tokens, 0, 65_536)
        require_range("min_image_tokens", self.min_image_tokens, 0, self.max_image_tokens or 65_536)
        require_range("lora_strength", self.lora_strength, -4, 4)
        require_range("memory_reserve_gib", self.memory_reserve_gib, -1, 1024)

    @property
    def bits(self) -> int:
        """Asked for by `8bit` or `4bit`, or else 0."""
        return LOAD_BITS.get(self.quantization, 0)

    @property
    def gguf_build(self) -> str:
        return "" if self.quantization in ("auto", *LOAD_BITS) else self.quantization
