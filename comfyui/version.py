"""ComfyUI-Manager does not check a pack's required version, so we do."""

import logging
import re

OLDEST = (0, 30)


def comfyui_is_recent() -> bool:
    try:
        from comfyui_version import __version__ as version
    except ImportError:
        version = "0.0"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST:
        return True
    logging.error("Resident LLM needs ComfyUI %d.%d or newer, and this is %s. Update ComfyUI.", *OLDEST, version)
    return False
