"""llama.cpp's releases on loopback: real builds, packed as the official ones are, and a data file that pins them."""

import functools
import hashlib
import io
import shutil
import tarfile
import zipfile

from resident_llm.backends.llama_cpp.install.releases import PINNED, pinned_tag

from . import ROOT, llama_builds
from .hub import Hub

TAG = pinned_tag()
PINS = PINNED.relative_to(ROOT)


def tarball(folder=None, *members, top=f"llama-{TAG}"):
    """Each further member is a name, and its content or a TarInfo's fields."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        if folder:
            replaced = {f"{top}/{name}" for name, _ in members}
            archive.add(folder, top, filter=lambda info: None if info.name in replaced else info)
        for name, content in members:
            info = tarfile.TarInfo(name if name.startswith("/") else f"{top}/{name}")
            if isinstance(content, dict):
                archive.addfile(_with(info, content))
            else:
                archive.addfile(_with(info, {"size": len(content), "mode": 0o755}), io.BytesIO(content))
    return data.getvalue()


def _with(info, fields):
    for name, value in fields.items():
        setattr(info, name, value)
    return info


def flat_zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@functools.cache
def cpu_archive():
    return tarball(llama_builds.cpu())


class Mirror(Hub):
    """The Hub's stand-in serves as well here, with all of its faults."""

    def __init__(self, pins):
        super().__init__()
        self.pins, self.address = pins, f"{self.url}/ggml-org/llama.cpp/download"
        self.heads["ggml-org/llama.cpp"] = TAG

    def publish(self, archives, tag=TAG):
        """By their full names, or by the part after `bin-`."""
        files = {name if "llama" in name else f"llama-{tag}-bin-{name}": data for name, data in archives.items()}
        self.commits[tag] = files
        entries = (
            f'"{name}" = {{size = {len(data)}, sha256 = "{hashlib.sha256(data).hexdigest()}"}}'
            for name, data in files.items()
        )
        self.pins.write_text("\n".join([f'tag = "{tag}"', "[archives]", *entries]))


def copy_of_the_pack(folder):
    """For a test that pins its own builds in another process. Nothing but that file can change the pins."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "tests", "docs", "__pycache__"))
    return folder, folder / PINS
