"""What the client and the Modal app agree on: names, pinned packages, and the code that ships."""

import functools
from pathlib import Path

from ..remote.shipping import contents_of, files_for, fingerprint_of

# There is an app for each image, since a deploy builds all of an app's images, and fails if one does.
APP = "resident-llm"  # the stager's app
WEIGHTS_VOLUME = "resident-llm-weights"
CACHES_VOLUME = "resident-llm-caches"
WORKERS = {"vllm": "generate_vllm", "transformers": "generate_transformers", "llama.cpp": "generate_llama_cpp"}
STAGER = "stage"
TOKEN_PARTITION = "token"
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
    "llama.cpp": f"{_PIPELINE} {_OUTSIDE_VLLM} transformers==5.27.1".split(),  # for its parser of tool calls
    "transformers": (
        f"{_PIPELINE} {_OUTSIDE_VLLM} torch==2.14.1 torchvision==0.29.1 transformers==5.27.1 accelerate==1.16.0 "
        "bitsandbytes==0.50.2 llguidance==1.9.1 peft==0.22.0 timm==1.1.0"
    ).split(),
    "vllm": f"{_PIPELINE} vllm[audio]=={VLLM} num2words==0.5.14".split(),
}


@functools.cache
def shipped_files() -> frozenset[Path]:
    return files_for(".modal_app", WORKERS)


@functools.cache
def code_version() -> str:
    return fingerprint_of(contents_of(shipped_files()))
