"""Where Modal's SDK finds the user's token, known without importing it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError, LLMError
from ...core.settings import read_toml
from ...core.storage import write_atomically

_KINDS = ("token_id", "access_token", "oidc_token_file", "oauth_refresh_token")


def overriding_variable() -> str:
    return next(filter(os.environ.get, (f"MODAL_{kind.upper()}" for kind in _KINDS)), "")


def require_own_token() -> None:
    if variable := overriding_variable():
        raise InputError(f"Modal takes its token from the variable {variable}. Change that, and restart ComfyUI.")


def saved_profile() -> Mapping[str, Any]:
    """Return the profile that the SDK would choose from its file."""
    try:
        return _active_profile(read_toml(_token_file()).unwrap())
    except LLMError:
        return {}


def sign_out() -> None:
    """Take the token out of the active profile. Modal's own command line has no such step."""
    require_own_token()
    if not is_signed_in():
        return
    profiles = read_toml(_token_file())
    profile = _active_profile(profiles)
    for key in (*_KINDS, "token_secret"):
        profile.pop(key, None)
    write_atomically(_token_file(), profiles.as_string().encode())


def _token_file() -> Path:
    return Path(os.environ.get("MODAL_CONFIG_PATH") or "~/.modal.toml").expanduser()


def _active_profile(profiles: Mapping[str, Any]) -> dict[str, Any]:
    tables = {name: profile for name, profile in profiles.items() if isinstance(profile, dict)}
    active = next((name for name, profile in tables.items() if profile.get("active") is True), "default")
    return tables.get(os.environ.get("MODAL_PROFILE") or active, {})


def is_signed_in() -> bool:
    return bool(overriding_variable()) or any(map(saved_profile().get, _KINDS))
