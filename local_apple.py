"""Apple Silicon: how much unified memory a model may take, which formats MLX reads, and which drafters it has."""

from .backends.engine import Support
from .backends.registry import EngineInfo
from .core.errors import UnsupportedError
from .core.values import Device
from .llm_profiles import Profile


def working_set(device: Device, support: Support) -> int:
    """Return the bytes that a device should hold at most.

    Past what Metal recommends, the whole machine swaps. An engine that does not report that figure gets Metal's usual
    share.
    """
    if device.kind != "mps":
        return device.total
    usual_share = device.total * 2 // 3
    return next((gpu.total for gpu in support.gpus if gpu.kind == "mps" and gpu.total), usual_share)


def require_portable_format(profile: Profile, engine: EngineInfo, device: Device) -> None:
    for_cuda = profile.format == "safetensors" and profile.quantization not in ("", "mxfp4")
    if for_cuda and (not engine.reads_cuda_formats or device.kind == "mps"):
        raise UnsupportedError(
            f"{profile.label} is quantised for NVIDIA GPUs ({profile.quantization}). "
            "Choose an MLX build of it from https://huggingface.co/mlx-community, or switch on Run on Modal."
        )


def registered_drafters(profile: Profile, support: Support) -> dict[str, str]:
    """Map each mode to its drafter's repository, best first. mlx-dspark registers them by part of a model's name."""
    path = profile.snapshot.label.replace("\\", "/").rstrip("/")
    _, _, last_step = path.rpartition("/")
    name = last_step.lower().replace("-", "")
    matches = [key for key in support.drafters if key.replace("-", "") in name]
    return support.drafters[max(matches, key=len)] if matches else {}
