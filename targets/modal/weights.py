"""Gets a model's files onto Modal's volume without a GPU: from the Hub by the stager, or uploaded once by hash."""

import contextlib
import hashlib
import queue
import time
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import modal

from ...core import wire
from ...core.errors import HubRefusedError, LLMError
from ...core.events import Progress
from ...core.settings import Settings
from ...core.storage import disk_errors, read_record, write_record
from ...core.watcher import POLL_SECONDS, Watcher
from ...llm_profiles import Snapshot
from ...llm_staging import require_within_limit
from ...models.sources.pins import repository_folder
from . import sdk
from .calls import Call
from .contract import APP, STAGER, WEIGHTS_VOLUME
from .deployment import ensure_deployed

STAGE_SECONDS = 4 * 3600
_SLOWEST_UPLOAD = 100_000  # bytes a second
_BLOCK_BYTES = 8 * 2**20


def place(snapshot: Snapshot, settings: Settings, home: Path, watcher: Watcher) -> str:
    """The folder on the volume that holds the snapshot."""
    volume = modal.Volume.from_name(WEIGHTS_VOLUME, create_if_missing=True)
    if snapshot.repository:
        folder = (repository_folder(Path(), snapshot.repository) / snapshot.commit).as_posix()
    else:
        folder = f"uploads/{_content_hash(snapshot, home, watcher)}"
    # Files get their names only when they are whole and verified, so a listing is proof enough.
    present = sdk.wait(_listing(volume, folder), seconds=60, watcher=watcher, doing="looking for the model")
    if any(present.get(f"{folder}/{file.name}") != file.size for file in snapshot.files):
        require_within_limit(snapshot.label, snapshot.size, settings.download_limit_gib)
        if snapshot.repository:
            ensure_deployed(STAGER, home, watcher)
            _stage(snapshot, folder, watcher)
        else:
            watcher.emit(Progress("upload", snapshot.label))
            seconds = STAGE_SECONDS + snapshot.size / _SLOWEST_UPLOAD
            sdk.wait(_upload(volume, snapshot, folder), seconds, watcher, doing="uploading the model")
    return folder


async def _listing(volume: modal.Volume, folder: str) -> dict[str, int]:
    try:
        return {entry.path.lstrip("/"): entry.size for entry in await volume.listdir.aio(folder, recursive=True)}
    except (modal.exception.NotFoundError, FileNotFoundError):
        return {}


async def _upload(volume: modal.Volume, snapshot: Snapshot, folder: str) -> None:
    async with volume.batch_upload(force=True) as batch:
        for file in snapshot.files:
            batch.put_file(snapshot.folder / file.name, f"/{folder}/{file.name}")


def _content_hash(snapshot: Snapshot, home: Path, watcher: Watcher) -> str:
    state = repr((snapshot.folder, snapshot.files, snapshot.stamp())).encode("utf-8", "replace")
    note = home / "modal" / f"{hashlib.sha256(state).hexdigest()[:24]}.json"
    with contextlib.suppress(ValueError, KeyError):
        return str(read_record(note)["hash"])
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
    content_hash = digest.hexdigest()[:32]
    write_record(note, {"hash": content_hash})
    return content_hash


def _stage(snapshot: Snapshot, folder: str, watcher: Watcher) -> None:
    files = tuple((file.name, file.size, file.digest) for file in snapshot.files)
    order = wire.Stage(repository=snapshot.repository, commit=snapshot.commit, folder=folder, files=files)
    try:
        _call_stager(order, watcher)
    except HubRefusedError:
        # The token leaves this machine only for a repository that refuses us without it.
        token = huggingface_hub.get_token()
        if not token:
            raise
        _call_stager(replace(order, token=token), watcher)


def _call_stager(order: wire.Stage, watcher: Watcher) -> None:
    inbox: queue.SimpleQueue[tuple[Call, object]] = queue.SimpleQueue()
    watcher.emit(Progress("wait", "Modal's downloader"))
    call = Call(modal.Function.from_name(APP, STAGER), order, STAGE_SECONDS, inbox)
    try:
        while True:
            watcher.check()
            with contextlib.suppress(queue.Empty):
                _, event = inbox.get(timeout=POLL_SECONDS)
                if isinstance(event, Progress):
                    watcher.emit(event)
                elif isinstance(event, LLMError):
                    raise event
                elif isinstance(event, wire.Ended):
                    if event.failure:
                        raise event.failure.error()
                    return
    finally:
        call.cancel()
        call.join(time.monotonic() + 1.5)
