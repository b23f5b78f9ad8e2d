"""The Modal apps: a CPU stager and a GPU worker for each engine, with pinned images and two volumes."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import modal

from . import modal_worker
from .core.commands import PACK_FOLDER
from .targets.modal import contract, llama_cpp_image

apps = {
    part: modal.App(name, include_source=False, tags={"code": contract.code_version()})
    for part, name in contract.APPS.items()
}
weights = modal.Volume.from_name(contract.WEIGHTS_VOLUME, create_if_missing=True)
caches = modal.Volume.from_name(contract.CACHES_VOLUME, create_if_missing=True)


def _image(name: str, base: str = "", more: Callable[[modal.Image], modal.Image] = lambda image: image) -> modal.Image:
    """Define an image with dependencies first and our source last, so that a change of code rebuilds nothing."""
    if base:
        image = modal.Image.from_registry(base, add_python=contract.PYTHON).entrypoint([])
    else:
        image = modal.Image.debian_slim(contract.PYTHON)
    image = more(image.uv_pip_install(*contract.PACKAGES[name]))
    return image.add_local_dir(PACK_FOLDER, "/root/resident_llm", ignore=_is_not_shipped)


def _with_llama_cpp(image: modal.Image) -> modal.Image:
    commands = llama_cpp_image.install_commands(llama_cpp_image.build_for_modal())
    image = image.apt_install("ca-certificates", "curl", "libgomp1").run_commands(*commands)
    return image.env({"RESIDENT_LLM_LLAMA_SERVER": f"{llama_cpp_image.FOLDER}/llama-server"})


def _is_not_shipped(path: Path) -> bool:
    return path not in contract.shipped_files()


_ON_A_GPU: dict[str, Any] = {
    "gpu": "L4",  # the client sets the GPU and the limits for each call, from the user's settings
    "max_containers": 1,
    "scaledown_window": 120,
    "timeout": 1800,
    "volumes": {f"{modal_worker.MOUNTS}/weights": weights.read_only(), f"{modal_worker.MOUNTS}/caches": caches},
}
# A second call gets a container of its own while the limit allows, and otherwise shares one.
_concurrent = functools.partial(modal.concurrent, max_inputs=8, target_inputs=1)
_generate = functools.partial(modal_worker.generate, weights, caches)
_small_image = _image(contract.STAGER)


@apps[contract.STAGER].function(
    image=_small_image,
    volumes={f"{modal_worker.MOUNTS}/weights": weights},
    env={"HF_XET_HIGH_PERFORMANCE": "1"},
    cpu=4,  # Modal's default is an eighth of a core, too little for all the connections and the hash
    memory=2048,
    max_containers=1,
    scaledown_window=10,
    timeout=4 * 3600,
)
async def stage(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(functools.partial(modal_worker.stage_files, weights, queue_id), payload, queue_id)


@apps[contract.STAGER].function(image=_small_image, gpu="T4")
def never_called() -> None:
    """Ask for a GPU on the small image, so that an account with no payment method is refused early.

    Modal refuses GPUs to such an account only after the image is built, and this image builds quickly.
    """


# FlashInfer compiles kernels with nvcc.
@apps["vllm"].function(image=_image("vllm", "nvidia/cuda:13.2.0-devel-ubuntu24.04"), **_ON_A_GPU)
@_concurrent()
async def generate_vllm(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(_generate, payload, queue_id)


@apps["transformers"].function(image=_image("transformers"), **_ON_A_GPU)
@_concurrent()
async def generate_transformers(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(_generate, payload, queue_id)


@apps["llama.cpp"].function(image=_image("llama.cpp", llama_cpp_image.BASE, _with_llama_cpp), **_ON_A_GPU)
@_concurrent()
async def generate_llama_cpp(payload: bytes, queue_id: str) -> None:
    await modal_worker.serve(_generate, payload, queue_id)


def main() -> int:
    """Deploy one app, as a child process. All of its output goes to one pipe."""
    os.dup2(1, 2)
    try:
        with modal.enable_output():
            apps[sys.argv[2]].deploy()
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # at an orderly exit, the SDK's unfinished uploads would bury that line in tracebacks
    return 0
