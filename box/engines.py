"""Installs an engine on a box when a model first needs it, since torch alone takes gigabytes."""

import contextlib
import functools

from ..core import cuda_driver
from ..core.errors import DoesNotFitError, InstallError
from ..core.events import Progress
from ..core.settings import load_settings
from ..core.values import Job
from ..core.watcher import Watcher
from ..planning.demand import Demand
from ..planning.ranking import Route, routes
from ..targets.local.preparing import LocalPlanning
from ..targets.ssh.packages import FOR_AN_ENGINE, for_the_driver
from . import bootstrap


def install_what_is_needed(planning: LocalPlanning, job: Job, demand: Demand, watcher: Watcher) -> None:
    if engine := missing_engine(planning, job, demand, watcher):
        try:
            bootstrap.install(_packages_of(engine), functools.partial(_report, engine, watcher))
        except bootstrap.SetupError as problem:
            raise InstallError(str(problem)) from problem


def missing_engine(planning: LocalPlanning, job: Job, demand: Demand, watcher: Watcher) -> str:
    """Name the engine to install, if any: the model's best, or a later one if that would leave an NVIDIA card idle."""
    planner = planning.planner(load_settings(), watcher)
    builds = planner.inspect(job)
    machine = planner.measure()
    ranked = routes(builds, demand, planner.engines, machine)
    missing = next(filter(_is_missing, ranked), None)
    if missing is None or missing is ranked[0]:
        return missing.installation.engine.name if missing else ""
    if machine.devices[0].kind != "cuda" or job.options.device == "cpu":
        return ""
    # Many rented machines are too old for llama.cpp's CUDA build, and have no Vulkan.
    with contextlib.suppress(DoesNotFitError):
        planning.prepare(planner, builds, demand)
    engines = planning.planner(load_settings(), watcher).engines
    best, *_ = routes(builds, demand, engines, machine)
    return "" if machine.gpus_for(engines.support(best.installation)) else missing.installation.engine.name


def _is_missing(route: Route) -> bool:
    engine = route.installation.engine.name
    return engine in FOR_AN_ENGINE and not bootstrap.is_installed(_packages_of(engine))


def _packages_of(engine: str) -> list[str]:
    return for_the_driver(FOR_AN_ENGINE[engine], cuda_driver.version())


def _report(engine: str, watcher: Watcher, doing: str) -> None:
    watcher.check()
    if doing:
        watcher.emit(Progress("install", f"{engine} ({doing})"))
