"""What the pack needs before it can show a node. ComfyUI-Manager checks neither the version nor the install."""

import importlib.util
import logging

from packaging.version import Version

from ..core.missing_packages import how_to_install

OLDEST = "0.30"
_ESSENTIAL = ("platformdirs", "tomlkit")  # a node's lists of choices are read with them


def has_essential_packages() -> bool:
    for module in _ESSENTIAL:
        if not importlib.util.find_spec(module):
            logging.error(how_to_install(module))
            return False
    return True


def comfyui_is_recent() -> bool:
    try:
        from comfyui_version import __version__ as version
    except ImportError:
        version = "0.0"
    if Version(version).release >= Version(OLDEST).release:
        return True
    logging.error("Resident LLM needs ComfyUI %s or newer, and this is %s. Update ComfyUI.", OLDEST, version)
    return False
