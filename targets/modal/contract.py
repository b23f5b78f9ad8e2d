"""What the client and the Modal app agree on: names, pinned packages, and the code that ships."""

import functools
import hashlib
from pathlib import Path

from ...backends.llama_cpp.install.releases import PINNED
from ...backends.registry import ENGINES
from ...core.commands import PACK_FOLDER
from ...core.imports import files_needed_by

# An app for each image, since a deploy builds all of an app's, and fails if one does.
APP = "resident-llm"  # has the stager
WEIGHTS_VOLUME = "resident-llm-weights"
CACHES_VOLUME = "resident-llm-caches"
WORKERS = {"vllm": "generate_vllm", "transformers": "generate_transformers", "llama.cpp": "generate_llama_cpp"}
STAGER = "stage"
APPS = {STAGER: APP, **{engine: f"{APP}-{engine.replace('.', '-')}" for engine in WORKERS}}
PYTHON = "3.12"
VLLM = "0.35.0"

_PIPELINE = (
    "av==18.1.1 chardet==7.8.0 filelock==4.7.0 gguf==0.19.0 jinja2==3.1.6 nvidia-ml-py==13.620.70 "
    "platformdirs==4.16.0 psutil==7.2.2 requests==2.34.2 tomlkit==0.15.3"
)
_OUTSIDE_VLLM = (
    "huggingface-hub==2.8.0 numpy==2.4.6 pillow==13.0.0 pydantic==2.14.4"  # vLLM has its own bounds on these
)
PACKAGES = {
    STAGER: f"{_PIPELINE} {_OUTSIDE_VLLM}".split(),
    "llama.cpp": f"{_PIPELINE} {_OUTSIDE_VLLM}".split(),
    "transformers": (
        f"{_PIPELINE} {_OUTSIDE_VLLM} torch==2.14.1 torchvision==0.29.1 transformers==5.27.1 accelerate==1.16.0 "
        "bitsandbytes==0.50.2 llguidance==1.9.1 num2words==0.5.14 peft==0.22.0"
    ).split(),
    "vllm": f"{_PIPELINE} vllm[audio]=={VLLM} num2words==0.5.14".split(),
}
SETTINGS_SENT = ("stall_seconds", "batch_size")
# What a container starts by name. All else that it needs is imported from these.
_ENTRIES = (".__main__", ".modal_app", ".backends.process.child", ".core.process.helper")


@functools.cache
def shipped_files() -> frozenset[Path]:
    """Relative to the pack. Nothing else that a user keeps in its folder is uploaded."""
    engines = (ENGINES[name].module for name in WORKERS)
    data = (Path("catalogue.toml"), PINNED.relative_to(PACK_FOLDER))
    return frozenset({*files_needed_by(*_ENTRIES, *engines), *data})


@functools.cache
def code_version() -> str:
    digest = hashlib.sha256()
    for name in sorted(path.as_posix() for path in shipped_files()):
        # Line ends differ between checkouts, and two machines on one account should agree.
        content = (PACK_FOLDER / name).read_bytes().replace(b"\r\n", b"\n")
        digest.update(name.encode() + b"\0" + content)
    return digest.hexdigest()[:20]
