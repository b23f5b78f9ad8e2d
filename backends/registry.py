"""The engines, and all that differs between them. Nothing outside `backends/` needs an engine's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.values import GIB

_TORCH = "--force-reinstall torch torchvision torchaudio --index-url https://download.pytorch.org/whl"
ALL_PENALTIES = frozenset({"repetition_penalty", "presence_penalty", "frequency_penalty"})


@dataclass(frozen=True, eq=False)
class EngineInfo:
    name: str
    module: str  # the engine's module, relative to the pack's root
    formats: tuple[str, ...]
    # Any of: image, audio, speech, tags, schema, score, lora, penalties, batch, and the ways to speculate.
    abilities: frozenset[str]
    packages: str  # what pip is to install
    runtime: int  # bytes that the engine takes with no model
    least_versions: tuple[str, ...] = ()  # versions of shared libraries, which installing the pack does not upgrade
    gpu_builds: Mapping[str, str] = field(default_factory=dict)  # by the card's maker, what pip is to install
    python_setting: str = ""
    needs_own_python: bool = False  # installing it would replace ComfyUI's torch
    has_server_program: bool = False  # a llama-server can stand in for its package
    chosen_on: str = ""  # auto takes it only on a machine with this kind of GPU
    fixed_context: bool = False  # whether its cache is allocated on loading
    roomy_context: int = 0  # a context to take if it fits, for an engine that is slow to load again
    splits: bool = False  # whether it can keep part of a model in system memory
    quantises: bool = False  # whether it can quantise to 8 or 4 bits while it loads, with bitsandbytes
    compiles: bool = False  # whether it can start slowly in order to run faster
    reads_cuda_formats: bool = True  # AWQ, FP8 and the like
    answer_only_penalties: frozenset[str] = frozenset()  # penalties that do not count the prompt's tokens
    drafts_with_penalties: bool = True
    faster_twin: str = ""  # an engine that auto prefers for the same files, where that has a drafter

    @property
    def adapter_format(self) -> str:
        return {"gguf": "GGUF", "mlx": "MLX", "safetensors": "PEFT"}[self.formats[0]]

    @property
    def uses_drafters(self) -> bool:
        return bool(self.abilities & {"dspark", "dflash"})


# The engines by name, fastest first.
ENGINES = {
    engine.name: engine
    for engine in (
        EngineInfo(
            name="mlx-vlm",
            module=".backends.mlx.vlm",
            formats=("mlx", "safetensors"),
            abilities=frozenset({"image", "audio", "schema", "score", "lora", "penalties", "batch", "mtp"}),
            packages='"mlx-vlm>=0.8.6,<0.10"',
            runtime=GIB // 2,
            python_setting="mlx_python",
            chosen_on="mps",
            reads_cuda_formats=False,
            faster_twin="mlx-dspark",
            answer_only_penalties=ALL_PENALTIES,
            drafts_with_penalties=False,
        ),
        EngineInfo(
            name="mlx-dspark",
            module=".backends.mlx.dspark",
            formats=("mlx", "safetensors"),
            abilities=frozenset({"lookup", "dspark", "dflash"}),
            packages='"mlx-dspark>=0.20.3,<0.22"',
            runtime=GIB // 2,
            python_setting="mlx_python",
            chosen_on="mps",
            reads_cuda_formats=False,
        ),
        EngineInfo(
            name="llama.cpp",
            module=".backends.llama_cpp.server",
            formats=("gguf",),
            abilities=frozenset({"image", "audio", "schema", "score", "lora", "penalties", "batch", "lookup", "mtp"}),
            packages="xllamacpp",
            runtime=GIB // 2,
            has_server_program=True,
            fixed_context=True,
            splits=True,
        ),
        EngineInfo(
            name="llama-cpp-python",
            module=".backends.llama_cpp.bindings",
            formats=("gguf",),
            abilities=frozenset({"image", "schema", "lora", "penalties"}),
            packages='"llama-cpp-python>=0.3.38"',
            runtime=GIB // 2,
            answer_only_penalties=ALL_PENALTIES,
            fixed_context=True,
            splits=True,
        ),
        EngineInfo(
            name="vllm",
            module=".backends.vllm.server",
            formats=("safetensors",),
            abilities=frozenset({"image", "audio", "schema", "score", "lora", "penalties", "batch"}),
            packages='"vllm[audio]>=0.32" num2words',
            runtime=5 * GIB // 2,
            gpu_builds={"NVIDIA": '--force-reinstall "vllm[audio]>=0.32"'},
            python_setting="vllm_python",
            needs_own_python=True,
            chosen_on="cuda",
            fixed_context=True,
            roomy_context=32_768,
            compiles=True,
            answer_only_penalties=ALL_PENALTIES - {"repetition_penalty"},
        ),
        EngineInfo(
            name="transformers",
            module=".backends.transformers.engine",
            formats=("safetensors",),
            abilities=frozenset(
                {"image", "audio", "speech", "tags", "schema", "score", "lora", "penalties", "batch", "lookup"}
            ),
            packages='torch torchvision "transformers>=5.27" "accelerate>=1.10"',
            runtime=3 * GIB // 4,
            least_versions=("transformers>=5.27", "accelerate>=1.10"),
            gpu_builds={"NVIDIA": f"{_TORCH}/cu130", "Intel": f"{_TORCH}/xpu"},
            quantises=True,
            answer_only_penalties=ALL_PENALTIES,
        ),
    )
}
SERVER_ENGINE = next(engine for engine in ENGINES.values() if engine.has_server_program)
# The endpoint is never ranked: the model's name alone selects it.
ENDPOINT = EngineInfo(
    name="endpoint",
    module=".targets.endpoint.openai_engine",
    formats=(),
    abilities=frozenset({"image", "audio", "schema", "score", "penalties"}),
    packages="",
    runtime=0,
)
