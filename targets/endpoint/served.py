"""A model that we had a server on this machine load, as a resident: evicting it has the server unload it."""

import atexit
import contextlib
import math
import threading
import time

from ...backends.http.client import ServerError
from ...backends.process.worker import Worker, child_environment
from ...core.process.tree import pack_command
from ...core.values import Device
from .leftovers import Receipt, unload_and_wait
from .survey import LoadedModel, Server

_WATCH_SECONDS = 2


class EndpointWorker(Worker):
    """The child that talks to the server."""

    def __init__(self, name: str, stall_seconds: float) -> None:
        super().__init__(f"The endpoint {name}", pack_command("", "--child"), child_environment({}), stall_seconds)


class ServedModel(EndpointWorker):
    def __init__(self, receipt: Receipt, stall_seconds: float, server: Server, size: int) -> None:
        self._receipt = receipt
        self._server = server
        self._size = size
        # Once the server has dropped the model by itself, one of that name is somebody else's.
        self._ours_until = math.inf
        self._runs = 0
        self._changing = threading.Lock()
        self._watching: threading.Thread | None = None
        super().__init__(receipt.endpoint, stall_seconds)
        atexit.register(self.close)

    @property
    def alive(self) -> bool:
        return super().alive and time.time() < self._ours_until

    def memory(self, device: Device) -> int:
        return self._size

    def begin_run(self) -> None:
        with self._changing:
            self._runs += 1
            self._keep_until(math.inf)

    def end_run(self) -> None:
        with self._changing:
            self._runs -= 1
            if self._runs:
                return
            loaded = self._loaded()
            if loaded:
                self._size = loaded.size
                self._keep_until(loaded.until)
            else:
                self._keep_until(0)
            if not self._watching:
                self._watching = threading.Thread(target=self._watch, name="resident-llm-served", daemon=True)
                self._watching.start()

    def close(self) -> None:
        super().close()
        atexit.unregister(self.close)
        with self._changing:
            if time.time() < self._ours_until:
                unload_and_wait(self._server, self._receipt.model)
                self._keep_until(0)

    def _watch(self) -> None:
        """Notice when the server drops the model, as it does for another one, or when its user says so."""
        while self.alive:
            time.sleep(_WATCH_SECONDS)
            with self._changing:
                if self.alive and not self._runs and not self._loaded():
                    self._keep_until(0)

    def _loaded(self) -> LoadedModel | None:
        with contextlib.suppress(ServerError):
            return self._server.loaded(self._receipt.model)
        return None

    def _keep_until(self, until: float) -> None:
        """Note until when the model is ours. 0 means that it is ours no longer."""
        self._ours_until = until
        if until:
            self._receipt.keep_until(until)
        else:
            self._receipt.discard()
