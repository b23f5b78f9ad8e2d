"""A model that has to be copied: the hash that names its copy, and the job that runs that copy."""

import contextlib
import hashlib
from dataclasses import replace
from pathlib import Path

from ...core.events import Progress
from ...core.storage import disk_errors, read_record, write_record
from ...core.values import Job
from ...core.watcher import Watcher
from ...llm_profiles import Profile, Snapshot

_BLOCK_BYTES = 8 * 2**20


def remembered_hash(snapshot: Snapshot, home: Path, watcher: Watcher) -> str:
    state = repr((snapshot.folder, snapshot.files, snapshot.stamp())).encode("utf-8", "replace")
    note = home / "hashes" / f"{hashlib.sha256(state).hexdigest()[:24]}.json"
    with contextlib.suppress(ValueError, KeyError):
        return str(read_record(note)["hash"])
    found = content_hash(snapshot, watcher)
    write_record(note, {"hash": found})
    return found


def content_hash(snapshot: Snapshot, watcher: Watcher) -> str:
    digest = hashlib.sha256()
    done = 0
    for file in snapshot.files:
        digest.update(f"{file.name}\0{file.size}\0".encode("utf-8", "replace"))
        path = snapshot.folder / file.name
        with disk_errors(path), path.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                watcher.check()
                digest.update(block)
                done += len(block)
                watcher.emit(Progress("verify", snapshot.label, done, snapshot.size))
    return digest.hexdigest()[:32]


def local_name(folder: str, file_name: str) -> str:
    return f"local:{folder}/{file_name}".rstrip("/")


def job_on_a_copy(job: Job, profile: Profile, folder: str) -> Job:
    """Return the job that runs a model's copy in `folder`, which is in one of the worker's model folders."""
    if profile.format != "gguf":
        return replace(job, model=local_name(folder, ""))
    options = replace(job.options, quantization="auto", projector=profile.projector or "none")
    if not profile.weights.lower().endswith(".gguf"):  # as Ollama's files
        return replace(job, model=local_name(folder, profile.weights), options=options)
    # Name the folder and the build, since shards may be in a folder below their projector.
    return replace(job, model=local_name(folder, ""), options=replace(options, quantization=profile.weights))
