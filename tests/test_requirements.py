"""What installing requirements.txt does on other systems, worked out by a resolver."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uv
from packaging.markers import default_environment
from packaging.requirements import Requirement
from support import ROOT, assets

WINDOWS = {"sys_platform": "win32", "platform_machine": "AMD64", "platform_release": "11"}
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64", "platform_release": "6.8.0-45-generic"}
MAC = {"sys_platform": "darwin", "platform_machine": "arm64"}
# For each system: its values for markers, and how uv is told of it.
SYSTEMS = {
    "Windows": (WINDOWS, "x86_64-pc-windows-msvc", ""),
    "Linux": (LINUX, "x86_64-manylinux_2_31", ""),
    "macOS 13": (MAC | {"platform_release": "22.6.0"}, "aarch64-apple-darwin", "13.0"),
    "macOS 15": (MAC | {"platform_release": "24.6.0"}, "aarch64-apple-darwin", "15.0"),
}
A_YEAR_AGO = "2026-01-04"
# ComfyUI's libraries at that date, and two that other packs often bring.
COMFYUI_THEN = [
    "aiohttp",
    "alembic",
    "av",
    "einops",
    "kornia",
    "numpy",
    "pillow",
    "psutil",
    "pydantic~=2.0",
    "pydantic-settings~=2.0",
    "pyyaml",
    "safetensors",
    "scipy",
    "sentencepiece",
    "spandrel",
    "sqlalchemy",
    "tokenizers",
    "torch",
    "torchaudio",
    "torchsde",
    "torchvision",
    "tqdm",
    "transformers",
    "yarl",
    "fastapi",
    "mcp<2",
]
# mlx-vlm needs transformers 5.14 and starlette 1, and these follow from that.
RAISED_BY_MLX = {
    "transformers", "huggingface-hub", "tokenizers", "safetensors", "hf-xet", "click", "idna", "starlette", "fastapi",
}  # fmt: skip


def our_requirements(system, python):
    """Markers are judged here, since uv knows no `platform_release` for another system."""
    values = default_environment() | SYSTEMS[system][0] | {"python_version": python}
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    markers = [Requirement(line).marker for line in lines]
    return [
        line.partition(";")[0]
        for line, marker in zip(lines, markers, strict=True)
        if not marker or marker.evaluate(values)
    ]


def resolved(lines, system, python, pins, *flags):
    """The version of each package, from wheels alone. As with pip, those in `pins` stay unless they are too old."""
    _, platform, macos = SYSTEMS[system]
    target = ("--python-platform", platform, "--python-version", python, "--only-binary", ":all:")
    output = ("--quiet", "--no-header", "--no-annotate", "--output-file", pins)
    command = (uv.find_uv_bin(), "pip", "compile", "-", "--system-certs", *target, *output, *flags)
    assets.run(
        *command, input="\n".join(lines), env=assets.installers_environment() | {"MACOSX_DEPLOYMENT_TARGET": macos}
    )
    return dict(line.split("==") for line in pins.read_text().split())


def on_every_system(resolve, pythons):
    """The index is slow, so it is asked again only in a new month, or when the requirements or this file change."""
    cases = [(system, python) for system in SYSTEMS for python in pythons]

    def ask_the_index(folder):
        with ThreadPoolExecutor(len(cases)) as pool:
            found = list(pool.map(lambda case: resolve(*case), cases))
        (folder / "found.json").write_text(json.dumps(found))

    inputs = assets.digest(ROOT / "requirements.txt", Path(__file__))
    folder = assets.built(f"{resolve.__name__}-{inputs}-{time.strftime('%Y-%m')}", ask_the_index)
    return dict(zip(cases, json.loads((folder / "found.json").read_text()), strict=True))


def test_every_requirement_has_a_wheel(tmp_path):
    def packages(system, python):
        return resolved(our_requirements(system, python), system, python, tmp_path / f"{system} {python}.txt")

    for (system, python), found in on_every_system(packages, ("3.10", "3.11", "3.12", "3.13", "3.14")).items():
        assert "xllamacpp" in found
        assert ("modal" in found) == (python != "3.10")
        assert ("mlx-vlm" in found) == (system == "macOS 15" and python != "3.10")


def test_installing_beside_a_comfyui_of_a_year_ago_upgrades_nothing_but_what_mlx_must(tmp_path):
    def upgraded(system, python):
        pins = tmp_path / f"{system} {python}.txt"
        before = resolved(COMFYUI_THEN, system, python, pins, "--exclude-newer", A_YEAR_AGO)
        assert before["mcp"].startswith("1.") and before["transformers"].startswith("4.")
        after = resolved(our_requirements(system, python), system, python, pins)
        return [name for name in before.keys() & after.keys() if before[name] != after[name]]

    for (system, python), names in on_every_system(upgraded, ("3.12", "3.13")).items():
        assert set(names) <= (RAISED_BY_MLX if system == "macOS 15" else set()), (system, python)
