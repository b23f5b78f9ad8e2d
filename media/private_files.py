"""Files that hold keys. No workflow reads them, whichever folders its owner has allowed."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..core.settings import owner_code_path, settings_path


def holds_keys(path: Path) -> bool:
    """Tells whether a path is one of the files with keys, under any of its names."""
    for private in _files_with_keys():
        with contextlib.suppress(OSError, ValueError):
            if path.samefile(private):
                return True
    return False


def is_hidden(real_path: Path, allowed: Sequence[Path]) -> bool:
    """Detects a name such as .ssh or .env, where programs keep keys. A hidden folder that is itself allowed is open."""
    roots = (os.path.realpath(root) for root in allowed)
    ways = [real_path.relative_to(root).parts for root in roots if real_path.is_relative_to(root)]
    return all(any(step.startswith(".") for step in way) for way in ways)


def _files_with_keys() -> list[Path]:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    hub_home = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    hub_token = Path(os.environ.get("HF_TOKEN_PATH") or f"{hub_home}/token").expanduser()
    modal = Path(os.environ.get("MODAL_CONFIG_PATH") or "~/.modal.toml").expanduser()
    return [settings_path(), owner_code_path(), hub_token, hub_token.with_name("stored_tokens"), modal]
