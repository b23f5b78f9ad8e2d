"""What a user is told when the pack's requirements were not all installed."""

import contextlib
from collections.abc import Iterator

from .commands import PACK_FOLDER, pip_command
from .errors import EngineUnavailableError


def how_to_install(module: str | None) -> str:
    command = pip_command(f'--prefer-binary -r "{PACK_FOLDER / "requirements.txt"}"')
    return (
        f"Resident LLM is not fully installed: the Python package {module} is missing. "
        f"Install the pack again in ComfyUI-Manager, or close ComfyUI and run: {command}"
    )


@contextlib.contextmanager
def missing_packages_explained() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise EngineUnavailableError(how_to_install(error.name)) from error
