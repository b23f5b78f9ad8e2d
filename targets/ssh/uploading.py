"""A job as a box is to see it. A model or an adapter that exists only on this machine is sent there first."""

import re
from dataclasses import replace
from pathlib import Path
from typing import cast

from ...core import wire
from ...core.errors import LLMError
from ...core.events import Progress
from ...core.storage import disk_errors
from ...core.values import Job
from ...core.watcher import Watcher
from ...llm_profiles import Snapshot
from ...llm_resolver import Resolver
from ...models.references import Local
from ...models.sources.on_disk import find_local
from ...planning.builds import Inspected
from ..remote.own_files import job_on_a_copy, local_name, remembered_hash
from .link import Link

PIECE_BYTES = 4 * 2**20


def is_only_here(typed: str, resolver: Resolver) -> bool:
    """Whether a model's files are only on this machine. A `local:` name that is not here may be the box's own."""
    found = _here(typed, resolver)
    return bool(found) and _hub_name(typed, resolver) == typed


def job_there(job: Job, link: Link, resolver: Resolver) -> Job:
    lora = job.options.lora
    if is_only_here(lora, resolver):
        snapshot, file_name = resolver.adapter(lora)
        job = replace(job, options=replace(job.options, lora=local_name(_send(snapshot, link, resolver), file_name)))
    if not is_only_here(job.model, resolver):
        return replace(job, model=_hub_name(job.model, resolver))
    builds = Inspected(replace(job, options=replace(job.options, lora=lora)), resolver)
    [form] = builds.formats
    profile = builds.profiles(form)[0]
    head = profile.head.files if profile.head else ()
    snapshot = replace(profile.snapshot, files=(*profile.snapshot.files, *head))
    return job_on_a_copy(job, profile, _send(snapshot, link, resolver))


def _here(typed: str, resolver: Resolver) -> tuple[Local, Path] | None:
    try:
        reference = resolver.parse(typed)
        return (reference, find_local(reference, resolver.folders)) if isinstance(reference, Local) else None
    except LLMError:
        return None


def _hub_name(typed: str, resolver: Resolver) -> str:
    """Turn an `hfcache:` name into its Hub name, which the box can download. Any other name stays as it is."""
    found = _here(typed, resolver)
    if not found or found[0].place != "hfcache":
        return typed
    reference, path = found
    owner, name, *inside = re.split(r"[/\\]", reference.path)
    commit = path.parts[-1 - len(inside)]
    return f"{owner}/{name}@{commit}:{'/'.join(inside)}".rstrip(":")


def _send(snapshot: Snapshot, link: Link, resolver: Resolver) -> str:
    """Upload the pieces of a snapshot that the box says it lacks, and return its folder there."""
    watcher = resolver.watcher
    digest = remembered_hash(snapshot, resolver.folders.home, watcher)
    last_word = re.split(r"[/\\:]", snapshot.label.rstrip("/\\"))[-1].removesuffix(".gguf")
    folder = f"{re.sub(r'[^A-Za-z0-9]+', '-', last_word)[:60].strip('-')}-{digest[:16]}"
    files = tuple((file.name, file.size) for file in snapshot.files)
    piece = wire.UploadPiece(label=snapshot.label, folder=folder, digest=digest, files=files)
    while wanted := link.ask(piece, watcher):
        number, position = cast(list[int], wanted)
        piece = replace(piece, file=number, position=position, data=_read(snapshot, number, position))
        _show(snapshot, sum(size for _, size in files[:number]) + position, link.name, watcher)
    return folder


def _read(snapshot: Snapshot, number: int, position: int) -> bytes:
    file = snapshot.files[number]
    path = snapshot.folder / file.name
    with disk_errors(path), path.open("rb") as stream:
        stream.seek(position)
        data = stream.read(PIECE_BYTES)
        if not data and position < file.size:
            raise OSError("it changed during its upload")
        return data


def _show(snapshot: Snapshot, done: int, name: str, watcher: Watcher) -> None:
    watcher.emit(Progress("upload", f"{snapshot.label} to {name}", done, snapshot.size))
