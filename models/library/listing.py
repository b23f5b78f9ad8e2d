"""The models to offer, each with what it would run on here and its download. Nothing is asked of the Hub."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import DoesNotFitError, LLMError
from ...core.values import Job
from ...llm_profiles import catalogue, catalogue_name_of, estimated_profiles
from ...llm_resolver import catalogue_builds
from ...llm_staging import has_weights
from ...planning.builds import Builds, Estimated
from ...planning.demand import Demand
from ...planning.planner import Planner, faster_name
from ...planning.ranking import routes
from ...planning.sizing import Plan
from ...targets.local.preparing import LocalPlanning
from ..references import OTHER_PROGRAMS, Named
from ..sources.gguf_names import is_projector, quantization_of
from ..sources.layout import first_shard, shard_pattern
from ..sources.on_disk import local_models
from .downloads import Downloaded, downloaded, unfinished_in

ONE_IMAGE = Demand(tokens=1600)


@dataclass(frozen=True)
class Listed:
    name: str
    kind: str
    about: str
    bytes: int
    fits: bool
    runs: str  # where and how, or why not
    download: int = 0
    same_as: str = ""  # the catalogue name that stands for this download
    deleted_as: str = ""  # the name of exactly its files, if they are ours to delete


def describe(plan: Plan) -> str:
    spec = plan.claim.spec
    place = "on the CPU" if spec.device.kind == "cpu" else "on the GPU"
    share = f"{plan.gpu_share:.0%} " if spec.split else ""
    smaller_build = plan.choice.profile.quantization if plan.choice.instead_of else ""
    fewer_bits = f"in {spec.bits} bits" if spec.bits else smaller_build
    return ", ".join(filter(None, [spec.engine, f"{share}{place}", fewer_bits]))


def list_catalogue(planning: LocalPlanning, planner: Planner) -> Iterator[Listed]:
    """By the catalogue's figures. A run works it out from the model's own files."""
    home = planner.resolver.folders.home
    for name, entry in catalogue().items():
        here = [form for form, build in catalogue_builds(Named(name)).items() if has_weights(home, build.repository)]
        builds = Estimated(name, here)
        about = entry.about + (" (downloaded)" if here else "")
        plan, runs = _planned(planner, functools.partial(Estimated, name, here))
        if not plan:
            forms = [route.format for route in routes(builds, ONE_IMAGE, planner.engines, planner.measure())]
            least = min(builds.profiles(form)[0].snapshot.size for form in forms)
            yield Listed(
                name=name,
                kind="catalogue",
                about=about,
                bytes=least,
                fits=False,
                runs=runs,
                download=0 if here else least,
            )
            continue
        snapshot = plan.choice.profile.snapshot
        yield Listed(
            name=name,
            kind="catalogue",
            about=about,
            bytes=snapshot.size,
            fits=True,
            runs=runs,
            download=builds.bytes_to_download([snapshot]),
        )
        if here and (faster := planning.faster_build(planner, plan, ONE_IMAGE)):
            size = faster.choice.profile.snapshot.size
            yield Listed(
                name=faster_name(faster),
                kind="catalogue",
                about=f"A faster build of {name}",
                bytes=size,
                fits=True,
                runs=describe(faster),
                download=size,
            )


def list_models(planning: LocalPlanning, planner: Planner) -> Iterator[Listed]:
    yield from list_catalogue(planning, planner)
    yield from _list_downloaded(planner)
    folders = planner.resolver.folders
    for name, path in local_models(folders).items():
        place, _, inside = name.partition(":")
        if place != "hfcache":
            yield _listed(
                planner=planner,
                name=name,
                kind="local",
                path=path,
                about=OTHER_PROGRAMS.get(place, "") and f"In {OTHER_PROGRAMS[place]}",
            )
        elif not has_weights(folders.home, "/".join(inside.split("/")[:2])) and _is_complete(planner, name):
            yield _listed(planner=planner, name=name, kind="local", path=path, about=f"In {OTHER_PROGRAMS[place]}")


def _list_downloaded(planner: Planner) -> Iterator[Listed]:
    sound, unreadable = downloaded(planner.resolver.folders.home)
    for pins in unreadable:
        yield Listed(
            name=pins.repository,
            kind="downloaded",
            about="",
            bytes=0,
            fits=False,
            runs=pins.problem,
            deleted_as=pins.repository,
        )
    for model in sound:
        pinned = f"{model.repository}@{model.commit}"
        unfinished = unfinished_in(model.folder)
        files = {first_shard(file) if file.endswith(".gguf") else "" for file in (*model.weights, *unfinished)}
        files = {file for file in files if not is_projector(file)} or ({""} if unfinished else set())
        for file in sorted(files):
            build = f":{file}" if file else ""
            name = (model.repository if model.current else pinned) + build
            if arrived := sum(size for part, size in unfinished.items() if file in ("", first_shard(part))):
                entry = Listed(
                    name=name,
                    kind="downloaded",
                    about="Unfinished",
                    bytes=arrived,
                    fits=True,
                    runs="The download carries on at its next use",
                )
            else:
                entry = _listed(planner, name, "downloaded", model.folder / file)
            yield replace(entry, same_as=_catalogue_twin(model, file), deleted_as=pinned + build)


def _catalogue_twin(model: Downloaded, file: str) -> str:
    name = catalogue_name_of(model.repository)
    if not name:
        return ""
    builds = catalogue_builds(Named(name))
    is_its_commit = model.current or any(build.revision == model.commit for build in builds.values())
    is_usual = not file or (
        "gguf" in builds and quantization_of(file) == estimated_profiles(name, "gguf")[0].quantization
    )
    return name if is_its_commit and is_usual else ""


def _listed(planner: Planner, name: str, kind: str, path: Path, about: str = "") -> Listed:
    plan, runs = _planned(planner, lambda: planner.inspect(Job(name)))
    return Listed(
        name=name,
        kind=kind,
        about=about,
        bytes=plan.choice.profile.snapshot.size if plan else _size(path),
        fits=plan is not None,
        runs=runs,
    )


def _is_complete(planner: Planner, name: str) -> bool:
    try:
        planner.inspect(Job(name))
    except LLMError:
        return False
    return True


def _planned(planner: Planner, inspect: Callable[[], Builds]) -> tuple[Plan | None, str]:
    try:
        plan = planner.best(inspect(), ONE_IMAGE)
    except DoesNotFitError:
        return None, "too large here"
    except LLMError as problem:
        return None, str(problem) if "endpoint:" in str(problem) else str(problem).partition(". ")[0]
    return plan, describe(plan)


def _size(path: Path) -> int:
    files = path.glob("*.safetensors") if path.is_dir() else path.parent.glob(shard_pattern(path.name))
    return sum(file.stat().st_size for file in files if file.is_file())
