"""What a target is."""

from abc import ABC, abstractmethod
from collections.abc import Generator

from ..backends.process.worker import Worker
from ..backends.registry import ENGINES
from ..core.errors import UnsupportedError
from ..core.events import Outcome
from ..core.settings import Settings
from ..core.values import Job, Operation
from ..core.watcher import Watcher
from ..dispatch import Feed
from ..hosting import Host
from ..llm_profiles import catalogue
from ..llm_resolver import Resolver, catalogue_builds
from ..models.references import Named
from ..planning.builds import Estimated, Inspected
from ..resident_manager import ResidentManager


class Target(ABC):
    """A place where jobs run. All targets share the pipeline's manager, since all may take this machine's memory."""

    def __init__(self, host: Host, manager: ResidentManager[Worker]) -> None:
        self.host = host
        self.manager = manager

    @abstractmethod
    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        """Yield one outcome for each of the feed's operations, as each finishes. Other events go to the watcher."""

    @abstractmethod
    def sends_to(self, job: Job) -> str:
        """The other machine that would get the user's data, if any."""

    def hears(self, job: Job, settings: Settings, watcher: Watcher) -> bool:
        """Whether the job's model takes sound. It goes by the catalogue or the model's files, and loads nothing."""
        engine = ENGINES.get(job.options.engine)
        if (engine and "audio" not in engine.abilities) or job.options.projector == "none":
            return False
        resolver = Resolver(self.host.folders(settings), watcher)
        reference = resolver.parse(job.model)
        if isinstance(reference, Named):
            catalogue_builds(reference)  # raises for a misspelt name
            return "audio" in catalogue()[reference.name].senses
        builds = Inspected(job, resolver)
        return all("audio" in builds.profiles(form)[0].modalities for form in builds.formats)

    def architecture(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        """Return the architecture of the job's model, or "" if only its name is known."""
        resolver = Resolver(self.host.folders(settings), watcher)
        reference = resolver.parse(job.model)
        if isinstance(reference, Named):
            catalogue_builds(reference)  # raises for a misspelt name
        builds = Estimated(reference.name) if isinstance(reference, Named) else Inspected(job, resolver)
        return builds.profiles(next(iter(builds.formats)))[0].architecture

    def pinned(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        """The name of exactly the files that the job would run."""
        raise UnsupportedError(f"{job.model} runs on its own server, so there is nothing to pin.")

    @classmethod
    def unload_all(cls) -> int:
        """Unload the models that this kind of target holds outside the manager, and count them."""
        return 0

    def is_ready(self, job: Job, operation: Operation) -> bool:
        """Whether the operation could start without taking more of this machine's memory."""
        return bool(self.sends_to(job))
