"""The managed llama.cpp as the rest of the pack sees it: what is installed, what is on offer, and when to fetch it."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ....core import hardware
from ....core.commands import where_to_install
from ....core.errors import InstallError, StorageError
from ....core.settings import save_setting
from ....core.storage import locked
from ....core.values import gib
from ....planning.machine import Machine
from ...engine import Gpu, Support
from ...installations import Engines, Installation
from ...registry import SERVER_ENGINE
from .activity import ACTIVITY
from .build_folder import BuildFolder, Installed, InstallRecord
from .installer import Installer, InstallResult
from .release_server import shown_address
from .releases import BACKENDS, Build, Platform, is_slower, pinned_builds, pinned_tag, suitable_builds

_RETRY_SECONDS = 1800


@dataclass(frozen=True)
class Offer:
    builds: Sequence[Build]  # the later ones are tried if the first fails
    source: str
    expected: Installation  # the first build as if it were installed, for planning

    def __str__(self) -> str:
        return f"{self.builds[0].title}, {gib(self.builds[0].size)} from {self.source}"


@dataclass
class LastFailure:
    """The last failed install. It outlives a run, so that a network which blocks it does not hold up every run."""

    warnings: list[str] = field(default_factory=list)
    until: float = 0


@dataclass(frozen=True)
class ManagedRuntime:
    engines: Engines
    measure: Callable[[], Machine]
    last_failure: LastFailure = field(default_factory=LastFailure)

    @property
    def store(self) -> BuildFolder:
        return BuildFolder(self.engines.home)

    def installed(self) -> Installed | None:
        return self._record().installed

    def installation(self) -> Installation | None:
        installed = self.installed()
        if not installed:
            return None
        return Installation(SERVER_ENGINE, str(self.store.program(installed)), is_managed=True)

    def users_own(self) -> str:
        """Return the user's own llama-server, if that runs instead.

        One that is merely on the PATH gives way to ours.
        """
        if self.engines.settings.llama_server:
            return self.engines.settings.llama_server
        if self.installed():
            return ""
        return shutil.which("llama-server") or ""

    def rejections(self) -> dict[str, str]:
        record = self._record()
        return record.rejected if record.rejected_on == hardware.fingerprint() else {}

    def offer(self) -> Offer | None:
        """Offer what is due: a first install, a newer release, or a new trial after a change of card or driver."""
        installed = self.installed()
        is_settled = installed is not None and self._is_settled(installed)
        if self.users_own() or is_settled:
            return None
        rejected = self.rejections()
        asked_for = installed.asked_for if installed else ""
        builds = [build for build in self._suitable(asked_for) if build.title not in rejected]
        if installed and installed.hardware == hardware.fingerprint() and installed.is_new_enough:
            builds = [build for build in builds if not is_slower(build.backend, installed.backend)]
        return self._offer(builds)

    def _is_settled(self, installed: Installed) -> bool:
        """Whether the build needs neither replacing nor a new trial."""
        # A card that is hidden or without its driver for a while is no reason to give its build up.
        is_proven = installed.hardware == hardware.fingerprint() or not self.measure().any_gpu()
        return installed.tag == pinned_tag() and is_proven and not installed.is_stopgap

    def fresh_offer(self, backend: str = "") -> Offer | None:
        """Make an offer for a user who asks for one. Builds that failed before get another try."""
        return self._offer(self._suitable(backend))

    def install(self, backend: str = "") -> InstallResult:
        """Install the fast engine for a user who asks, and save that as their consent."""
        offer = self.fresh_offer(backend)
        if not offer:
            kind = f"{BACKENDS[backend]} build" if backend else "build"
            others = " Without --backend, the best one that can is chosen." if backend else ""
            raise InstallError(f"llama.cpp {pinned_tag()} has no {kind} that can run on this machine.{others}")
        save_setting("runtime_consent", value=True)
        self.last_failure.until = 0
        outcome = self._install(offer, backend)
        if not outcome.installed:
            raise InstallError("\n".join(["The fast engine was not installed.", *outcome.problems]))
        return outcome

    def install_for_a_run(self, offer: Offer) -> list[str]:
        """Install an offer and return warnings. It never fails, since the run can go on without the fast engine."""
        if time.monotonic() < self.last_failure.until:
            return self.last_failure.warnings
        installed = self.installed()
        asked_for = installed.asked_for if installed else ""
        outcome = self._install(offer, asked_for)
        if not outcome.problems:
            return []
        installed = self.installed()
        now = installed.title if installed else "the engines that came with the pack"
        warnings = [" ".join([*outcome.problems, f"This run goes on with {now}."])]
        if self.offer():
            self.last_failure.warnings = warnings
            self.last_failure.until = time.monotonic() + _RETRY_SECONDS
        return warnings

    def remove(self) -> bool:
        """Delete the fast engine, and withdraw the consent, or the next run would fetch it again."""
        save_setting("runtime_consent", value=False)
        with locked(self.store.lock, self.engines.watcher, "an install of llama.cpp"):
            was_installed = self.installed() is not None
            self.store.write(InstallRecord())
            in_use = self.store.sweep(downloads=True)
        if in_use:
            raise InstallError(
                f"The fast engine is switched off, but {in_use[0]} is in use. Unload every model, and remove it again."
            )
        return was_installed

    def _install(self, offer: Offer, asked_for: str) -> InstallResult:
        with ACTIVITY.installing(self.engines.watcher) as watcher:
            installer = Installer(self.store, replace(self.engines, watcher=watcher), self.measure())
            try:
                outcome = installer.install(offer.builds, asked_for)
            except StorageError as problem:
                outcome = InstallResult(problems=[str(problem)])
            ACTIVITY.note(outcome.problems, self.installed())
        return outcome

    def _record(self) -> InstallRecord:
        try:
            return self.store.read()
        except StorageError:  # unreadable, or a newer pack's; neither should stop a run
            return InstallRecord()

    def _suitable(self, backend: str) -> list[Build]:
        return suitable_builds(pinned_builds(), Platform.here(self.measure().any_gpu()), backend)

    def _offer(self, builds: Sequence[Build]) -> Offer | None:
        if not builds:
            return None
        gpu = self.measure().any_gpu() if builds[0].backend != "cpu" else None
        gpus = []
        if gpu:
            # On a Mac, only the engine can say how much of the memory Metal recommends.
            total = 0 if gpu.kind == "mps" else gpu.total
            gpus.append(Gpu(gpu.kind, gpu.name, total))
        support = Support(builds[0].title, gpus, features=["fits"])
        expected = Installation(SERVER_ENGINE, is_managed=True, expected=support)
        return Offer(builds, shown_address(self.engines.settings.runtime_mirror), expected)


def invitation(offer: Offer) -> str:
    return f"The fast engine would speed this up ({offer}). Install it {where_to_install()}"
