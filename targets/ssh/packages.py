"""What pip installs on a box. Its Python and its system are the user's, so nothing is pinned."""

from collections.abc import Sequence

_OLDER_CUDA = 12
_ON_A_MAC = (
    "sys_platform == 'darwin' and platform_machine == 'arm64' and python_version >= '3.11'"
    " and '21.' not in platform_release and '22.' not in platform_release"
)
_MLX = (f"mlx-dspark>=0.20.3,<0.22; {_ON_A_MAC}", f"mlx-vlm>=0.8.6,<0.10; {_ON_A_MAC}")

FOR_THE_WORKER = (
    "av>=15.1",
    "chardet>=7.7",
    "filelock",
    "gguf>=0.17",
    "huggingface-hub",
    "jinja2>=3.1.6",
    "numpy",
    "nvidia-ml-py>=12.560; sys_platform != 'darwin'",
    "packaging",
    "pillow",
    "platformdirs>=4",
    "psutil",
    "pydantic>=2",
    "requests",
    "tomlkit>=0.13",
    "transformers",  # for its parser of tool calls
    "xllamacpp>=2026.10.11549; sys_platform != 'darwin' or platform_machine == 'arm64'",
)
FOR_AN_ENGINE = {
    "mlx-vlm": _MLX,
    "mlx-dspark": _MLX,
    "transformers": (
        "accelerate>=1.10",
        "bitsandbytes; sys_platform != 'darwin'",
        "llguidance>=1.7",
        "peft",
        "timm>=1.0.9",
        "torch",
        "torchvision",
        "transformers>=5.27",
    ),
}


def for_the_driver(packages: Sequence[str], cuda: tuple[int, int]) -> list[str]:
    """Holds torch back for a driver that knows only CUDA 12, since from 2.11 on PyPI's build needs CUDA 13."""
    return ["torch<2.11" if line == "torch" and cuda[0] == _OLDER_CUDA else line for line in packages]
