"""What the pipeline asks of the program that it runs in."""

from collections.abc import Sequence

from .backends.worker import Worker
from .core import hardware
from .core.events import Json
from .core.settings import Folders, Settings
from .core.values import Device
from .resident_manager import ResidentManager


class Host:
    """The program that the pipeline shares the machine with. On its own, that is nobody."""

    def folders(self, settings: Settings) -> Folders:
        return Folders.standalone(settings)

    def devices(self) -> Sequence[Device]:
        return hardware.devices()

    def free_memory(self, device: Device) -> int | None:
        return hardware.free_memory(device)

    def make_room(self, device: Device, size: int) -> None:
        """Unloads the host's own models until `size` is free."""

    def loaded_models(self) -> list[Json] | None:
        return None

    def residents_changed(self, manager: ResidentManager[Worker]) -> None:
        """Lets the host evict them."""
