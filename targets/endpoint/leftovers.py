"""Models that we had a server load, noted on disk, so that the next start can unload what a killed process left."""

import contextlib
import hashlib
import math
import os
import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from ...backends.http.client import ServerError
from ...core.errors import LLMError
from ...core.settings import Folders, Settings
from ...core.storage import read_record, write_record
from .survey import Server, survey

_UNLOAD_SECONDS = 10
_freeing = threading.Lock()
_THIS_START = uuid.uuid4().hex  # a restart in place, as ComfyUI-Manager's, keeps the process and its id


@dataclass(frozen=True)
class Receipt:
    """A note on disk that this process had the model loaded."""

    folders: Folders
    endpoint: str
    model: str

    def keep_until(self, until: float) -> None:
        """Write the receipt. At `until` the server drops the model; a later one of that name is somebody else's."""
        fields = {"endpoint": self.endpoint, "model": self.model, "until": None if math.isinf(until) else until}
        holder = {"process": os.getpid(), "started": psutil.Process().create_time(), "start": _THIS_START}
        with contextlib.suppress(LLMError):  # a read-only disk must not cost the answer
            write_record(self._path, {**fields, **holder})

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    @property
    def _path(self) -> Path:
        name = hashlib.sha256(ascii((self.endpoint, self.model)).encode()).hexdigest()[:16]
        return self.folders.receipts / f"{name}.json"


def free_leftovers(folders: Folders, settings: Settings) -> None:
    with _freeing:
        for path in folders.receipts.glob("*.json"):
            with contextlib.suppress(LLMError, ValueError, KeyError, OSError):
                _free(path, settings)


def unload_and_wait(server: Server, model: str) -> None:
    with contextlib.suppress(ServerError):  # a server that is gone holds nothing
        if loaded := server.loaded(model):
            server.unload(loaded)
        end = time.monotonic() + _UNLOAD_SECONDS
        while loaded and server.loaded(model) and time.monotonic() < end:
            time.sleep(0.05)


def _free(path: Path, settings: Settings) -> None:
    receipt = read_record(path)
    started = float(str(receipt["started"]))
    process = int(str(receipt["process"]))
    if _is_held(receipt, process, started):
        return
    path.unlink()
    is_still_ours = started > psutil.boot_time() and time.time() < float(str(receipt["until"] or math.inf))
    endpoint = settings.endpoints.get(str(receipt["endpoint"]))
    if is_still_ours and endpoint and not endpoint.sends_to():
        with contextlib.suppress(ServerError):
            unload_and_wait(survey(endpoint), str(receipt["model"]))


def _is_held(receipt: Mapping[str, object], process: int, started: float) -> bool:
    if process == os.getpid():
        return receipt["start"] == _THIS_START
    return _is_running(process, started)


def _is_running(process: int, started: float) -> bool:
    with contextlib.suppress(psutil.Error):
        return abs(psutil.Process(process).create_time() - started) < 1
    return False
