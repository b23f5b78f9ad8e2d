"""Memory both ways: we ask ComfyUI to make room, and ComfyUI can evict our models as it does its own."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher
from server import PromptServer

from ..backends.llama_cpp.install.managed import Offer
from ..backends.process.worker import Worker
from ..core import hardware
from ..core.events import Json
from ..core.settings import Folders, Settings
from ..core.values import Device
from ..core.watcher import Watcher
from ..hosting import Host
from ..resident_manager import Resident, ResidentManager
from .folders import model_folders
from .runtime_question import RuntimeQuestion

_EVERYTHING = 1e29  # /free and the unload button ask for more than this
_GIVING_WAY_SECONDS = 3


class ResidentLLM(torch.nn.Module):
    """An empty module whose name ComfyUI's log shows. The weights are in a child process."""


class _StandIn(ModelPatcher):
    """One of our resident models, in the form that ComfyUI's list of loaded models takes."""

    def __init__(self, resident: Resident[Worker], device: torch.device, shares_memory: bool) -> None:
        super().__init__(ResidentLLM(), device, torch.device("cpu"), size=1)
        self.resident = resident
        self.shares_memory = shares_memory

    def loaded_size(self) -> int:
        return self.resident.size if self.shares_memory and self.resident.worker.alive else 0

    def model_size(self) -> int:
        return self.loaded_size()

    def partially_load(self, *arguments: object, **options: object) -> int:
        return 0

    def partially_unload(self, *arguments: object, **options: object) -> int:
        return 0


class _Entry(model_management.LoadedModel):
    def __init__(self, stand_in: _StandIn, evict: Callable[[bool], object]) -> None:
        super().__init__(stand_in)
        self.stand_in = stand_in  # kept alive here, since ComfyUI itself holds only a weak reference
        self._evict = evict
        self.model_load()

    def model_unload(self, memory_to_free: float | None = None, unpatch_weights: bool = True) -> bool:
        everything = memory_to_free is None or memory_to_free > _EVERYTHING
        if everything or self.stand_in.shares_memory:
            self._evict(everything)
        return not self.stand_in.resident.worker.alive and bool(super().model_unload(None, unpatch_weights))


def _torch_device(device: Device) -> torch.device | None:
    """Finds the device of ComfyUI's that draws on the same memory."""
    for own in model_management.get_all_torch_devices():
        if own.type in ("cpu", "mps"):
            same = device.pool == "system"
        elif device.uuid and own.type == "cuda":
            same = device.uuid.endswith(str(torch.cuda.get_device_properties(own).uuid))
        else:
            same = device.kind == "gpu" and device.index == (own.index or 0)
        if same:
            return own
    return None


@functools.cache
def _count_our_memory() -> None:
    """Patches ComfyUI's free memory to count our models. On Windows and Intel's cards, torch omits other processes."""
    original = model_management.get_free_memory

    @functools.wraps(original)
    def get_free_memory(dev: torch.device | None = None, torch_free_too: bool = False) -> object:
        free, cached = original(dev, torch_free_too=True)
        device = dev or model_management.get_torch_device()
        entries = [entry for entry in model_management.current_loaded_models if isinstance(entry, _Entry)]
        for entry in entries:
            size = entry.stand_in.loaded_size()
            if size and entry.device == device:
                measured = hardware.free_memory(entry.stand_in.resident.spec.device)  # only NVIDIA's driver tells
                free = max(free - size, 0) if measured is None else min(free, measured + cached)
        return (free, cached) if torch_free_too else free

    model_management.get_free_memory = get_free_memory


class ComfyHost(Host):
    def __init__(self) -> None:
        self.node_thread: threading.Thread | None = None
        self.question = RuntimeQuestion()
        self._page_runs: dict[threading.Thread, tuple[str, Callable[[], None]]] = {}

    @contextlib.contextmanager
    def beside_the_queue(self, client: str, give_way: Callable[[], None]) -> Iterator[None]:
        """Registers a run that a page began by itself. `give_way` ends it when ComfyUI wants its model's memory."""
        self._page_runs[threading.current_thread()] = (client, give_way)
        try:
            yield
        finally:
            del self._page_runs[threading.current_thread()]

    def _evict(self, resident: Resident[Worker], manager: ResidentManager[Worker], everything: bool) -> None:
        if resident.busy and threading.current_thread() not in self._page_runs:
            for _, give_way in self._page_runs.copy().values():
                give_way()
            end = time.monotonic() + _GIVING_WAY_SECONDS
            while self._page_runs and resident.busy and time.monotonic() < end:
                time.sleep(0.01)
        manager.unload(lambda other: other is resident, later=everything)

    def folders(self, settings: Settings) -> Folders:
        return model_folders(settings)

    def free_memory(self, device: Device) -> int | None:
        free = super().free_memory(device)
        if free is None and (own := _torch_device(device)):
            return int(model_management.get_free_memory(own))
        return free

    def reclaimable(self, device: Device) -> int:
        if device.pool == "system" or (own := _torch_device(device)) is None:
            return 0  # system memory is where ComfyUI unloads its models to
        theirs = [entry for entry in list(model_management.current_loaded_models) if not isinstance(entry, _Entry)]
        held = sum(entry.model_loaded_memory() for entry in theirs if entry.device == own and entry.model)
        # Where the driver's figure is used, what torch merely caches shows as taken.
        _, cached = model_management.get_free_memory(own, torch_free_too=True)
        return int(held + cached if device.uuid else held)

    def can_ask(self) -> bool:
        return self.question.has_a_page()

    def agrees_to(self, offer: Offer, watcher: Watcher) -> bool:
        if page_run := self._page_runs.get(threading.current_thread()):
            return self.question.ask(offer, page_run[0], watcher)
        is_a_node = threading.current_thread() is self.node_thread
        return is_a_node and self.question.ask(offer, PromptServer.instance.client_id, watcher)

    def invite(self, offer: Offer) -> list[str]:
        if threading.current_thread() in self._page_runs:
            return []
        is_a_node = threading.current_thread() is self.node_thread
        return [] if is_a_node and self.question.invite(offer) else super().invite(offer)

    def make_room(self, device: Device, size: int) -> None:
        own = _torch_device(device)
        if own is None or not self._may_change_list():
            return
        ours = [entry for entry in model_management.current_loaded_models if isinstance(entry, _Entry)]
        # What ComfyUI takes for free, but another process cannot have.
        unseen = max(model_management.get_free_memory(own) - (self.free_memory(device) or 0), 0)
        model_management.free_memory(size + unseen, own, keep_loaded=ours)
        model_management.soft_empty_cache(force=True)  # what torch merely caches is of no use to another process

    def loaded_models(self) -> list[Json]:
        loaded = model_management.loaded_models()
        return [type(patcher.model).__name__ for patcher in loaded if patcher and not isinstance(patcher, _StandIn)]

    def residents_changed(self, manager: ResidentManager[Worker]) -> None:
        entries = model_management.current_loaded_models
        if self._may_change_list():
            entries[:] = [
                entry for entry in entries if not isinstance(entry, _Entry) or entry.stand_in.resident.worker.alive
            ]
        known = [entry.stand_in.resident for entry in entries if isinstance(entry, _Entry)]
        entries.extend(
            _entry(resident, functools.partial(self._evict, resident, manager))
            for resident in manager.residents()
            if resident not in known
        )

    def _may_change_list(self) -> bool:
        """Tells whether ComfyUI's list of models is safe to change. It has no lock, and a running node may walk it."""
        return (
            threading.current_thread() is self.node_thread
            or not PromptServer.instance.prompt_queue.get_tasks_remaining()
        )


def _entry(resident: Resident[Worker], evict: Callable[[bool], None]) -> _Entry:
    shared = _torch_device(resident.spec.device)
    is_on_a_card = shared is not None and resident.spec.device.pool != "system"
    if is_on_a_card and (sys.platform == "win32" or getattr(shared, "type", "") == "xpu"):
        _count_our_memory()
    # /free walks only ComfyUI's own devices, so a model elsewhere is listed on one of those, with no size.
    stand_in = _StandIn(resident, shared or model_management.get_torch_device(), shared is not None)
    return _Entry(stand_in, evict)
