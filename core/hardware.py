"""This machine's devices and their memory, read without importing an engine."""

import contextlib
import functools
import importlib.metadata
import os
import platform
import subprocess
import sys
from pathlib import Path

import psutil

from . import cuda_driver
from .values import Device

_CGROUP = Path("/sys/fs/cgroup")


def is_apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def system_memory(cgroup: Path = _CGROUP) -> tuple[int, int]:
    """Total and available bytes, within a container's limit if there is one."""
    memory = psutil.virtual_memory()
    total = memory.total
    available = memory.available
    for limit_file, usage_file, stat_file, cache_keys in (
        ("memory.max", "memory.current", "memory.stat", ("inactive_file", "active_file")),
        (
            "memory/memory.limit_in_bytes",
            "memory/memory.usage_in_bytes",
            "memory/memory.stat",
            ("total_inactive_file", "total_active_file"),
        ),
    ):
        with contextlib.suppress(OSError, ValueError):  # no such controller, or a limit of "max"
            limit, usage = (int((cgroup / name).read_bytes()) for name in (limit_file, usage_file))
            stats = dict(line.split() for line in (cgroup / stat_file).read_text("ascii").splitlines())
            reclaimable = sum(int(stats.get(key, 0)) for key in cache_keys)
            total = min(total, limit)
            available = min(available, limit - usage + reclaimable)
    return total, max(available, 0)


@functools.cache
def devices() -> tuple[Device, ...]:
    """NVIDIA and Apple GPUs, then the CPU. Other makers' GPUs are known only to the engines."""
    cpu = Device("cpu", platform.processor() or platform.machine(), system_memory()[0])
    if is_apple_silicon():
        return Device("mps", "Apple Silicon", cpu.total), cpu
    return *_nvidia_devices(), cpu


@functools.cache
def gpu_of_another_maker() -> Device | None:
    """Told from the build of torch that the user installed for it, which is much quicker than importing that."""
    try:
        build = importlib.metadata.version("torch").partition("+")[2]
    except importlib.metadata.PackageNotFoundError:
        return None
    makers = {"rocm": "AMD", "xpu": "Intel"}
    return next((Device("gpu", f"{maker} GPU", 0) for key, maker in makers.items() if key in build), None)


def fingerprint() -> list[str]:
    """Changes when an engine might see other GPUs than before."""
    found = [f"{device.kind} {device.name}" for device in devices()]
    if devices()[0].uuid:
        import pynvml

        found.append(pynvml.nvmlSystemGetDriverVersion())
    return found


def _nvidia_devices() -> list[Device]:
    """Numbered by CUDA itself, which alone knows which card it ranks first and which the user has hidden."""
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
        return system_memory()[1]
    if not device.uuid:
        return None
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(device.uuid)).free)
    return None


def memory_of(pid: int, device: Device) -> int | None:
    """What a process and its descendants hold on the device, where the system tells."""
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
        # Windows' driver and containers give no figure for a process.
        return sum(user.usedGpuMemory or 0 for user in users if user.pid in pids) or None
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
