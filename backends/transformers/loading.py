"""Loads a Transformers model onto its device, quantised and adapted as asked."""

import copy
import importlib
import logging
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

from ...core.commands import pip_command
from ...core.errors import EngineUnavailableError, ModelError
from ...core.values import LoadSpec
from ...models.shapes import TAGGER, WHISPER
from ..engine import Gpu, Support

_LOADERS = (
    ((WHISPER,), "AutoModelForSpeechSeq2Seq"),
    (modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES, "AutoModelForImageTextToText"),
    (modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES, "AutoModelForMultimodalLM"),
    (modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "AutoModelForCausalLM"),
)
OWN_FILES_ONLY = {"local_files_only": True, "trust_remote_code": False}
_AMD_WITHOUT_BFLOAT16 = re.compile(r"gfx(8|10|90[0-6c])")  # up to the RX 6000, but for the Instinct cards
_MOST_OF_A_GPU = 0.95  # as a share of its memory


def probe() -> Support:
    importlib.import_module("accelerate")
    features = {"bitsandbytes": transformers.utils.is_bitsandbytes_available(), "cpu_bfloat16": _cpu_has_bfloat16()}
    return Support(
        version=f"transformers {transformers.__version__}, torch {torch.__version__}",
        gpus=_gpus(),
        architectures=sorted({TAGGER, *(name for names, _ in _LOADERS for name in names)}),
        features=[name for name, is_there in features.items() if is_there],
    )


def _cpu_has_bfloat16() -> bool:
    """Whether an x86 CPU computes in bfloat16. What ARM's instructions gain has not been measured."""
    is_able = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return bool(is_able and is_able() and torch.backends.mkldnn.is_available())


def _gpus() -> list[Gpu]:
    if torch.backends.mps.is_available():
        return [Gpu("mps", "Apple Silicon", torch.mps.recommended_max_memory())]
    family = "xpu" if torch.xpu.is_available() else "cuda"  # ROCm also goes by cuda
    kind = "gpu" if family == "xpu" or torch.version.hip else "cuda"
    library = getattr(torch, family)
    count = library.device_count() if library.is_available() else 0
    cards = [library.get_device_properties(index) for index in range(count)]
    return [Gpu(kind, card.name, card.total_memory, f"{family}:{index}") for index, card in enumerate(cards)]


def torch_device(spec: LoadSpec) -> torch.device:
    if spec.device.uuid:  # an NVIDIA child sees only its own GPU
        return torch.device("cuda:0")
    return torch.device(spec.gpu or spec.device.kind)


def cap_memory(spec: LoadSpec, cap: int) -> None:
    """Cap torch's GPU memory. Past what is free, Windows would quietly swap instead of letting a batch back off."""
    device = torch_device(spec)
    library = torch.get_device_module(device)
    if cap and spec.device.pool != "system" and hasattr(library, "set_per_process_memory_fraction"):
        library.set_per_process_memory_fraction(min(cap / spec.device.total, _MOST_OF_A_GPU), device)


def load_model(spec: LoadSpec) -> transformers.PreTrainedModel:
    config = transformers.AutoConfig.from_pretrained(spec.path, **OWN_FILES_ONLY)
    loader_name = next(name for architectures, name in _LOADERS if config.model_type in architectures)
    loader = getattr(transformers, loader_name)
    device = torch_device(spec)
    dtype = _number_type(spec, device)
    cap_memory(spec, spec.memory_cap)
    if device.type == "cuda" and not _has_flash_attention(device):
        _keep_attention_linear()
    quantizing = {}
    if spec.bits:
        quantizing["quantization_config"] = _quantization(spec, dtype, config, loader)
    model, report = loader.from_pretrained(
        spec.path,
        dtype=dtype,
        device_map={"": device},
        use_safetensors=True,
        output_loading_info=True,
        **quantizing,
        **OWN_FILES_ONLY,
    )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{spec.label} is incomplete: {len(missing)} of its tensors are missing, such as {missing[0]}."
        )
    if spec.lora:
        model = _with_adapter(model, spec)
    return model.eval()


def _number_type(spec: LoadSpec, device: torch.device) -> torch.dtype:
    if spec.precision != "auto":
        return getattr(torch, spec.precision)
    if device.type == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    library = torch.get_device_module(device)
    is_native = library.is_bf16_supported(including_emulation=False)
    if torch.version.hip and _AMD_WITHOUT_BFLOAT16.match(library.get_device_properties(device).gcnArchName):
        is_native = False  # torch says that every AMD card has it
    return torch.bfloat16 if is_native else torch.float16


def _has_flash_attention(device: torch.device) -> bool:
    """Whether torch surely has flash attention here.

    It is not in torch's builds for Windows, nor on cards before the RTX 30. On AMD's it depends on too much to tell.
    """
    is_built = torch.backends.cuda.is_flash_attention_available() and not torch.version.hip
    return bool(is_built and torch.cuda.get_device_capability(device) >= (8, 0))


def _keep_attention_linear() -> None:
    """Have shared key heads copied, so that attention's memory stays linear without flash attention.

    The only other kernel that takes shared key heads holds a score for every pair of tokens.
    """
    from transformers.integrations import sdpa_attention

    sdpa_attention.use_gqa_in_sdpa = lambda *tensors: False


def _quantization(
    spec: LoadSpec, dtype: torch.dtype, config: transformers.PreTrainedConfig, loader: transformers.AutoModel
) -> transformers.BitsAndBytesConfig:
    # Encoders are small, lose much from quantising, and some read their weights' number type.
    kept = ["lm_head", *(f"model.{name}" for name in ("visual", "vision_model", "vision_tower", "audio_tower"))]
    if config.model_type == WHISPER:
        kept = ["proj_out"]  # Whisper's encoder is most of it, so that is quantised too
    if spec.bits == 8:
        logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # or it logs a cast for every multiplication
        return transformers.BitsAndBytesConfig(load_in_8bit=True, llm_int8_skip_modules=kept)
    if spec.device.kind == "cpu":
        kept += _layers_of_odd_size(config, loader)
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=kept,
    )


def _layers_of_odd_size(config: transformers.PreTrainedConfig, loader: transformers.AutoModel) -> list[str]:
    """Name the layers that bitsandbytes' 4-bit kernel for CPUs with native bfloat16 cannot take.

    That kernel takes only whole blocks of 32 outputs by 64 inputs.
    """
    with torch.device("meta"):
        outline = loader.from_config(copy.deepcopy(config), trust_remote_code=False)
    return [
        name
        for name, layer in outline.named_modules()
        if isinstance(layer, torch.nn.Linear) and (layer.out_features % 32 or layer.in_features % 64)
    ]


def _with_adapter(model: transformers.PreTrainedModel, spec: LoadSpec) -> transformers.PreTrainedModel:
    try:
        import peft
    except ImportError as error:
        raise EngineUnavailableError(f"A LoRA adapter needs peft. Install it with: {pip_command('peft')}") from error
    mismatch = f"The adapter does not fit {spec.label}. Choose the model that it was trained on."
    try:
        adapted = peft.PeftModel.from_pretrained(model, spec.lora)
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"{mismatch} ({str(error)[:300]})") from error
    if not any(weight.any() for name, weight in adapted.named_parameters() if "lora_B" in name):
        raise ModelError(mismatch)
    for layer in adapted.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.set_scale("default", spec.lora_strength)
    if getattr(model, "is_quantized", False):
        return adapted.get_base_model()
    return adapted.merge_and_unload()
