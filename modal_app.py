"""The Modal app: pinned images, two volumes, a CPU stager, and a GPU worker for each engine."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import modal

from . import modal_worker
from .core.settings import PACK_FOLDER
from .remote import contract

app = modal.App(contract.APP, include_source=False, tags={"code": contract.code_version()})
weights = modal.Volume.from_name(contract.WEIGHTS_VOLUME, create_if_missing=True)
caches = modal.Volume.from_name(contract.CACHES_VOLUME, create_if_missing=True)


def _image(name: str, base: str = "", more: Callable[[modal.Image], modal.Image] = lambda image: image) -> modal.Image:
    """Dependencies first and our source last, so that a change of code rebuilds nothing."""
    image = (
        modal.Image.from_registry(base, add_python=contract.PYTHON).entrypoint([])
        if base
        else modal.Image.debian_slim(contract.PYTHON)
    )
    image = more(image.uv_pip_install(*contract.PACKAGES[name]))
    return image.add_local_dir(PACK_FOLDER, "/root/resident_llm", ignore=_is_not_shipped)


def _with_llama_cpp(image: modal.Image) -> modal.Image:
    return image.apt_install("libgomp1").uv_pip_install(contract.XLLAMACPP, index_url=contract.XLLAMACPP_INDEX)


def _is_not_shipped(path: Path) -> bool:
    return path not in contract.shipped_files()


_gpu_function = functools.partial(
    app.function,
    gpu="L4",  # the client sets the GPU and the limits for each call, from the user's settings
    max_containers=1,
    scaledown_window=120,
    timeout=1800,
    volumes={f"{modal_worker.MOUNTS}/weights": weights.read_only(), f"{modal_worker.MOUNTS}/caches": caches},
)
# A second call gets a container of its own while the limit allows, and otherwise shares one.
_concurrent = functools.partial(modal.concurrent, max_inputs=8, target_inputs=1)
_generate = functools.partial(modal_worker.generate, weights, caches)


@app.function(
    image=_image(contract.STAGER),
    volumes={f"{modal_worker.MOUNTS}/weights": weights},
    max_containers=1,
    scaledown_window=10,
    timeout=4 * 3600,
)
async def stage(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(functools.partial(modal_worker.stage_files, weights), payload, queue_id)


@_gpu_function(image=_image("vllm", "nvidia/cuda:13.2.0-devel-ubuntu24.04"))  # FlashInfer compiles kernels with nvcc
@_concurrent()
async def generate_vllm(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(_generate, payload, queue_id)


@_gpu_function(image=_image("transformers"))
@_concurrent()
async def generate_transformers(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(_generate, payload, queue_id)


@_gpu_function(image=_image("llama.cpp", "nvidia/cuda:12.8.1-runtime-ubuntu24.04", _with_llama_cpp))
@_concurrent()
async def generate_llama_cpp(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(_generate, payload, queue_id)


def main() -> int:
    """The deploy child. All of its output goes to one pipe."""
    os.dup2(1, 2)
    try:
        with modal.enable_output():
            app.deploy()
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    return 0
