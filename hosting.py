"""What the pipeline asks of the program that it runs in."""

from collections.abc import Sequence

from .backends.installations import vulkan_gpus
from .backends.llama_cpp.install.managed import Offer, invitation
from .backends.process.worker import Worker
from .core import hardware
from .core.events import Json
from .core.settings import Folders, Settings
from .core.values import Device
from .core.watcher import Watcher
from .resident_manager import ResidentManager


class Host:
    """The program that the pipeline shares the machine with. This base class stands for there being none."""

    manages_runtime = True  # False where the engines come with the machine

    def folders(self, settings: Settings) -> Folders:
        return Folders.standalone(settings)

    def devices(self) -> Sequence[Device]:
        return hardware.devices()

    def free_memory(self, device: Device) -> int | None:
        return hardware.free_memory(device)

    def other_gpu(self) -> Device | None:
        """Return an AMD or Intel GPU, if there is one."""
        return next((Device(gpu.kind, gpu.name, gpu.total) for gpu in vulkan_gpus()), hardware.gpu_of_another_maker())

    def reclaimable(self, device: Device) -> int:
        """Return the bytes that `make_room` could free."""
        return 0

    def can_ask(self) -> bool:
        """Whether a person would see the question of `agrees_to`."""
        return False

    def agrees_to(self, offer: Offer, watcher: Watcher) -> bool:
        return False

    def invite(self, offer: Offer) -> list[str]:
        """Tell the user of the fast engine that a run goes without. Returns what is left for that run's warnings."""
        return [invitation(offer)]

    def make_room(self, device: Device, size: int) -> None:
        """Unloads the host's own models until `size` is free."""

    def loaded_models(self) -> list[Json] | None:
        return None

    def residents_changed(self, manager: ResidentManager[Worker]) -> None:
        """Lets the host evict our resident models."""

    def memory_state(self, manager: ResidentManager[Worker]) -> dict[str, Json]:
        """Describe the resident models and the devices, as the sidebar shows them."""
        residents: list[Json] = [
            {
                "id": resident.worker.pid,
                "model": resident.spec.label,
                "engine": resident.spec.engine,
                "device": resident.spec.device.label,
                "bytes": resident.size,
                "busy": resident.busy,
            }
            for resident in manager.residents()
        ]
        devices: list[Json] = [
            {"device": device.label, "name": device.name, "total": device.total, "free": self.free_memory(device)}
            for device in self.devices()
        ]
        return {"residents": residents, "devices": devices}
