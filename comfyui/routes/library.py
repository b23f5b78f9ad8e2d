"""What the picker lists: models and engines. Pinning a model, and deleting one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pydantic

from ...backends.process.worker import Worker
from ...backends.registry import ENGINES
from ...core.errors import InputError
from ...core.events import Event
from ...core.options import ModelOptions
from ...core.settings import load_settings
from ...core.values import Job
from ...core.watcher import Watcher
from ...models.sources.pins import repository_folder
from ...resident_manager import Resident
from ...tasks.doctor import engine_state
from ...tasks.library import downloads
from ...tasks.library.listing import list_models
from ..running import HOST, PIPELINE
from .bodies import Body
from .lanes import LOOKING
from .registry import Reply, Who, route


class NamedModel(Body):
    model: str


if TYPE_CHECKING:
    _WithOptions = NamedModel
else:  # a field for each input of LLM Model Options
    _OPTIONS = {name: (type(default), default) for name, default in vars(ModelOptions()).items()}
    _WithOptions = pydantic.create_model("_WithOptions", __base__=NamedModel, **_OPTIONS)


class ModelBody(_WithOptions):
    def job(self) -> Job:
        return Job(self.model, ModelOptions().with_typed(vars(self)))


class Pinning(ModelBody):
    run_on_modal: bool = False


@route("GET", who=Who.ANYONE, lane=LOOKING)
def models() -> Reply:
    planner = PIPELINE.planning.foreseeing_planner(load_settings(), Watcher())
    return {"models": [vars(model) for model in list_models(PIPELINE.planning, planner)]}


@route("GET", who=Who.ANYONE, lane=LOOKING)
def engines() -> Reply:
    planner = PIPELINE.planning.planner(load_settings(), Watcher())
    states = {name: engine_state(planner, engine) for name, engine in ENGINES.items()}
    return {"engines": [{"name": name, "ready": ready, "state": state} for name, (ready, state) in states.items()]}


@route("POST", who=Who.ANYONE, lane=LOOKING)
def pin(body: Pinning) -> Reply:
    job = replace(body.job(), run_on_modal=body.run_on_modal)
    settings = load_settings()
    return {"model": PIPELINE.target_for(job, settings).pinned(job, settings, Watcher())}


@route("POST", who=Who.OWNER)
def remove(body: NamedModel) -> Reply:
    home = HOST.folders(load_settings()).home
    typed = body.model
    folders = [repository_folder(home, reference.repository) for reference in downloads.hub_references(home, typed)]

    def is_of_it(resident: Resident[Worker]) -> bool:
        return any(map(Path(resident.spec.path).is_relative_to, folders))

    def refuse(event: Event) -> None:
        raise InputError(f"{typed} is being downloaded. Stop that run first.")

    PIPELINE.manager.unload(is_of_it)  # Windows cannot delete a file that is open
    if any(map(is_of_it, PIPELINE.manager.residents())):
        raise InputError(f"{typed} is in use. Delete it when the run has ended.")
    return {"removed": len(downloads.remove(home, typed, Watcher(refuse)))}
