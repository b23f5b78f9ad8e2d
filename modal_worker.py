"""What runs inside Modal's containers: the same pipeline, with its events sent back through a queue."""

import asyncio
import contextlib
import itertools
import os
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import modal
import modal.experimental

from .backends.registry import ENGINES
from .core import wire
from .core.errors import EngineError, OutOfMemoryError
from .core.events import Event, Failure, Result
from .core.settings import Folders, Settings
from .core.values import GIB, Device
from .core.watcher import Watcher
from .hosting import Host
from .llm_profiles import Snapshot
from .llm_staging import stage
from .models.sources.file_server import File
from .pipeline import Pipeline
from .remote_worker import NO_ITEM, RunningCall, run_order
from .targets.modal.contract import TOKEN_PARTITION, VLLM

MOUNTS = "/volumes"
_VOLUMES = Path(os.environ.get("RESIDENT_LLM_VOLUMES", MOUNTS))
_SEND_SECONDS = 0.1
_CALLS = itertools.count()
_LEAST_FREE_SHARE = 0.85  # the least that must be free of a GPU that holds no model


class _Container(Host):
    manages_runtime = False

    def folders(self, settings: Settings) -> Folders:
        return Folders(_VOLUMES / "caches" / "home", (_VOLUMES / "weights",))


PIPELINE = Pipeline(_Container())


async def serve(work: Callable[[object, Watcher], wire.Ended], payload: bytes, queue_id: str) -> None:
    """Run one call's work, and send its events to the client's queue.

    It is async because Modal cancels a sync method by killing its container, and every other call in it.
    """
    remote = modal.Queue.from_id(queue_id)
    call = RunningCall(
        lambda watcher: work(wire.decode(payload), watcher), cold=next(_CALLS) == 0, has_events=threading.Event()
    )
    call.thread.start()
    try:
        while True:
            if events := call.take_events():
                await remote.put_many.aio([wire.encode(event) for event in events], timeout=60)
                if isinstance(events[-1], wire.Ended):
                    return
            await asyncio.sleep(_SEND_SECONDS)
    finally:
        call.stopped.set()
        await asyncio.to_thread(call.thread.join, 10)


def stage_files(weights: modal.Volume, queue_id: str, order: object, watcher: Watcher) -> wire.Ended:
    if not isinstance(order, wire.Stage):
        raise EngineError("The stager was not told what to stage.")
    files = tuple(File(*file) for file in order.files)
    snapshot = Snapshot(
        label=order.repository,
        folder=_VOLUMES / "weights" / order.folder,
        files=files,
        repository=order.repository,
        commit=order.commit,
    )
    weights.reload()
    token = modal.Queue.from_id(queue_id).get(block=False, partition=TOKEN_PARTITION) if order.has_token else ""
    os.environ["HF_TOKEN"] = token or ""  # the stager takes one call at a time
    try:
        lock = Path(tempfile.gettempdir(), f"stage-{os.getpid()}.lock")  # volumes have no locks
        stage(snapshot, watcher, lock=lock)
    finally:
        del os.environ["HF_TOKEN"]
        weights.commit()  # commit a partial file too, so that the next call carries on
    return wire.Ended()


def generate(weights: modal.Volume, caches: modal.Volume, order: object, watcher: Watcher) -> wire.Ended:
    if not isinstance(order, wire.Run):
        raise EngineError("The worker was not told what to run.")
    device = PIPELINE.host.devices()[0]
    started = time.monotonic()
    os.environ |= _cache_variables(device)
    has_loaded = False

    def emit(event: Event) -> None:
        nonlocal has_loaded
        if isinstance(event, Result):
            has_loaded |= not event.metadata["cache_hit"]
            event = replace(event, metadata={**event.metadata, "gpu_seconds": round(time.monotonic() - started, 2)})
        watcher.emit(event)

    try:
        _require_memory_freed(device)
        _reload_volume_for(weights, order, watcher)
        run_order(PIPELINE, order, replace(watcher, emit=emit))
    except OutOfMemoryError as error:
        modal.experimental.stop_fetching_inputs()
        return wire.Ended(Failure.of(NO_ITEM, error), retired=True)
    if has_loaded or ENGINES[order.job.options.engine].compiles:
        with contextlib.suppress(modal.exception.Error, RuntimeError):  # a lost compile cache costs only time
            caches.commit()
    return wire.Ended()


def _require_memory_freed(device: Device) -> None:
    free = PIPELINE.host.free_memory(device)
    if device.kind != "cuda" or not PIPELINE.manager.is_empty() or free is None:
        return
    if free < _LEAST_FREE_SHARE * device.total:
        raise OutOfMemoryError("The worker's GPU memory did not come back.")


def _cache_variables(device: Device) -> dict[str, str]:
    """Return variables that keep compiled kernels on the volume, for each kind of GPU.

    CUDA's own cache is among them, since CUDA compiles llama.cpp's kernels for most GPUs.
    """
    gpu = device.name.replace(" ", "-")
    caches = _VOLUMES / "caches"
    of_vllm = ("VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "FLASHINFER_WORKSPACE_BASE")
    return {
        **{variable: str(caches / f"vllm-{VLLM}-{gpu}" / variable.lower()) for variable in of_vllm},
        "CUDA_CACHE_PATH": str(caches / f"cuda-{gpu}"),
        "CUDA_CACHE_MAXSIZE": str(4 * GIB),  # the most that CUDA allows
    }


def _reload_volume_for(weights: modal.Volume, order: wire.Run, watcher: Watcher) -> None:
    """Reload the volume if it does not show the order's files yet.

    A reload fails while a resident model has files open, so all models are unloaded first.
    """
    if all((_VOLUMES / "weights" / path).exists() for path in order.files):
        return
    while PIPELINE.manager.unload(later=True) or not PIPELINE.manager.is_empty():
        watcher.sleep(0.2)
    weights.reload()
