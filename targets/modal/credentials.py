"""Where Modal's SDK finds the user's token, known without importing it."""

import os
from pathlib import Path
from typing import Any

from ...core.errors import LLMError
from ...core.settings import read_toml

_KINDS = ("token_id", "access_token", "oidc_token_file", "oauth_refresh_token")


def overriding_variable() -> str:
    return next(filter(os.environ.get, (f"MODAL_{kind.upper()}" for kind in _KINDS)), "")


def saved_profile() -> dict[str, Any]:
    """Return the profile that the SDK would choose from its file."""
    try:
        profiles = read_toml(Path(os.environ.get("MODAL_CONFIG_PATH") or "~/.modal.toml").expanduser()).unwrap()
    except LLMError:
        return {}
    tables = {name: profile for name, profile in profiles.items() if isinstance(profile, dict)}
    active = next((name for name, profile in tables.items() if profile.get("active") is True), "default")
    return tables.get(os.environ.get("MODAL_PROFILE") or active, {})


def is_signed_in() -> bool:
    return bool(overriding_variable()) or any(map(saved_profile().get, _KINDS))
