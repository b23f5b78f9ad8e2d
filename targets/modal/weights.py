"""Gets a model's files onto Modal's volume without a GPU: from the Hub by the stager, or uploaded once by hash."""

import queue
from dataclasses import replace
from pathlib import Path

import modal

from ...core import wire
from ...core.errors import HubRefusedError
from ...core.events import Progress
from ...core.settings import Settings
from ...core.watcher import Watcher
from ...llm_profiles import Snapshot
from ...llm_staging import require_within_limit
from ...models.sources.hub import hub_token
from ...models.sources.pins import repository_folder
from ..remote.chunks import CallInbox, ending_of
from ..remote.own_files import remembered_hash
from . import sdk
from .calls import Call
from .contract import APP, STAGER, WEIGHTS_VOLUME
from .deployment import ensure_deployed

STAGE_SECONDS = 4 * 3600
_SLOWEST_UPLOAD = 100_000  # bytes a second


def place(snapshot: Snapshot, settings: Settings, home: Path, watcher: Watcher) -> str:
    """Put a snapshot on the volume unless it is there already, and return its folder."""
    volume = modal.Volume.from_name(WEIGHTS_VOLUME, create_if_missing=True, client=sdk.client())
    if snapshot.repository:
        folder = (repository_folder(Path(), snapshot.repository) / snapshot.commit).as_posix()
    else:
        folder = f"uploads/{remembered_hash(snapshot, home, watcher)}"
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


def _stage(snapshot: Snapshot, folder: str, watcher: Watcher) -> None:
    files = tuple((file.name, file.size, file.digest) for file in snapshot.files)
    order = wire.Stage(repository=snapshot.repository, commit=snapshot.commit, folder=folder, files=files)
    try:
        _call_stager(order, watcher)
    except HubRefusedError:
        # The token leaves this machine only for a repository that refuses us without it.
        token = hub_token()
        if not token:
            raise
        _call_stager(replace(order, has_token=True), watcher, token)


def _call_stager(order: wire.Stage, watcher: Watcher, token: str = "") -> None:
    inbox: CallInbox = queue.SimpleQueue()
    watcher.emit(Progress("wait", "Modal's downloader"))
    stager = modal.Function.from_name(APP, STAGER, client=sdk.client())
    ending_of(Call(stager, order, STAGE_SECONDS, inbox, token), inbox, watcher)
