"""ComfyUI-Manager does not check a pack's required version, so we do."""

import logging

from packaging.version import Version

OLDEST = "0.30"


def comfyui_is_recent() -> bool:
    try:
        from comfyui_version import __version__ as version
    except ImportError:
        version = "0.0"
    if Version(version).release >= Version(OLDEST).release:
        return True
    logging.error("Resident LLM needs ComfyUI %s or newer, and this is %s. Update ComfyUI.", OLDEST, version)
    return False
