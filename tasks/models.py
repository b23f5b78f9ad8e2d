"""Looking after models: what is downloaded, and pulling, updating, verifying, removing and warming them."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image as Pillow

from ..core.errors import InputError, StorageError, UnsupportedError
from ..core.events import Result, Warned
from ..core.options import Sampling
from ..core.settings import load_settings
from ..core.storage import disk_errors, locked
from ..core.values import Chat, Job
from ..core.watcher import Watcher
from ..llm_inputs import build_chat
from ..llm_profiles import Profile
from ..llm_resolver import catalogue_builds
from ..llm_staging import read_manifest
from ..local.templates import rendered, stage_with_sound_template
from ..media.images import bounded
from ..pipeline import Pipeline
from ..planning.demand import Demand
from ..sources.layout import is_projector, quantization_of
from ..sources.pins import read_pins, repository_folder, repository_folders
from ..sources.references import Named, OnHub, parse_reference


@dataclass(frozen=True)
class Downloaded:
    repository: str
    commit: str
    folder: Path
    size: int
    weights: tuple[str, ...]
    current: bool  # what the name without a commit means


@dataclass(frozen=True)
class Unreadable:
    repository: str
    problem: str


def downloaded(home: Path) -> tuple[list[Downloaded], list[Unreadable]]:
    sound, unreadable = list[Downloaded](), []
    for root in repository_folders(home):
        try:
            sound += _commits(root)
        except StorageError as error:
            unreadable.append(Unreadable(root.name.replace("--", "/", 1), str(error)))
    return sound, unreadable


def _commits(root: Path) -> Iterator[Downloaded]:
    if pins := read_pins(root):
        for commit in pins.files:
            if files := read_manifest(folder := root / commit):
                weights = tuple(
                    name for name in files if name.endswith((".gguf", ".safetensors")) and not is_projector(name)
                )
                size = sum(int(entry["size"]) for entry in files.values())
                yield Downloaded(pins.repository, commit, folder, size, weights, pins.refs.get("main") == commit)


def hub_references(typed: str) -> list[OnHub]:
    reference = parse_reference(typed)
    if not isinstance(reference, Named | OnHub):
        raise InputError(f"{typed} is not a download of this pack's, so it is left alone.")
    return list(catalogue_builds(reference).values()) if isinstance(reference, Named) else [reference]


def pull(pipeline: Pipeline, job: Job, watcher: Watcher, *, update: bool = False) -> Profile:
    """The build that a run would choose."""
    settings = load_settings()
    planner = pipeline.planning.planner(settings, watcher)
    planner = replace(planner, resolver=replace(planner.resolver, update=update))
    ready = pipeline.planning.prepare(planner, planner.inspect(job), Demand(job.options))
    for warning in (*ready.plan.warnings, *ready.warnings):
        watcher.emit(Warned(warning))
    stage_with_sound_template(ready.plan.choice, (), settings.download_limit_gib, watcher)
    return ready.plan.choice.profile


def remove(home: Path, typed: str, watcher: Watcher) -> list[Path]:
    """With @commit or :QUANT, only those files, and the pin stays."""
    removed = []
    explicit = isinstance(parse_reference(typed), OnHub)
    for reference in hub_references(typed):
        root = repository_folder(home, reference.repository)
        if not root.is_dir():
            continue
        with locked(root / "files.lock", watcher, "a download"), disk_errors(root):
            paths = [path for path in root.iterdir() if path.suffix != ".lock"]
            if explicit and reference.revision != "main":
                pins = read_pins(root)
                commit = pins.refs.get(reference.revision, reference.revision) if pins else reference.revision
                paths = [path for path in paths if path.name == commit]
            if wanted := reference.quantization:
                files = [
                    file
                    for path in paths
                    for file in path.rglob("*.gguf*")
                    if not is_projector(file.name.removesuffix(".part"))
                ]
                paths = [
                    file
                    for file in files
                    if wanted.upper() == quantization_of(file.name) or file.as_posix().endswith(f"/{wanted}")
                ]
            for path in paths:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            removed += paths
    if not removed:
        raise InputError(f"{typed} is not downloaded.")
    return removed


def warm_up(pipeline: Pipeline, job: Job, watcher: Watcher) -> list[Result]:
    """Loads a model and runs each kind of request that it takes, so that the first real one is at full speed."""
    job, brief = replace(job, keep_loaded=True), Sampling(max_new_tokens=8, temperature=0)
    results = pipeline.answer(job, [build_chat("Name a colour.", brief)], watcher)
    image = bounded(Pillow.new("RGB", (512, 512), "red"), 512)
    with contextlib.suppress(UnsupportedError):  # a text model refuses before any work is done
        results += pipeline.answer(job, [build_chat("Name this colour.", brief, media=[image])], watcher)
    return results


def preview(pipeline: Pipeline, job: Job, request: Chat, watcher: Watcher) -> str:
    """What the model would get. Only its tokenizer files are downloaded."""
    planner = pipeline.planning.foreseeing_planner(load_settings(), watcher)
    profile = planner.best(planner.inspect(job), Demand.of(job.options, [request])).choice.profile
    return rendered(profile, request, watcher)
