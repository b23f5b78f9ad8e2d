"""Installs and removes the fast engine for the sidebar. An install runs on a thread, and the page polls it."""

import threading

import pydantic

from ...backends.llama_cpp.install.activity import ACTIVITY
from ...backends.llama_cpp.install.managed import ManagedRuntime
from ...backends.llama_cpp.install.releases import BACKENDS
from ...core.checks import require_choice
from ...core.errors import InputError, LLMError, StoppedError
from ...core.settings import load_settings, save_setting
from ...core.watcher import Watcher
from ...tasks.status import Status
from ..running import HOST, PIPELINE
from ..runtime_question import describe_offer
from .bodies import Body
from .registry import Reply, Who, route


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


_SETUP = RuntimeSetup()


class Install(Body):
    backend: str = "auto"


class Consent(Body):
    agreed: bool | None = pydantic.Field(description='true, false, or null for "not now"')


class Page(Body):
    client_id: str


@route("GET", who=Who.ANYONE)
def runtime() -> Reply:
    return _SETUP.state()


@route("POST", who=Who.OWNER)
def runtime_install(body: Install) -> Reply:
    require_choice("backend", body.backend, ("auto", *BACKENDS))
    _SETUP.start("" if body.backend == "auto" else body.backend)
    return runtime()


@route("POST", who=Who.OWNER)
def runtime_stop() -> Reply:
    _SETUP.stop()
    return runtime()


@route("POST", who=Who.OWNER)
def runtime_remove() -> Reply:
    _SETUP.remove()
    return runtime()


@route("POST", who=Who.OWNER)
def runtime_consent(body: Consent) -> Reply:
    if body.agreed is None:
        HOST.question.postpone()
    else:
        save_setting("runtime_consent", body.agreed)
    return runtime()


@route("POST", who=Who.OWNER_UNASKED)
def page(body: Page) -> Reply:
    """Says that this client can show the question about the fast engine."""
    HOST.question.pages.add(body.client_id)
    return {}
