"""Modal as a target. Until the user has agreed, nothing is sent, and its SDK is not even imported."""

from collections.abc import Generator

from ...core.commands import advice, command
from ...core.errors import ConsentError
from ...core.events import Outcome
from ...core.settings import Settings
from ...core.values import Job
from ...core.watcher import Watcher
from ...dispatch import Feed
from ...llm_resolver import Resolver
from ...planning.demand import Demand
from ..protocol import Target
from .gpus import choose_gpu
from .sdk import require_sdk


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

        return run_on_modal(job, feed, settings, Resolver(self.host.folders(settings), watcher))
