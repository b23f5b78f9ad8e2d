"""A model that we had a server on this machine load, as a resident: evicting it has the server unload it."""

import contextlib
import math
import threading
import time

from ..backends.endpoint.survey import Server
from ..backends.http.client import ServerError
from ..backends.process.worker import Worker, child_environment
from ..core.process.tree import pack_command
from ..core.values import Device

_UNLOAD_SECONDS = 10


class EndpointWorker(Worker):
    """The child that talks to the server."""

    def __init__(self, name: str, stall_seconds: float) -> None:
        super().__init__(f"The endpoint {name}", pack_command("", "--child"), child_environment({}), stall_seconds)


class ServedModel(EndpointWorker):
    def __init__(self, name: str, stall_seconds: float, server: Server, model: str, size: int) -> None:
        self._server, self._model, self._size = server, model, size
        # Once the server has dropped it by itself, a model of that name is somebody else's.
        self._ours_until = math.inf
        self._unloading = threading.Lock()
        super().__init__(name, stall_seconds)

    @property
    def alive(self) -> bool:
        return super().alive and time.time() < self._ours_until

    def memory(self, device: Device) -> int:
        return self._size

    def begin_run(self) -> None:
        self._ours_until = math.inf

    def end_run(self) -> None:
        loaded = None
        with contextlib.suppress(ServerError):
            loaded = self._server.loaded(self._model)
        self._ours_until, self._size = (loaded.until, loaded.size) if loaded else (0, self._size)

    def close(self) -> None:
        super().close()
        with self._unloading, contextlib.suppress(ServerError):  # a server that is gone holds nothing
            is_ours, self._ours_until = time.time() < self._ours_until, 0
            if is_ours and (loaded := self._server.loaded(self._model)):
                self._server.unload(loaded)
                end = time.monotonic() + _UNLOAD_SECONDS
                while self._server.loaded(self._model) and time.monotonic() < end:
                    time.sleep(0.05)
