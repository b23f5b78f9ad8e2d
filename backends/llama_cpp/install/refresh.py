"""Pins another release: writes its archives' sizes and hashes from GitHub's release API. See scripts/pin-llama-cpp."""

import sys
from pathlib import Path

import tomlkit

from ....core.errors import InstallError, LLMError
from ....core.storage import write_atomically
from ....core.watcher import Watcher
from .release_server import API, Releases
from .releases import ARCHIVE, PINNED, builds_of

_REQUIRED = {
    *((system, backend) for system in ("win", "ubuntu") for backend in ("cuda", "vulkan", "cpu")),
    ("macos", "metal"),
}


def refresh(tag: str, path: Path = PINNED, api: str = API) -> None:
    listed = Releases(tag, "", Watcher(), api).listing()
    archives = {
        name: {"size": file.size, "sha256": file.digest}
        for name, file in sorted(listed.items())
        if ARCHIVE.fullmatch(name)
    }
    # A CUDA build has a second archive, with NVIDIA's libraries.
    whole = [build for build in builds_of(tag, archives) if build.backend != "cuda" or len(build.archives) == 2]
    if missing := _REQUIRED - {(build.system, build.backend) for build in whole}:
        names = ", ".join(f"{system}-{backend}" for system, backend in sorted(missing))
        raise InstallError(f"{tag} lacks these builds or their hashes: {names}.")
    document = tomlkit.document()
    table = tomlkit.table()
    document.add(tomlkit.comment("Written by scripts/pin-llama-cpp, from GitHub's release API."))
    for build in whole:
        for file in build.archives:
            table[file.name] = tomlkit.inline_table().add("size", file.size).add("sha256", file.digest)
    document.update(tag=tag, archives=table)
    write_atomically(path, tomlkit.dumps(document).encode())


def main() -> int:
    if len(sys.argv) != 3:
        print("Name one tag of ggml-org/llama.cpp, such as b12651.", file=sys.stderr)
        return 2
    try:
        refresh(sys.argv[2])
    except LLMError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    print(f"Wrote {PINNED}")
    return 0
