"""The pinned release of llama.cpp, and which of its builds suit a machine."""

import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ....core import cuda_driver
from ....core.settings import read_toml
from ....core.values import Device
from ....models.sources.file_server import File

PINNED = Path(__file__).with_name("llama_cpp.toml")
BACKENDS = {"cuda": "CUDA", "vulkan": "Vulkan", "rocm": "ROCm", "metal": "Metal", "cpu": "CPU"}
ARCHIVE = re.compile(
    r"(?P<libraries>cudart-)?llama-(?:b\d+-)?bin-(?P<build>(?P<system>win|ubuntu|macos)-"
    r"(?:(?P<backend>cuda|vulkan|rocm|cpu)-(?:(?P<version>\d+\.\d+)-)?)?(?P<processor>x64|arm64))\.(?:zip|tar\.gz)"
)
# Compute capabilities that llama.cpp compiles for, each with the first CUDA that can. Other cards get PTX, which only
# a driver as new as the build's CUDA can finish compiling.
_COMPILED_SINCE = {8.6: (11, 1), 8.9: (11, 8), 12.0: (12, 8), 12.1: (12, 9)}
_OLDEST_CARD = {12: 5.0, 13: 7.5}  # by CUDA's major version
_GLIBC_FOR_CUDA = (2, 38)  # the CUDA archives are built on Ubuntu 24.04
_GPU_BACKENDS = {"cuda": ["cuda", "vulkan"], "gpu": ["vulkan"], "mps": ["metal"]}  # by kind of GPU, best first


@dataclass(frozen=True)
class Build:
    tag: str
    name: str  # as in its archive's name, such as win-cuda-13.5-x64
    system: str
    processor: str
    backend: str
    version: tuple[int, ...]  # the version of CUDA or ROCm
    archives: tuple[File, ...]  # an archive with no digest has to be looked up

    @property
    def title(self) -> str:
        version = ".".join(map(str, self.version))
        return f"llama.cpp {self.tag} for {BACKENDS[self.backend]} {version}".strip()

    @property
    def size(self) -> int:
        return sum(archive.size for archive in self.archives)


@dataclass(frozen=True)
class Platform:
    system: str  # system and processor are spelt as in the archives' names
    processor: str
    gpu: Device | None = None
    cuda: tuple[int, int] = (0, 0)  # the newest CUDA that the driver knows
    glibc: tuple[int, ...] = ()

    @classmethod
    def here(cls, gpu: Device | None) -> "Platform":
        system = {"win32": "win", "linux": "ubuntu", "darwin": "macos"}.get(sys.platform, sys.platform)
        machine = platform.machine().lower()
        processor = {"amd64": "x64", "x86_64": "x64", "aarch64": "arm64"}.get(machine, machine)
        glibc = _numbers(platform.libc_ver()[1]) if system == "ubuntu" else ()
        return cls(system=system, processor=processor, gpu=gpu, cuda=cuda_driver.version(), glibc=glibc)


def pinned_tag() -> str:
    return str(read_toml(PINNED)["tag"])


def pinned_builds() -> list[Build]:
    pinned = read_toml(PINNED).unwrap()
    return builds_of(pinned["tag"], pinned["archives"])


def builds_of(tag: str, archives: Mapping[str, Mapping[str, object]]) -> list[Build]:
    files = {
        name: File(name, int(str(entry.get("size", 0))), str(entry.get("sha256", "")))
        for name, entry in archives.items()
    }
    parts = [match for name in files if (match := ARCHIVE.fullmatch(name))]
    return [
        Build(
            tag=tag,
            name=main["build"],
            system=main["system"],
            processor=main["processor"],
            backend=_backend_of(main),
            version=_numbers(main["version"] or ""),
            archives=tuple(files[part.string] for part in parts if part["build"] == main["build"]),
        )
        for main in parts
        if not main["libraries"]
    ]


def _backend_of(archive: re.Match[str]) -> str:
    """Return an archive's backend, which some archives' names do not state."""
    if archive["backend"]:
        return archive["backend"]
    return "metal" if archive["build"] == "macos-arm64" else "cpu"


def suitable_builds(builds: list[Build], machine: Platform, backend: str = "") -> list[Build]:
    """Return the builds to try, in order. ROCm needs AMD's own SDK beside it, so it is taken only by name."""
    if backend:
        backends = [backend]
    elif machine.gpu:
        backends = [*_GPU_BACKENDS[machine.gpu.kind], "cpu"]
    else:
        backends = ["cpu"]
    able = [build for build in builds if _runs_on(build, machine)]
    suitable = []
    for name in backends:
        if candidates := [build for build in able if build.backend == name]:
            suitable.append(max(candidates, key=lambda build: build.version))
    return suitable


def is_slower(backend: str, other: str) -> bool:
    """Whether `backend` is slower than `other`. Vulkan runs on any card, and each maker's own way is faster."""
    ranks = {"cpu": 0, "vulkan": 1}
    return ranks.get(backend, len(ranks)) < ranks.get(other, len(ranks))


def _runs_on(build: Build, machine: Platform) -> bool:
    if (build.system, build.processor) != (machine.system, machine.processor):
        return False
    if build.backend != "cuda":
        return True
    if not machine.gpu or (build.system == "ubuntu" and machine.glibc < _GLIBC_FOR_CUDA):
        return False
    major = build.version[0]
    capability = machine.gpu.capability
    is_compiled = capability in _COMPILED_SINCE and build.version >= _COMPILED_SINCE[capability]
    least_driver = (major, 0) if is_compiled else build.version
    oldest_card = _OLDEST_CARD.get(major, max(_OLDEST_CARD.values()))
    return capability >= oldest_card and machine.cuda >= least_driver


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
