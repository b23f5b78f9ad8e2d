"""The models that the pack has downloaded, and deleting them."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError, StorageError
from ...core.storage import disk_errors, locked
from ...core.watcher import Watcher
from ...llm_resolver import catalogue_builds
from ...llm_staging import read_manifest
from ...models.references import Named, OnHub, parse_reference
from ...models.sources.gguf_names import is_projector, quantization_of, spelt
from ...models.sources.layout import first_shard
from ...models.sources.pins import read_pins, repository_folder, repository_folders


@dataclass(frozen=True)
class Downloaded:
    repository: str
    commit: str
    folder: Path
    size: int
    weights: tuple[str, ...]
    current: bool  # whether this is the commit that the bare name means


@dataclass(frozen=True)
class Unreadable:
    repository: str
    problem: str


def downloaded(home: Path) -> tuple[list[Downloaded], list[Unreadable]]:
    readable = list[Downloaded]()
    unreadable = []
    for root in repository_folders(home):
        try:
            readable += _commits(root)
        except StorageError as error:
            unreadable.append(Unreadable(root.name.replace("--", "/", 1), str(error)))
    return readable, unreadable


def _commits(root: Path) -> Iterator[Downloaded]:
    pins = read_pins(root)
    if not pins:
        return
    for commit in pins.files:
        folder = root / commit
        files = {name: entry for name, entry in read_manifest(folder).items() if (folder / name).exists()}
        if not files and not unfinished_in(folder):
            continue
        weights = tuple(name for name in files if name.endswith((".gguf", ".safetensors")) and not is_projector(name))
        yield Downloaded(
            repository=pins.repository,
            commit=commit,
            folder=folder,
            size=sum(int(entry["size"]) for entry in files.values()),
            weights=weights,
            current=pins.refs.get("main") == commit,
        )


def unfinished_in(folder: Path) -> dict[str, int]:
    """Returns the bytes that have arrived of each unfinished file, by the name that it will have."""
    return {_final_name(path, folder): path.stat().st_size for path in folder.rglob("*.part")}


def _final_name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix().removesuffix(".part")


def hub_references(home: Path, typed: str) -> list[OnHub]:
    reference = parse_reference(typed)
    if not isinstance(reference, Named | OnHub):
        raise InputError(f"{typed} is not a download of this pack's, so it is left alone.")
    if isinstance(reference, Named):
        return list(catalogue_builds(reference, home).values())
    return [reference]


def remove(home: Path, typed: str, watcher: Watcher) -> list[Path]:
    """Deletes a download. With @commit or :QUANT, only that commit's or build's files go, and the pin stays."""
    removed = []
    explicit = isinstance(parse_reference(typed), OnHub)
    for reference in hub_references(home, typed):
        root = repository_folder(home, reference.repository)
        if not root.is_dir():
            continue
        with locked(root / "files.lock", watcher, "a download"), disk_errors(root):
            paths = [path for path in root.iterdir() if path.suffix != ".lock"]
            if explicit and reference.revision != "main":
                pins = read_pins(root)
                commit = pins.refs.get(reference.revision, reference.revision) if pins else reference.revision
                paths = [path for path in paths if path.name == commit]
            if reference.quantization:
                paths = [path for folder in paths for path in _files_of_build(folder, reference.quantization)]
            for path in paths:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            removed += paths
    if not removed:
        raise InputError(f"{typed} is not downloaded.")
    return removed


def _files_of_build(folder: Path, wanted: str) -> list[Path]:
    """Lists a GGUF build's files. The projector goes with the last build that needs it."""
    names = {path: _final_name(path, folder) for path in folder.rglob("*.gguf*")}
    builds = {path: name for path, name in names.items() if not is_projector(name)}
    chosen = [path for path, name in builds.items() if _is_of_build(name, wanted)]
    if chosen and len(chosen) == len(builds):
        return list(names)
    return chosen


def _is_of_build(name: str, wanted: str) -> bool:
    """Tells whether a file is of the `wanted` build, which is a quantisation or the name of any of its shards."""
    return spelt(wanted) == quantization_of(name) or f"/{first_shard(name)}".endswith(f"/{first_shard(wanted)}")
