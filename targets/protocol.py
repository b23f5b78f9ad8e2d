"""Where a job runs: on this machine, on Modal, or on somebody's server."""

from collections.abc import Generator
from typing import Protocol

from ..core.events import Outcome
from ..core.settings import Settings
from ..core.values import Job
from ..core.watcher import Watcher
from ..dispatch import Feed


class Target(Protocol):
    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        """One outcome for each of the feed's operations, as each finishes. All other events go to the watcher."""
