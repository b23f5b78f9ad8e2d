"""Installs and removes the managed runtime for the sidebar. An install runs on a thread, and the page polls it."""

import threading

from ...backends.llama_cpp.install.activity import ACTIVITY
from ...backends.llama_cpp.install.managed import ManagedRuntime
from ...core.errors import InputError, LLMError, StoppedError
from ...core.settings import load_settings
from ...core.watcher import Watcher
from ...tasks.status import Status
from ..running import PIPELINE
from ..runtime_question import describe_offer


def _runtime(watcher: Watcher = Watcher()) -> ManagedRuntime:
    return PIPELINE.planning.runtime(PIPELINE.planning.planner(load_settings(), watcher))


class RuntimeSetup:
    def __init__(self) -> None:
        self._installing = threading.Lock()
        self._stopped = threading.Event()

    def state(self) -> dict[str, object]:
        progress = self._progress()  # first, so that an install which ends meanwhile is shown as running or as done
        runtime = _runtime()
        installed = runtime.installed()
        offer = runtime.fresh_offer()
        return {
            "installed": installed.title if installed else None,
            "own": runtime.engines.settings.llama_server or None,
            "consent": runtime.engines.settings.runtime_consent,
            "offer": offer and describe_offer(offer),
            "problems": ACTIVITY.problems(installed) or list(runtime.rejections().values()),
            "progress": progress,
        }

    def start(self, backend: str) -> None:
        if ACTIVITY.progress() or not self._installing.acquire(blocking=False):
            raise InputError("The fast engine is being installed already.")
        self._stopped.clear()
        threading.Thread(target=self._install, args=(backend,), name="resident-llm-install", daemon=True).start()

    def stop(self) -> None:
        """A run that is installing it stops too."""
        self._stopped.set()
        ACTIVITY.stop()
        with self._installing:
            pass

    def remove(self) -> None:
        self.stop()
        ACTIVITY.note([], installed=None)
        runtime = _runtime()
        if installation := runtime.installation():  # Windows cannot delete a program that is running
            PIPELINE.manager.unload(lambda resident: resident.spec.program == installation.program, later=True)
        runtime.remove()

    def _progress(self) -> str | None:
        if progress := ACTIVITY.progress():
            status = Status()
            status.update(progress)
            return status.line
        return "Starting" if self._installing.locked() else None

    def _install(self, backend: str) -> None:
        runtime = None
        try:
            runtime = _runtime(Watcher(stopped=self._stopped.is_set))
            runtime.install(backend)
        except StoppedError:
            pass
        except LLMError as error:
            ACTIVITY.note(str(error).splitlines(), runtime.installed() if runtime else None)
        finally:
            self._installing.release()


SETUP = RuntimeSetup()
