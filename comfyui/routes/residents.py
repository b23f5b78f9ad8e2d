"""One function for each route. They run on threads, and none waits for a generation."""

from pathlib import Path
from typing import Any

from ...backends.llama_cpp.install.releases import BACKENDS
from ...backends.process.worker import Worker
from ...backends.registry import ENGINES
from ...core.checks import require_choice
from ...core.errors import InputError
from ...core.events import Event
from ...core.options import ModelOptions
from ...core.settings import change_setting, load_settings, save_setting
from ...core.values import Job
from ...core.watcher import Watcher
from ...models.library import downloads
from ...models.library.listing import list_models
from ...models.library.upkeep import warm_up
from ...models.sources.pins import repository_folder
from ...planning.demand import Demand
from ...resident_manager import Resident
from ...targets.modal.gpus import choose_gpu
from ...targets.modal.sdk import NEEDS_PAYMENT, SIGN_IN, is_signed_in
from ...tasks.doctor import engine_state
from ..running import HOST, PIPELINE
from .bodies import Body, flag, text
from .fast_engine import SETUP
from .warm_ups import WARM_UPS


def _job(body: Body) -> Job:
    options: dict[str, Any] = {}
    for name, default in vars(ModelOptions()).items():
        if isinstance(default, str):
            options[name] = text(body, name, default)
        elif isinstance(number := body.get(name, default), bool) or not isinstance(number, int | type(default)):
            raise InputError(f"{name} must be a number like {default}.")
        else:
            options[name] = number
    return Job(text(body, "model"), ModelOptions(**options))


def status(body: Body) -> Body:
    settings = load_settings()
    return {
        "residents": [
            {
                "id": r.worker.pid,
                "model": r.spec.label,
                "engine": r.spec.engine,
                "device": r.spec.device.label,
                "bytes": r.size,
                "busy": r.busy,
            }
            for r in PIPELINE.manager.residents()
        ],
        "loading": WARM_UPS.listed(),
        "devices": [
            {"device": d.label, "name": d.name, "total": d.total, "free": PIPELINE.host.free_memory(d)}
            for d in PIPELINE.host.devices()
        ],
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


def models(body: Body) -> Body:
    planner = PIPELINE.planning.foreseeing_planner(load_settings(), Watcher())
    return {"models": [vars(model) for model in list_models(PIPELINE.planning, planner)]}


def engines(body: Body) -> Body:
    planner = PIPELINE.planning.planner(load_settings(), Watcher())
    states = {name: engine_state(planner, engine) for name, engine in ENGINES.items()}
    return {"engines": [{"name": name, "ready": ready, "state": state} for name, (ready, state) in states.items()]}


def runtime(body: Body) -> Body:
    return SETUP.state()


def runtime_install(body: Body) -> Body:
    require_choice("backend", backend := text(body, "backend", "auto"), ("auto", *BACKENDS))
    SETUP.start("" if backend == "auto" else backend)
    return runtime(body)


def runtime_stop(body: Body) -> Body:
    SETUP.stop()
    return runtime(body)


def runtime_remove(body: Body) -> Body:
    SETUP.remove()
    return runtime(body)


def runtime_consent(body: Body) -> Body:
    """null is "not now"."""
    if body.get("agreed", False) is None:
        HOST.question.postpone()
    else:
        save_setting("runtime_consent", flag(body, "agreed"))
    return runtime(body)


def page(body: Body) -> Body:
    HOST.question.pages.add(text(body, "client_id"))
    return {}


def _one_or_all(body: Body) -> int | None:
    if not isinstance(wanted := body.get("id"), int | None):
        raise InputError("id must be a model's number in the status, or left out for all of them.")
    return wanted


def unload(body: Body) -> Body:
    wanted = _one_or_all(body)
    return {"unloaded": PIPELINE.manager.unload(lambda resident: wanted in (None, resident.worker.pid), later=True)}


def warm(body: Body) -> Body:
    with WARM_UPS.watching((job := _job(body)).model) as watcher:
        return {"metadata": [result.metadata for result in warm_up(PIPELINE, job, watcher)]}


def warm_stop(body: Body) -> Body:
    return {"stopped": WARM_UPS.stop(_one_or_all(body))}


def remove(body: Body) -> Body:
    home, typed = HOST.folders(load_settings()).home, text(body, "model")
    folders = [repository_folder(home, reference.repository) for reference in downloads.hub_references(typed)]

    def is_of_it(resident: Resident[Worker]) -> bool:
        return any(map(Path(resident.spec.path).is_relative_to, folders))

    def refuse(event: Event) -> None:
        raise InputError(f"{typed} is being downloaded. Stop that run first.")

    PIPELINE.manager.unload(is_of_it)  # Windows cannot delete a file that is open
    if any(map(is_of_it, PIPELINE.manager.residents())):
        raise InputError(f"{typed} is in use. Delete it when the run has ended.")
    return {"removed": len(downloads.remove(home, typed, Watcher(refuse)))}


def pin(body: Body) -> Body:
    on_modal = flag(body, "run_on_modal", False)
    job, planner = _job(body), PIPELINE.planning.foreseeing_planner(settings := load_settings(), Watcher())
    if on_modal:
        choice, _ = choose_gpu(job, Demand(), settings, planner.resolver)
    else:
        choice = planner.best(planner.inspect(job), Demand(job.options)).choice
    return {"model": choice.profile.reference}


def allow_folder(body: Body) -> Body:
    typed = text(body, "folder").strip().strip('"')
    if not flag(body, "allowed", True):
        change_setting(
            "allowed_folders", lambda: [entry for entry in load_settings().allowed_folders if entry != typed]
        )
        return status(body)
    if not typed.isprintable() or not (folder := Path(typed)).is_absolute() or not folder.is_dir():
        raise InputError(f"{typed!r} is not the full path of a folder on this machine.")
    if (folder := folder.resolve()).parent == folder:
        raise InputError("That would let any workflow use the whole disk. Choose the dataset's own folder.")
    change_setting("allowed_folders", lambda: list(dict.fromkeys([*load_settings().allowed_folders, str(folder)])))
    return status(body)


def modal_consent(body: Body) -> Body:
    save_setting("modal_consent", flag(body, "agreed"))
    return status(body)
