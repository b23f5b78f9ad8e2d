"""What a box does for each kind of order."""

import os
from pathlib import Path

from ..backends.llama_cpp.install.managed import Offer
from ..core import wire
from ..core.errors import EngineError
from ..core.events import Json
from ..core.redaction import keep_secret
from ..core.settings import Folders, Settings, load_settings
from ..core.watcher import Watcher
from ..hosting import Host
from ..pipeline import Pipeline
from ..planning.demand import Demand
from ..remote_worker import run_order
from . import bootstrap
from .engines import install_what_is_needed
from .uploads import take_piece


class _Box(Host):
    def folders(self, settings: Settings) -> Folders:
        home = Path(settings.home or bootstrap.ROOT)
        return Folders(home, (home / "models", home / "uploads"))

    def agrees_to(self, offer: Offer, watcher: Watcher) -> bool:
        """Always agree, since the box's owner did so on adding it."""
        return True


_PIPELINE = Pipeline(_Box())


def state() -> dict[str, Json]:
    return _PIPELINE.host.memory_state(_PIPELINE.manager)


def carry_out(order: object, watcher: Watcher) -> wire.Ended:
    if isinstance(order, wire.Run):
        install_what_is_needed(_PIPELINE.planning, order.job, Demand.of(order.job.options, order.operations), watcher)
        run_order(_PIPELINE, order, watcher)
        return wire.Ended()
    if isinstance(order, wire.UploadPiece):
        *_, uploads = _PIPELINE.host.folders(load_settings()).models
        return wire.Ended(answer=take_piece(order, uploads, watcher))
    if isinstance(order, wire.HubToken):
        keep_secret(order.token)
        os.environ["HF_TOKEN"] = order.token  # for as long as the worker lives. No engine inherits it
        return wire.Ended()
    if isinstance(order, wire.Inquiry):
        return wire.Ended(answer=_answer(order, watcher))
    raise EngineError("The worker was not told what to do.")


def _answer(inquiry: wire.Inquiry, watcher: Watcher) -> Json:
    job = inquiry.job
    settings = load_settings()
    if inquiry.subject == "settings":  # `load_settings` has just checked them
        return None
    if inquiry.subject == "unload":
        return _PIPELINE.manager.unload(later=True)
    if inquiry.subject == "release":
        _PIPELINE.release_here(job)
        return None
    target = _PIPELINE.target_for(job, settings)
    if inquiry.subject == "hears":
        return target.hears(job, settings, watcher)
    if inquiry.subject == "architecture":
        return target.architecture(job, settings, watcher)
    install_what_is_needed(_PIPELINE.planning, job, Demand(job.options), watcher)
    return target.pinned(job, settings, watcher)
