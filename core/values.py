"""The frozen values that go into the pipeline. Each checks itself when it is made."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .errors import InputError

GIB = 2**30
MAX_SEED = 2**64 - 1
MAX_TOKENS = 2**21
DEFAULT_MODEL = "qwen3.5-4b"

ENGINE_NAMES = ("auto", "transformers", "llama.cpp", "llama-cpp-python", "vllm", "mlx-vlm", "mlx-dspark")
PRECISIONS = ("auto", "bfloat16", "float16", "float32")
SPECULATIVE_MODES = ("auto", "off", "lookup", "dspark", "dflash")
VLLM_MODES = ("auto", "eager", "throughput")
LOAD_BITS = {"none": 0, "8bit": 8, "4bit": 4}
GGUF_QUANTIZATION = r"(?:ud-)?(?:[it]?q\d(?:_[a-z0-9]{1,3})*|bf16|fp?16|fp?32|mxfp4)"  # in lower case
MODAL_GPUS = ("T4", "L4", "A10", "L40S", "A100-40GB", "A100-80GB", "RTX-PRO-6000", "H100", "H200", "B200")


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB / 2 else f"{size / 2**20:.0f} MiB"


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:  # NaN fails every comparison
        raise InputError(f"{name} must be between {low} and {high}, not {value}.")


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Image:
    png: bytes = field(repr=False)
    width: int
    height: int
    max_side: int = 0  # how far a processor may scale it up and tile it; 0 for not at all


@dataclass(frozen=True)
class Video:
    frames: tuple[Image, ...]
    timestamps: tuple[float, ...]
    seconds: float


@dataclass(frozen=True)
class Audio:
    """Mono, 16-bit, 16 kHz."""

    wav: bytes = field(repr=False)
    seconds: float


Media = Image | Video | Audio
Part = Text | Media


@dataclass(frozen=True)
class Message:
    role: str
    parts: tuple[Part, ...]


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


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    sampling: Sampling = Sampling()
    reasoning: bool = False
    schema: str | None = None  # JSON Schema, as text
    file_count: int = 0
    warnings: tuple[str, ...] = ()

    def parts(self) -> Iterator[Part]:
        return (part for message in self.messages for part in message.parts)

    def modalities(self) -> frozenset[str]:
        """Video counts as `image`: any model that sees can take its frames."""
        kinds = {Text: "text", Image: "image", Video: "image", Audio: "audio"}
        return frozenset(kinds[type(part)] for part in self.parts())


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


@dataclass(frozen=True)
class Job:
    """What a run's requests have in common."""

    model: str = DEFAULT_MODEL
    options: ModelOptions = ModelOptions()
    keep_loaded: bool = True
    run_on_modal: bool = False


@dataclass(frozen=True)
class Device:
    kind: str  # cpu, cuda, mps, or gpu for ROCm, XPU and Vulkan
    name: str
    total: int
    index: int = 0
    uuid: str = ""
    capability: float = 0  # CUDA's compute capability

    @property
    def label(self) -> str:
        return f"{self.kind}:{self.index}" if self.kind in ("cuda", "gpu") else self.kind

    @property
    def pool(self) -> str:
        """Devices with the same pool compete for the same memory."""
        return "system" if self.kind in ("cpu", "mps") else self.label


@dataclass(frozen=True)
class LoadSpec:
    """All that makes a resident model. Its paths belong to the machine that loads it."""

    engine: str
    label: str
    path: str
    device: Device
    stamp: str = ""  # changes when the files do
    program: str = ""  # the llama-server to start, if not the wheel's
    gpu: str = ""  # the engine's own name for the device, where it sees several
    projector: str = ""
    precision: str = "auto"
    bits: int = 0  # quantise to this while loading
    context: int = 0  # 0 for an engine whose cache grows as needed
    gpu_layers: int = -1  # -1 for all, or as many as an engine that fits itself finds room for
    split: bool = False  # part of it is to stay in system memory
    min_image_tokens: int = 0
    max_image_tokens: int = 0
    lora: str = ""
    lora_strength: float = 1.0
    speculative: str = "off"
    drafter: str = ""
    compiled: bool = False
    memory: int = 0  # for an engine that must be told its share
    cache_memory: int = 0
    memory_cap: int = 0  # the most that it may take of the device
    reserve: int = 0  # what it is to leave free there


@dataclass(frozen=True)
class Room:
    """What a loaded model may take for a run."""

    item_tokens: int  # for one request
    cache_tokens: int  # for all that run together
    rows: int  # requests that run together
    memory_cap: int = 0  # as in LoadSpec, but for this run


def round_up(value: float, step: int) -> int:
    return math.ceil(value / step) * step
