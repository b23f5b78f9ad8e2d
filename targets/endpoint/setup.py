"""Adding, trying and removing endpoints. No key leaves here."""

import contextlib
import os
import re
from urllib.parse import urlsplit

from ...backends.http.client import ServerError
from ...core.addresses import without_login
from ...core.errors import InputError, LLMError, RemoteError
from ...core.settings import Endpoint, checked_endpoint, editing_table, load_settings
from ...core.watcher import Watcher
from .survey import Model, Server, survey
from .target import asking, require_endpoint
from .typed_addresses import address_fault, completed, may_share_a_key, server_of

PROGRAMS = {"ollama": "Ollama", "lmstudio": "LM Studio"}  # by the name that each one's endpoint gets
_OLLAMA_PORT = 11434
_LM_STUDIO_PORT = 1234


def models_of(name: str) -> list[Model]:
    server = _listing(name, require_endpoint(name, load_settings()))
    return asking(name, server.models, Watcher())


def try_out(name: str, draft: Endpoint | None = None) -> str:
    """Try the saved endpoint, or a draft of it, and describe it. That costs nothing, since no model is asked."""
    endpoint = draft or require_endpoint(name, load_settings())
    server = _listing(name, endpoint)
    count = len(asking(name, server.models, Watcher()))
    holds = " It cannot be asked to unload them." if not endpoint.sends_to() and not server.unloads else ""
    noun = "model" if count == 1 else "models"
    return f"It is {server.kind.name}, with {count} {noun}.{holds}"


def drafted(name: str, url: str, key: str) -> Endpoint:
    """Check and return a new endpoint. A name that is taken is refused: its key must not follow it elsewhere."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise InputError("An endpoint's name has only letters, digits, - and _, such as: openai.")
    if name in load_settings().endpoints:
        raise InputError(f"There is an endpoint {name} already. Edit that one, or choose another name.")
    return checked_endpoint({"url": completed(url), "key": key}, "The endpoint")


def redrafted(name: str, url: str, key: str | None) -> Endpoint:
    """Return an endpoint as edited. A blank address keeps the saved one, and a key of None keeps the saved key."""
    old = require_endpoint(name, load_settings())
    is_moved = url.strip() not in ("", without_login(old.url))
    new = checked_endpoint({"url": completed(url) if is_moved else old.url, "key": key or ""}, "The endpoint")
    if key is not None:
        return new
    if not is_moved:
        return old
    login, at, _ = urlsplit(old.url).netloc.rpartition("@")
    has_secret = old.key or login
    if not has_secret or "@" in new.url:
        return new
    if not may_share_a_key(old.url, new.url):
        raise InputError(f"The saved key is not sent to a new address. Type the key for {server_of(new.url)}.")
    return Endpoint(url=new.url.replace("//", f"//{login}{at}", 1), key=old.key)


def add(name: str, url: str, key: str) -> None:
    with editing_table("endpoints") as entries:
        endpoint = drafted(name, url, key)
        entry = {"url": endpoint.url}
        if endpoint.key:
            entry["key"] = endpoint.key
        entries[name] = entry


def add_program(name: str) -> None:
    """Adds the endpoint of one of PROGRAMS, which must be running on this machine."""
    url = _ollama_address() if name == "ollama" else f"http://127.0.0.1:{_LM_STUDIO_PORT}"
    try:
        asking(name, lambda: survey(Endpoint(f"{url}/v1")), Watcher())
    except LLMError:
        start = "Start it" if name == "ollama" else "Start its server in its Developer tab"
        raise RemoteError(
            f"{PROGRAMS[name]} does not answer at {without_login(url)}. {start}, and try again."
        ) from None
    add(name, url, key="")


def change(name: str, url: str, key: str | None) -> None:
    with editing_table("endpoints") as entries:
        endpoint = redrafted(name, url=url, key=key)
        entries[name]["url"] = endpoint.url
        if endpoint.key:
            entries[name]["key"] = endpoint.key
        else:
            entries[name].pop("key", None)


def remove(name: str) -> None:
    with editing_table("endpoints") as entries:
        require_endpoint(name, load_settings())
        del entries[name]


def _listing(name: str, endpoint: Endpoint) -> Server:
    """Return the endpoint's server if it lists its models, or else raise the reason why not."""

    def look() -> Server:
        try:
            server = survey(endpoint)
            if server.problem:
                raise server.problem
        except ServerError as error:
            if fault := address_fault(endpoint.url, error):
                raise RemoteError(f"The endpoint {name} failed: {fault}") from None
            raise
        return server

    return asking(name, look, Watcher())


def _ollama_address() -> str:
    """Return the local Ollama's address. Only the port is taken from OLLAMA_HOST, whose host is often 0.0.0.0."""
    listens = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    parts = urlsplit(listens if "//" in listens else f"//{listens}")
    with contextlib.suppress(ValueError):
        return f"http://127.0.0.1:{parts.port or _OLLAMA_PORT}"
    return f"http://127.0.0.1:{_OLLAMA_PORT}"
