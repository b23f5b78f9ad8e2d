"""The builds of a model, by format. This is the only step of planning that reads the Hub or the disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..backends.registry import ENGINES
from ..core.errors import InputError, LLMError, UnsupportedError
from ..core.options import ModelOptions
from ..core.values import Job
from ..llm_profiles import Profile, Snapshot, catalogue, estimated_profiles
from ..llm_resolver import Resolver, catalogue_builds
from ..llm_staging import files_to_download, has_weights
from ..models.references import Local, Named, OnHub

T = TypeVar("T")


class Builds(ABC):
    """A model's builds, each looked at only when it is asked for, so that one that is never chosen is never fetched."""

    name: str
    formats: Collection[str]

    @abstractmethod
    def profiles(self, form: str) -> Sequence[Profile]:
        """Return the profiles of a format: the usual build, and then smaller ones."""

    def is_downloaded(self, form: str) -> bool:
        return False

    def bytes_to_download(self, snapshots: Iterable[Snapshot]) -> int:
        return sum(snapshot.size for snapshot in snapshots)

    def adapter(self, form: str) -> tuple[Snapshot, str] | None:
        return None

    def drafter(self, repository: str) -> Snapshot:
        raise UnsupportedError(f"The size of {repository} is not known yet.")

    def has_drafter(self, repository: str) -> bool:
        return False


class Estimated(Builds):
    """A catalogue model's builds by the catalogue's own figures, without reading the Hub or the disk."""

    def __init__(self, name: str, downloaded: Collection[str] = ()) -> None:
        self.name = name
        self.formats = catalogue()[name].builds.keys()
        self._downloaded = downloaded

    def profiles(self, form: str) -> Sequence[Profile]:
        return estimated_profiles(self.name, form)

    def is_downloaded(self, form: str) -> bool:
        return form in self._downloaded

    def bytes_to_download(self, snapshots: Iterable[Snapshot]) -> int:
        here = [profile.snapshot for form in self._downloaded for profile in self.profiles(form)[:1]]
        return super().bytes_to_download(snapshot for snapshot in snapshots if snapshot not in here)


class Inspected(Builds):
    """Builds read from the Hub or the disk. Answers and failures are kept, so a second ranking asks the Hub nothing."""

    def __init__(self, job: Job, resolver: Resolver) -> None:
        self.name = job.model
        self._options = job.options
        self._resolver = resolver
        self._known: dict[Hashable, Any] = {}
        reference = resolver.parse(job.model)
        if isinstance(reference, Named):
            self._references = _catalogue_references(reference, job.options, resolver.folders.home)
        elif isinstance(reference, OnHub | Local):
            profiles = self._inspect(reference)
            self._references = {profiles[0].format: reference}
        else:
            raise UnsupportedError(f"{job.model} runs elsewhere, so there is nothing to download or plan here.")
        self.formats = self._references.keys()

    def profiles(self, form: str) -> Sequence[Profile]:
        return self._inspect(self._references[form])

    def is_downloaded(self, form: str) -> bool:
        reference = self._references[form]
        return isinstance(reference, Local) or has_weights(self._resolver.folders.home, reference.repository)

    def bytes_to_download(self, snapshots: Iterable[Snapshot]) -> int:
        return sum(file.size for _, file in files_to_download(snapshots))

    def adapter(self, form: str) -> tuple[Snapshot, str] | None:
        lora = self._options.lora
        if not lora:
            return None
        return self._once(("adapter", form), lambda: self._resolver.adapter(lora, form))

    def drafter(self, repository: str) -> Snapshot:
        return self._once(("drafter", repository), lambda: self._resolver.drafter(repository))

    def has_drafter(self, repository: str) -> bool:
        return has_weights(self._resolver.folders.home, repository)

    def _inspect(self, reference: OnHub | Local) -> list[Profile]:
        engine = ENGINES.get(self._options.engine)
        prefer_gguf = engine is not None and "gguf" in engine.formats
        return self._once(
            reference, lambda: list(self._resolver.profiles(reference, self._options, prefer_gguf=prefer_gguf))
        )

    def _once(self, key: Hashable, look: Callable[[], T]) -> T:
        if key not in self._known:
            try:
                self._known[key] = look()
            except LLMError as error:
                self._known[key] = error
        known = self._known[key]
        if isinstance(known, LLMError):
            raise known
        return known  # type: ignore[no-any-return]


def _catalogue_references(reference: Named, options: ModelOptions, home: Path) -> dict[str, OnHub | Local]:
    builds = catalogue_builds(reference, home)
    if reference.quantization or options.gguf_build:
        if "gguf" not in builds:
            raise InputError(f"{reference.name} has no GGUF build. Set quantization to auto, none, 8bit or 4bit.")
        return {"gguf": builds["gguf"]}
    if options.quantization == "none" and "safetensors" in builds:
        return {"safetensors": builds["safetensors"]}
    return {**builds}
