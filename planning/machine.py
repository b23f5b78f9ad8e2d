"""The machine that a plan is for, whether this one or a rented one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..backends.engine import Gpu, Support
from ..core.values import GIB, Device, LoadSpec
from .history import PastRuns


def default_reserve(device: Device) -> int:
    """Return the bytes to leave free for the desktop and the system."""
    if device.pool == "system":
        wanted = max(device.total * 0.10, GIB)
        most = 4 * GIB
    else:
        wanted = max(device.total * 0.06, GIB / 2)
        most = 2 * GIB
    return int(min(wanted, most, device.total / 4))


@dataclass(frozen=True)
class Machine:
    devices: Sequence[Device]  # NVIDIA and Apple GPUs, then the CPU. Other makers' GPUs are listed by the engines
    # What a model could have once the host's models and our idle ones have made way; None if nobody can tell.
    available: Callable[[Device], int | None] = lambda device: None
    other_gpu: Callable[[], Device | None] = lambda: None  # an AMD or Intel GPU, even if no engine can use it
    residents: Sequence[LoadSpec] = ()
    reserve_gib: float = -1  # negative scales with the device
    formats: Sequence[str] = ("mlx", "gguf", "safetensors")  # best first
    keeps_downloads: bool = True  # False if the files on this disk are of no use to that machine
    history: PastRuns = field(default_factory=PastRuns)

    @property
    def cpu(self) -> Device:
        return self.devices[-1]

    def any_gpu(self) -> Device | None:
        return self.devices[0] if len(self.devices) > 1 else self.other_gpu()

    def gpus_for(self, support: Support) -> list[tuple[Device, str]]:
        """The GPUs that an engine can use, best first, each with the engine's own name for it."""
        kinds = {gpu.kind for gpu in support.gpus}
        unmatched = list(support.gpus)
        usable = []
        for device in self.devices[:-1]:
            if kinds & {device.kind, "any"}:
                usable.append((device, ""))  # no name is needed: the engine's process is shown no other card
            elif same := next((gpu for gpu in unmatched if _is_same_card(gpu, device)), None):
                unmatched.remove(same)  # Vulkan drives an NVIDIA card as well, and NVML still measures it
                usable.append((device, same.handle))
        others = [gpu for gpu in unmatched if gpu.total and (gpu.kind == "gpu" or not usable)]
        for index, gpu in enumerate(others):
            usable.append((Device(gpu.kind, gpu.name, gpu.total, index), gpu.handle))
        return usable


def _is_same_card(gpu: Gpu, device: Device) -> bool:
    return gpu.name.removeprefix("NVIDIA ") == device.name.removeprefix("NVIDIA ")
