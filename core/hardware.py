"""This machine's devices and their memory, read without importing an engine."""

import contextlib
import functools
import importlib.metadata
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from . import cuda_driver, graphics_drivers
from .values import Device

_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class _MemoryController:
    limit_file: str
    usage_file: str
    stat_file: str
    cache_keys: tuple[str, ...]  # the keys in `stat_file` for memory that the system can take back


_CGROUP_V2 = _MemoryController(
    limit_file="memory.max",
    usage_file="memory.current",
    stat_file="memory.stat",
    cache_keys=("inactive_file", "active_file"),
)
_CGROUP_V1 = _MemoryController(
    limit_file="memory/memory.limit_in_bytes",
    usage_file="memory/memory.usage_in_bytes",
    stat_file="memory/memory.stat",
    cache_keys=("total_inactive_file", "total_active_file"),
)


def is_apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def system_memory(cgroup: Path = _CGROUP) -> tuple[int, int]:
    """Total and available bytes, within a container's limit if there is one."""
    memory = psutil.virtual_memory()
    total = memory.total
    available = memory.available
    for controller in (_CGROUP_V2, _CGROUP_V1):
        with contextlib.suppress(OSError, ValueError):  # no such controller, or a limit of "max"
            limit = int((cgroup / controller.limit_file).read_bytes())
            usage = int((cgroup / controller.usage_file).read_bytes())
            stat_lines = (cgroup / controller.stat_file).read_text("ascii").splitlines()
            stats = dict(line.split() for line in stat_lines)
            reclaimable = sum(int(stats.get(key, 0)) for key in controller.cache_keys)
            total = min(total, limit)
            available = min(available, limit - usage + reclaimable)
    return total, max(available, 0)


@functools.cache
def devices() -> tuple[Device, ...]:
    """NVIDIA and Apple GPUs, then the CPU. Other makers' GPUs are known only to the engines."""
    total, _ = system_memory()
    cpu = Device("cpu", name=platform.processor() or platform.machine(), total=total)
    if is_apple_silicon():
        return Device("mps", name="Apple Silicon", total=total), cpu
    return *_nvidia_devices(), cpu


@functools.cache
def gpu_of_another_maker() -> Device | None:
    """Find an AMD or Intel GPU from torch's version label, which is much quicker than importing torch."""
    try:
        build = importlib.metadata.version("torch").partition("+")[2]
    except importlib.metadata.PackageNotFoundError:
        return None
    for key, maker in {"rocm": "AMD", "xpu": "Intel"}.items():
        if key in build:
            return Device("gpu", name=f"{maker} GPU", total=0)
    return None


def fingerprint() -> list[str]:
    """Describe the devices and their drivers, in text that changes when an engine might see other GPUs."""
    found = [f"{device.kind} {device.name}" for device in devices()]
    if devices()[0].uuid:
        import pynvml

        return [*found, pynvml.nvmlSystemGetDriverVersion()]
    return [*found, *graphics_drivers.versions()]


def _nvidia_devices() -> list[Device]:
    """List NVIDIA's cards in CUDA's order: only CUDA knows which it ranks first and which the user has hidden."""
    try:
        import pynvml
    except ImportError:
        return []
    found = []
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index, (uuid, capability) in enumerate(cuda_driver.cards()):
            gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            name = pynvml.nvmlDeviceGetName(gpu)
            total = pynvml.nvmlDeviceGetMemoryInfo(gpu).total
            found.append(Device(kind="cuda", name=name, total=total, index=index, uuid=uuid, capability=capability))
    return found


def free_memory(device: Device) -> int | None:
    if device.pool == "system":
        _, available = system_memory()
        return available
    if not device.uuid:
        return None
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(device.uuid)).free)
    return None


def memory_of(pid: int, device: Device) -> int | None:
    """Return the bytes that a process and its descendants hold on the device, or None if the system does not tell."""
    try:
        tree = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        if device.kind == "cpu":
            return sum(process.memory_info().rss for process in tree)
    except psutil.Error:
        return None
    if not device.uuid:
        return None  # Metal's buffers do not count towards a process's resident size
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        users = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByUUID(device.uuid))
        pids = {process.pid for process in tree}
        held = sum(user.usedGpuMemory or 0 for user in users if user.pid in pids)
        return held or None  # Windows' driver and containers give no figure for a process
    return None


@functools.cache
def cpu_threads() -> int:
    """Physical cores that this process may use: more threads than that slow an engine down."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with contextlib.suppress(OSError, ValueError):
        quota, period = (_CGROUP / "cpu.max").read_text("ascii").split()
        limits.append(int(quota) // int(period))
    if is_apple_silicon():
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            limits.append(int(subprocess.check_output(["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"])))
    return max(1, min(limits))
