"""The pinned official llama.cpp, as commands that put it into an image."""

from ...backends.llama_cpp.install.release_server import DOWNLOADS
from ...backends.llama_cpp.install.releases import Build, Platform, pinned_builds, suitable_builds
from ...core.values import Device

BASE = "ubuntu:24.04"
FOLDER = "/opt/llama.cpp"
# A build that runs on the oldest of Modal's cards, under its driver, runs on the others too.
_MODAL = Platform("ubuntu", "x64", Device("cuda", "T4", 0, capability=7.5), cuda=(13, 0), glibc=(2, 39))


def build_for_modal() -> Build:
    return suitable_builds(pinned_builds(), _MODAL, "cuda")[0]


def install_commands(build: Build, downloads: str = DOWNLOADS, folder: str = FOLDER) -> list[str]:
    return [
        f"mkdir -p {folder} && cd {folder} && curl -fsSL --retry 5 -O {downloads}/{build.tag}/{archive.name}"
        f" && echo '{archive.digest}  {archive.name}' | sha256sum --check"
        f" && tar -xzf {archive.name} --strip-components=1 && rm {archive.name}"
        for archive in build.archives
    ]
