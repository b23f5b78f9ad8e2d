"""What the two MLX engines share."""

import importlib.metadata
import pkgutil

import mlx.core as mx

from ...core.values import LoadSpec
from ..engine import Gpu, Support

_BUFFER_CACHE_BYTES = 512 * 2**20


def mlx_support(package: str) -> Support:
    from mlx_vlm import models, utils

    gpus = []
    if mx.metal.is_available():
        gpus.append(Gpu("mps", "Apple Silicon", mx.device_info()["max_recommended_working_set_size"]))
    known = {module.name for module in pkgutil.iter_modules(models.__path__)} | set(utils.MODEL_REMAPPING)
    return Support(f"{package} {importlib.metadata.version(package)}", gpus, sorted(known))


def select_device(spec: LoadSpec) -> None:
    mx.set_cache_limit(_BUFFER_CACHE_BYTES)  # otherwise MLX keeps every buffer that it has freed
    if spec.device.kind == "cpu":
        mx.set_default_device(mx.cpu)
    # MLX-VLM wires all that Metal recommends while it generates. With ComfyUI beside it, macOS could not page enough.
    set_wired_limit = mx.set_wired_limit
    mx.set_wired_limit = lambda limit: set_wired_limit(min(limit, spec.memory))


def materialise(model: "mx.nn.Module", spec: LoadSpec) -> None:
    """Evaluate the weights now: lazy ones would belong to this thread, and hide from the memory probe."""
    if spec.precision != "auto":
        model.set_dtype(getattr(mx, spec.precision))
    mx.eval(model.parameters())
    mx.clear_cache()
