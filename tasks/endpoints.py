"""Adding, trying and removing endpoints. No key leaves here."""

import contextlib
import os
import re
from collections.abc import Iterator, MutableMapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from ..backends.endpoint.faults import explain
from ..backends.endpoint.survey import Model, Server, survey
from ..core.addresses import without_login
from ..core.errors import InputError, LLMError, RemoteError, SettingsError
from ..core.settings import Endpoint, checked_endpoint, editing_settings, load_settings, settings_path
from ..core.watcher import Watcher
from ..remote.endpoints import asking, require_endpoint
from ..sources.references import OnEndpoint, parse_reference

PROGRAMS = {"ollama": "Ollama", "lmstudio": "LM Studio"}  # by the name that each one's endpoint gets
_OLLAMA_PORT, _LM_STUDIO_PORT = 11434, 1234


def destination(model: str) -> str:
    """The other machine that a model's name sends data to, if any."""
    with contextlib.suppress(InputError):
        if isinstance(reference := parse_reference(model), OnEndpoint):
            return require_endpoint(reference.name, load_settings()).sends_to(reference.model)
    return ""


def needs_no_loading(reference: OnEndpoint) -> bool:
    server = _surveyed(reference.name)
    return not server.unloads or bool(asking(reference.name, lambda: server.loaded(reference.model), Watcher()))


def models_of(name: str) -> list[Model]:
    return asking(name, _surveyed(name).models, Watcher())


def try_out(name: str) -> str:
    """It costs nothing, since no model is asked."""
    if (server := _surveyed(name)).problem:
        raise explain(name, server.problem)
    count = len(asking(name, server.models, Watcher()))
    is_here = not require_endpoint(name, load_settings()).sends_to()
    holds = " It cannot be asked to unload them." if is_here and not server.unloads else ""
    return f"It is {server.kind.name}, with {count} model{'s' * (count != 1)}.{holds}"


def add(name: str, url: str, key: str) -> None:
    """A name that is taken is refused: its key must not follow it to another address."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise InputError("An endpoint's name has only letters, digits, - and _, such as: openai.")
    if not url.startswith(("http://", "https://")):
        raise InputError("The address must start with http:// or https://, such as https://api.openai.com/v1.")
    endpoint = checked_endpoint({"url": url.rstrip("/").removesuffix("/chat/completions"), "key": key}, "The endpoint")
    if not urlsplit(endpoint.url).path:
        endpoint = replace(endpoint, url=f"{endpoint.url}/v1")
    with _editing() as entries:
        if name in entries:
            raise InputError(f"There is an endpoint {name} already. Remove it first, or choose another name.")
        entries[name] = {"url": endpoint.url} | ({"key": endpoint.key} if endpoint.key else {})


def add_program(name: str) -> None:
    """One that is running on this machine."""
    url = _ollama_address() if name == "ollama" else f"http://127.0.0.1:{_LM_STUDIO_PORT}"
    try:
        asking(name, lambda: survey(Endpoint(f"{url}/v1")), Watcher())
    except LLMError:
        start = "Start it" if name == "ollama" else "Start its server in its Developer tab"
        raise RemoteError(
            f"{PROGRAMS[name]} does not answer at {without_login(url)}. {start}, and try again."
        ) from None
    add(name, url, "")


def set_key(name: str, key: str) -> None:
    with _editing() as entries:
        url = require_endpoint(name, load_settings()).url
        entries[name]["key"] = checked_endpoint({"url": url, "key": key}, "The endpoint").key


def remove(name: str) -> None:
    with _editing() as entries:
        require_endpoint(name, load_settings())
        del entries[name]


def _surveyed(name: str) -> Server:
    endpoint = require_endpoint(name, load_settings())
    return asking(name, lambda: survey(endpoint), Watcher())


def _ollama_address() -> str:
    """OLLAMA_HOST says where it listens, which is often everywhere."""
    listens = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    parts = urlsplit(listens if "//" in listens else f"//{listens}")
    with contextlib.suppress(ValueError):
        return f"http://127.0.0.1:{parts.port or _OLLAMA_PORT}"
    return f"http://127.0.0.1:{_OLLAMA_PORT}"


@contextlib.contextmanager
def _editing() -> Iterator[MutableMapping[str, Any]]:
    if os.environ.get("RESIDENT_LLM_ENDPOINTS", "").strip():
        raise SettingsError("The variable RESIDENT_LLM_ENDPOINTS sets the endpoints, so they cannot be changed here.")
    with editing_settings() as document:
        yield document.setdefault("endpoints", tomlkit.table(is_super_table=True))
    with contextlib.suppress(OSError):  # a disk without modes
        settings_path().chmod(0o600)  # it may now hold a key
