"""The models to offer, each with what it would run on here and its download. Nothing is asked of the Hub."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import DoesNotFitError, LLMError
from ...core.values import SPECIALITIES, Job
from ...llm_profiles import catalogue, catalogue_name_of, estimated_profiles
from ...llm_resolver import catalogue_builds
from ...llm_staging import has_weights
from ...models.references import OTHER_PROGRAMS, Named
from ...models.sources.gguf_names import is_projector, quantization_of
from ...models.sources.layout import first_shard, shard_pattern
from ...models.sources.on_disk import local_models
from ...planning.builds import Builds, Estimated
from ...planning.demand import Demand
from ...planning.planner import Planner, faster_name
from ...planning.ranking import routes
from ...planning.sizing import Plan
from ...targets.local.preparing import LocalPlanning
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
    speciality: str = ""  # "speech" or "tags", for a model that does nothing else
    sees: bool | None = None  # whether it takes pictures, if its own files were read


def describe(plan: Plan) -> str:
    spec = plan.claim.spec
    place = "on the CPU" if spec.device.kind == "cpu" else "on the GPU"
    share = f"{plan.gpu_share:.0%} " if spec.split else ""
    words = [spec.engine, f"{share}{place}"]
    if spec.bits:
        words.append(f"in {spec.bits} bits")
    elif plan.choice.instead_of:
        words.append(plan.choice.profile.quantization)
    return ", ".join(word for word in words if word)


def list_catalogue(planning: LocalPlanning, planner: Planner) -> Iterator[Listed]:
    """Lists the catalogue's models, planned from its figures. A run plans from the model's own files."""
    home = planner.resolver.folders.home
    for name, entry in catalogue().items():
        here = [
            form for form, build in catalogue_builds(Named(name), home).items() if has_weights(home, build.repository)
        ]
        builds = Estimated(name, here)
        speciality = "".join(entry.modalities & SPECIALITIES)
        about = f"{entry.about} (downloaded)" if here else entry.about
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
                speciality=speciality,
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
            speciality=speciality,
        )
        faster = planning.faster_build(planner, plan, ONE_IMAGE) if here else None
        if faster:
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
        if place == "hfcache":
            repository = "/".join(inside.split("/")[:2])
            if has_weights(folders.home, repository) or not _is_complete(planner, name):
                continue
        about = f"In {OTHER_PROGRAMS[place]}" if place in OTHER_PROGRAMS else ""
        yield _listed(planner, name, kind="local", path=path, about=about)


def _list_downloaded(planner: Planner) -> Iterator[Listed]:
    readable, unreadable = downloaded(planner.resolver.folders.home)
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
    for model in readable:
        pinned = f"{model.repository}@{model.commit}"
        unfinished = unfinished_in(model.folder)
        for file in _build_files(model, unfinished):
            build = f":{file}" if file else ""
            name = f"{model.repository}{build}" if model.current else f"{pinned}{build}"
            arrived = sum(size for part, size in unfinished.items() if file in ("", first_shard(part)))
            if arrived:
                entry = Listed(
                    name=name,
                    kind="downloaded",
                    about="Unfinished",
                    bytes=arrived,
                    fits=True,
                    runs="The download carries on at its next use",
                )
            else:
                entry = _listed(planner, name, kind="downloaded", path=model.folder / file)
            yield replace(
                entry, same_as=_catalogue_twin(planner.resolver.folders.home, model, file), deleted_as=pinned + build
            )


def _build_files(model: Downloaded, unfinished: dict[str, int]) -> list[str]:
    """Lists the first shard of each GGUF build. An empty name stands for the folder as a whole."""
    files = {first_shard(file) if file.endswith(".gguf") else "" for file in (*model.weights, *unfinished)}
    builds = sorted(file for file in files if not is_projector(file))
    if unfinished and not builds:
        return [""]
    return builds


def _catalogue_twin(home: Path, model: Downloaded, file: str) -> str:
    name = catalogue_name_of(model.repository)
    if not name:
        return ""
    builds = catalogue_builds(Named(name), home)
    if model.repository.lower() not in (build.repository.lower() for build in builds.values()):
        return ""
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
        speciality="".join(plan.choice.profile.modalities & SPECIALITIES) if plan else "",
        sees="image" in plan.choice.profile.modalities if plan else None,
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
        if "endpoint:" in str(problem):  # the way out is in a later sentence
            return None, str(problem)
        first_sentence, _, _ = str(problem).partition(". ")
        return None, first_sentence
    return plan, describe(plan)


def _size(path: Path) -> int:
    files = path.glob("*.safetensors") if path.is_dir() else path.parent.glob(shard_pattern(path.name))
    return sum(file.stat().st_size for file in files if file.is_file())
