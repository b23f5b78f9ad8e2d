"""A real Windows Python with ComfyUI's requirements and ours, under Wine."""

import functools
import os
import shutil
from pathlib import Path

from . import ROOT, assets

PYTHON = "3.12"
_REQUIREMENTS = (ROOT / "tests" / "requirements" / "comfyui.txt", ROOT / "requirements.txt")
_SETTINGS = {
    "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase,msvcp140,vcruntime140,vcruntime140_1,vcomp140=n,b",
    "WINEDEBUG": "-all",
    "KMP_AFFINITY": "disabled",
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
}
# Wheels that are built with Rust ask Windows for random bytes through a library that Wine 8 lacks.
_RANDOM_BYTES = """
int __stdcall SystemFunction036(void *buffer, unsigned long size);
__declspec(dllexport) int __stdcall ProcessPrng(void *buffer, unsigned long long size) {
    return (unsigned char)SystemFunction036(buffer, size);
}
"""


def path(posix):
    return "Z:" + str(posix).replace("/", "\\")


def _python():
    def make(folder):
        interpreter = assets.conda("windows-python", "--platform", "win-64", "--no-pyc", f"python={PYTHON}")
        shutil.copytree(interpreter, folder, dirs_exist_ok=True)
        (folder / "DLLs" / "_wmi.pyd").unlink()  # it calls a function that Wine 8 lacks
        target = ("--python-platform", "windows", "--python-version", PYTHON, "--target", folder / "Lib/site-packages")
        assets.uv_install(*target, *(word for file in _REQUIREMENTS for word in ("-r", file)))

    return assets.built(f"windows-{assets.digest(*_REQUIREMENTS)}", make) / "python.exe"


def _prefix():
    def make(folder):
        for command in (("wine", "winecfg", "-v", "win10"), ("wineserver", "--wait")):
            assets.run(*command, env={**os.environ, **_SETTINGS, "WINEPREFIX": str(folder)})
        library = folder / "drive_c" / "windows" / "system32" / "bcryptprimitives.dll"
        assets.run("x86_64-w64-mingw32-gcc", "-shared", "-xc", "-", "-o", library, "-ladvapi32", input=_RANDOM_BYTES)

    return assets.built("wine-prefix", make)


@functools.cache
def command():
    return ("wine", str(_python()))


@functools.cache
def environment():
    return {**_SETTINGS, "WINEPREFIX": str(_prefix()), "WINEPATH": path(Path(command()[1]).parent / "Library" / "bin")}
