"""Installs and removes the managed runtime for the sidebar. An install runs on a thread, and the page polls it."""

import threading

from ..core.errors import InputError, LLMError, StoppedError
from ..core.settings import load_settings
from ..core.watcher import Watcher
from ..runtime.managed import ManagedRuntime
from ..tasks.status import Status
from .running import PIPELINE
from .runtime_question import describe_offer


def _runtime(watcher: Watcher = Watcher()) -> ManagedRuntime:
    return PIPELINE.planning.runtime(PIPELINE.planning.planner(load_settings(), watcher))


class RuntimeSetup:
    def __init__(self) -> None:
        self._installing, self._stopped = threading.Lock(), threading.Event()
        self._status, self._problems = Status(), list[str]()

    def state(self) -> dict[str, object]:
        # First, so that an install which ends meanwhile is not shown as neither running nor done.
        progress = (self._status.line or "Starting") if self._installing.locked() else None
        runtime = _runtime()
        installed, offer = runtime.installed(), runtime.fresh_offer()
        return {
            "installed": installed.title if installed else None,
            "own": runtime.engines.settings.llama_server or None,
            "consent": runtime.engines.settings.runtime_consent,
            "offer": offer and describe_offer(offer),
            "problems": self._problems or list(runtime.rejections().values()),
            "progress": progress,
        }

    def start(self, backend: str) -> None:
        if not self._installing.acquire(blocking=False):
            raise InputError("The fast engine is being installed already.")
        self._stopped.clear()
        self._status, self._problems = Status(), []
        threading.Thread(target=self._install, args=(backend,), name="resident-llm-install", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        with self._installing:
            pass

    def remove(self) -> None:
        self.stop()
        runtime, self._problems = _runtime(), []
        if installation := runtime.installation():  # Windows cannot delete a program that is running
            PIPELINE.manager.unload(lambda resident: resident.spec.program == installation.program, later=True)
        runtime.remove()

    def _install(self, backend: str) -> None:
        try:
            self._problems = _runtime(Watcher(self._status.update, self._stopped.is_set)).install(backend).problems
        except StoppedError:
            pass
        except LLMError as error:
            self._problems = str(error).splitlines()
        finally:
            self._installing.release()


SETUP = RuntimeSetup()
