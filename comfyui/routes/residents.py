"""The models in memory: what the sidebar shows, and loading and unloading ahead of a run."""

import itertools

import pydantic

from ...backends.process.worker import Worker
from ...core.options import Sampling
from ...core.settings import load_settings
from ...core.values import Device
from ...llm_inputs import build_chat
from ...models.library.upkeep import warm_up
from ...resident_manager import Resident
from ...targets.modal.sdk import NEEDS_PAYMENT, SIGN_IN, is_signed_in
from ..running import HOST, PIPELINE
from .bodies import Body
from .guests import Guest
from .lanes import LOADING
from .library import ModelBody
from .registry import Reply, Who, route


class OneOrAll(Body):
    id: int | None = pydantic.Field(None, description="a model's number in the status, or left out for all of them")


# No node shows a warm-up and ComfyUI's Stop does not reach it, so the sidebar does both.
_WARM_UPS: dict[int, Guest] = {}
_WARM_UP_IDS = itertools.count(1)


@route("GET", who=Who.ANYONE)
def status() -> Reply:
    settings = load_settings()
    return {
        "residents": [_described_resident(resident) for resident in PIPELINE.manager.residents()],
        "loading": [
            {"id": number, "model": loading.job.model, "progress": loading.status.line or "Starting"}
            for number, loading in _WARM_UPS.copy().items()
        ],
        "devices": [_described_device(device) for device in HOST.devices()],
        "allowed_folders": settings.allowed_folders,
        "modal": {
            "consent": settings.modal_consent,
            "signed_in": is_signed_in(),
            "sign_in": SIGN_IN,
            "needs_payment": NEEDS_PAYMENT,
            "max_gpu": settings.modal_max_gpu,
            "idle_seconds": settings.modal_idle_seconds,
        },
    }


@route("POST", who=Who.ANYONE)
def unload(body: OneOrAll) -> Reply:
    return {"unloaded": PIPELINE.manager.unload(lambda resident: body.id in (None, resident.worker.pid), later=True)}


@route("POST", who=Who.ANYONE, lane=LOADING)
def warm(body: ModelBody) -> Reply:
    job = body.job()
    number = next(_WARM_UP_IDS)
    loading = Guest(job)
    _WARM_UPS[number] = loading
    try:
        with loading.running(build_chat("?", Sampling(max_new_tokens=1))) as watcher:
            results = warm_up(PIPELINE, job, watcher)
    finally:
        del _WARM_UPS[number]
    return {"metadata": [result.metadata for result in results]}


@route("POST", who=Who.ANYONE)
def warm_stop(body: OneOrAll) -> Reply:
    chosen = [loading for number, loading in _WARM_UPS.copy().items() if body.id in (None, number)]
    for loading in chosen:
        loading.stopped.set()
    return {"stopped": len(chosen)}


def _described_resident(resident: Resident[Worker]) -> Reply:
    return {
        "id": resident.worker.pid,
        "model": resident.spec.label,
        "engine": resident.spec.engine,
        "device": resident.spec.device.label,
        "bytes": resident.size,
        "busy": resident.busy,
    }


def _described_device(device: Device) -> Reply:
    return {"device": device.label, "name": device.name, "total": device.total, "free": HOST.free_memory(device)}
