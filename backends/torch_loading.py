"""Loads a Transformers model onto its device, quantised and adapted as asked."""

import copy
import importlib.util
import logging

import torch
import transformers
from transformers.models.auto import modeling_auto

from ..core.errors import EngineUnavailableError, ModelError
from ..core.settings import pip_command
from ..core.values import LoadSpec
from .engine import Support

_LOADERS = (
    (modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES, "AutoModelForImageTextToText"),
    (modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES, "AutoModelForMultimodalLM"),
    (modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "AutoModelForCausalLM"),
)
OWN_FILES_ONLY = {"local_files_only": True, "trust_remote_code": False}


def probe() -> Support:
    from packaging.version import Version

    if Version(transformers.__version__) < Version("5.27"):
        raise ImportError(f"transformers {transformers.__version__} is too old")
    importlib.import_module("accelerate")
    kind = "gpu" if torch.version.hip else "cuda"
    cards = [
        torch.cuda.get_device_properties(index)
        for index in range(torch.cuda.device_count() * torch.cuda.is_available())
    ]
    gpus = [(kind, card.name, card.total_memory) for card in cards]
    return Support(
        f"transformers {transformers.__version__}, torch {torch.__version__}",
        [("mps", "Apple Silicon", torch.mps.recommended_max_memory())] if torch.backends.mps.is_available() else gpus,
        sorted({name for names, _ in _LOADERS for name in names}),
        [name for name in ("bitsandbytes", "peft") if importlib.util.find_spec(name)],
    )


def load_model(spec: LoadSpec) -> transformers.PreTrainedModel:
    config = transformers.AutoConfig.from_pretrained(spec.path, **OWN_FILES_ONLY)
    loader = getattr(transformers, next(loader for names, loader in _LOADERS if config.model_type in names))
    # An NVIDIA child sees only its own GPU.
    device = {"cuda": "cuda:0" if spec.device.uuid else spec.device.label, "gpu": f"cuda:{spec.device.index}"}.get(
        spec.device.kind, spec.device.kind
    )
    dtype = _number_type(spec, device)
    if device.startswith("cuda"):  # past this, Windows would quietly swap instead of letting a batch back off
        torch.cuda.set_per_process_memory_fraction(0.95, device)
    model, report = loader.from_pretrained(
        spec.path,
        dtype=dtype,
        device_map={"": device},
        use_safetensors=True,
        output_loading_info=True,
        **({"quantization_config": _quantization(spec, dtype, config, loader)} if spec.bits else {}),
        **OWN_FILES_ONLY,
    )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{spec.label} is incomplete: {len(missing)} of its tensors are missing, such as {missing[0]}."
        )
    return (_with_adapter(model, spec) if spec.lora else model).eval()


def _number_type(spec: LoadSpec, device: str) -> torch.dtype:
    if spec.precision != "auto":
        return getattr(torch, spec.precision)
    if device == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def _quantization(
    spec: LoadSpec, dtype: torch.dtype, config: transformers.PreTrainedConfig, loader: transformers.AutoModel
) -> transformers.BitsAndBytesConfig:
    # Encoders are small, lose much from quantising, and some read their weights' number type.
    kept = ["lm_head", *(f"model.{name}" for name in ("visual", "vision_model", "vision_tower", "audio_tower"))]
    if spec.bits == 8:
        logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # it would log a cast for every multiplication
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
    """bitsandbytes' 4-bit kernel for CPUs with native bfloat16 takes only whole blocks of 32 outputs by 64 inputs."""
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
    return adapted.get_base_model() if getattr(model, "is_quantized", False) else adapted.merge_and_unload()
