"""Modal as a target. Until the user has agreed, nothing is sent, and its SDK is not even imported."""

import contextlib
import time
from collections.abc import Generator

from ...core.commands import advice, command
from ...core.errors import ConsentError, LLMError, RemoteError, StoppedError
from ...core.events import Outcome
from ...core.settings import Settings, load_settings
from ...core.values import Job
from ...core.watcher import Watcher
from ...dispatch import Feed
from ...llm_resolver import Resolver
from ...planning.demand import Demand
from ..protocol import Target
from .gpus import choose_gpu
from .sdk import require_sdk

_REREAD_SECONDS = 0.5


class ModalTarget(Target):
    def sends_to(self, job: Job) -> str:
        return "modal.com"

    def pinned(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        choice, _ = choose_gpu(job, Demand(), settings, Resolver(self.host.folders(settings), watcher))
        return choice.profile.reference

    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        if not settings.modal_consent:
            how = advice("Agree in the dialog or the LLM sidebar", f"Run {command('modal deploy')} to agree")
            raise ConsentError(
                f"Run on Modal is on, and nothing was sent, because you have not agreed to its costs. {how}, "
                "or switch Run on Modal off."
            )
        require_sdk()
        from .modal_run import run_on_modal

        consent = _Consent()
        watching = Watcher(watcher.emit, lambda: watcher.stopped() or consent.is_withdrawn())
        try:
            yield from run_on_modal(job, feed, settings, Resolver(self.host.folders(settings), watching))
        except StoppedError:
            if watcher.stopped() or not consent.is_withdrawn():
                raise
            raise RemoteError("You withdrew your agreement to Modal's costs, so the run was stopped there.") from None


class _Consent:
    """Watches the settings file for withdrawn consent, so that a run in another process stops too."""

    def __init__(self) -> None:
        self._is_withdrawn = False
        self._read_at = time.monotonic()

    def is_withdrawn(self) -> bool:
        if not self._is_withdrawn and time.monotonic() - self._read_at > _REREAD_SECONDS:
            self._read_at = time.monotonic()
            with contextlib.suppress(LLMError):  # a file that is being edited
                self._is_withdrawn = not load_settings().modal_consent
        return self._is_withdrawn
