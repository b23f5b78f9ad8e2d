"""The targets that a model's prefix picks, as in `endpoint:NAME/model`. Without one, it is this machine or Modal."""

import importlib

from ..core.errors import InputError
from .protocol import Target

# Each entry names a package under targets/, and the class in its target.py.
BY_PREFIX = {
    "endpoint": "endpoint.EndpointTarget",
    "ssh": "ssh.SshTarget",
}


def target_class(prefix: str) -> type[Target]:
    if prefix not in BY_PREFIX:
        known = ", ".join(f"{name}:" for name in BY_PREFIX)
        raise InputError(f"No model's name starts with {prefix}:. For a model elsewhere, start it with {known}")
    package, _, name = BY_PREFIX[prefix].partition(".")
    found: type[Target] = getattr(importlib.import_module(f".{package}.target", __package__), name)
    return found
