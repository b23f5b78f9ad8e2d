"""At ComfyUI's start, has Ollama or LM Studio unload what the last ComfyUI left there."""

import contextlib
import threading

from ..core.errors import LLMError
from ..core.settings import load_settings
from .folders import model_folders


def free_leftovers_meanwhile() -> None:
    threading.Thread(target=_free_leftovers, name="resident-llm-leftovers", daemon=True).start()


def _free_leftovers() -> None:
    with contextlib.suppress(LLMError):  # the first run reports wrong settings
        settings = load_settings()
        folders = model_folders(settings)
        if any(folders.receipts.glob("*.json")):
            from ..targets.endpoint.leftovers import free_leftovers  # late, to keep it out of an ordinary start

            free_leftovers(folders, settings)
