"""What a target is."""

from abc import ABC, abstractmethod
from collections.abc import Generator

from ..backends.process.worker import Worker
from ..core.events import Outcome
from ..core.settings import Settings
from ..core.values import Job, Operation
from ..core.watcher import Watcher
from ..dispatch import Feed
from ..hosting import Host
from ..resident_manager import ResidentManager


class Target(ABC):
    """All targets share the pipeline's manager, since all may take this machine's memory."""

    def __init__(self, host: Host, manager: ResidentManager[Worker]) -> None:
        self.host = host
        self.manager = manager

    @abstractmethod
    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        """One outcome for each of the feed's operations, as each finishes. All other events go to the watcher."""

    @abstractmethod
    def sends_to(self, job: Job) -> str:
        """The other machine that would get the user's data, if any."""

    def is_ready(self, job: Job, operation: Operation) -> bool:
        """Whether it could start without taking more of this machine's memory."""
        return bool(self.sends_to(job))
