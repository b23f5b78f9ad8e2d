"""Asks a server what it is, what models it has and which are loaded, and has it unload one."""

import contextlib
import math
import re
import time
from dataclasses import dataclass
from datetime import datetime

from ...backends.http.client import Reply, ServerClient, ServerError
from ...core.settings import Endpoint
from .kinds import KINDS, LM_STUDIO, OLLAMA, OPENROUTER, OTHER, Kind

_PATIENCE = 10
_LM_STUDIO_KEEPS_SECONDS = 3600


@dataclass(frozen=True)
class Model:
    name: str
    size: int = 0  # the size of its files
    longest_context: int = 0


@dataclass(frozen=True)
class LoadedModel:
    handle: str
    size: int = 0
    context: int = 0
    until: float = math.inf  # when the server drops it by itself, by time.time()


class Server:
    """A server that only speaks OpenAI's protocol."""

    unloads = False

    def __init__(self, endpoint: Endpoint, kind: Kind, listing: list[Reply], problem: ServerError | None) -> None:
        self.kind = kind
        self.problem = problem  # why the server lists nothing
        self._listing = listing
        self._client = ServerClient(endpoint.root, endpoint.key, _PATIENCE)

    def models(self) -> list[Model]:
        # Gemini's names begin with "models/".
        return [Model(str(entry.get("id")).removeprefix("models/")) for entry in self._listing]

    def model(self, name: str) -> Model | None:
        return next((model for model in self.models() if model.name == name), None)

    def loaded(self, name: str) -> LoadedModel | None:
        return None

    def unload(self, loaded: LoadedModel) -> None:
        raise NotImplementedError


class _Ollama(Server):
    unloads = True

    def models(self) -> list[Model]:
        return [Model(entry["name"], entry.get("size", 0)) for entry in _entries(self._client, "/api/tags", "models")]

    def model(self, name: str) -> Model | None:
        facts = self._client.call("/api/show", {"model": name}).get("model_info") or {}
        size = next((model.size for model in self.models() if _tagged(model.name) == _tagged(name)), 0)
        architecture = facts.get("general.architecture")
        return Model(name, size, longest_context=facts.get(f"{architecture}.context_length", 0))

    def loaded(self, name: str) -> LoadedModel | None:
        for entry in _entries(self._client, "/api/ps", "models"):
            if _tagged(entry["name"]) == _tagged(name):
                # Python 3.10 reads neither nanoseconds nor a Z.
                expiry = re.sub(r"\.\d+", "", entry["expires_at"]).replace("Z", "+00:00")
                until = datetime.fromisoformat(expiry)
                size = entry.get("size_vram") or entry.get("size", 0)
                return LoadedModel(
                    handle=entry["name"], size=size, context=entry.get("context_length", 0), until=until.timestamp()
                )
        return None

    def unload(self, loaded: LoadedModel) -> None:
        self._client.call("/api/generate", {"model": loaded.handle, "keep_alive": 0})


class _LMStudio(Server):
    unloads = True

    def _entries(self) -> list[Reply]:
        return [entry for entry in _entries(self._client, "/api/v1/models", "models") if entry.get("type") == "llm"]

    def models(self) -> list[Model]:
        return [Model(entry["key"], entry.get("size_bytes", 0)) for entry in self._entries()]

    def loaded(self, name: str) -> LoadedModel | None:
        for entry in self._entries():
            for instance in entry.get("loaded_instances") or ():
                if name in (entry["key"], instance["id"]):
                    until = time.time() + _LM_STUDIO_KEEPS_SECONDS
                    return LoadedModel(handle=instance["id"], size=entry.get("size_bytes", 0), until=until)
        return None

    def unload(self, loaded: LoadedModel) -> None:
        self._client.call("/api/v1/models/unload", {"instance_id": loaded.handle})


def survey(endpoint: Endpoint) -> Server:
    """Identify a server by its answers, not by its address, which may be a proxy's. Raises only if nothing answers."""
    listing = []
    problem = None
    try:
        listing = _entries(ServerClient(endpoint.url, endpoint.key, _PATIENCE), "/models", "data")
    except ServerError as error:
        if not error.status:
            raise
        problem = error  # a key may be good for answers and not for the list
    owners = {entry.get("owned_by") for entry in listing}
    kind = _kind_of(listing, owners)
    own_api = ServerClient(endpoint.root, endpoint.key, _PATIENCE)
    if kind is OTHER and "koboldcpp" not in owners and _lists(own_api, "/api/ps"):  # KoboldCpp half imitates Ollama
        return _Ollama(endpoint, OLLAMA, listing, problem=None)
    if kind is LM_STUDIO and _lists(own_api, "/api/v1/models"):  # LM Studio has this API since version 0.4
        return _LMStudio(endpoint, kind, listing, problem=None)
    return Server(endpoint, kind, listing, problem)


def _kind_of(listing: list[Reply], owners: set[object]) -> Kind:
    for kind in KINDS.values():
        if owners.intersection(kind.owners):
            return kind
    if listing and "canonical_slug" in listing[0]:
        return OPENROUTER
    return OTHER


def _entries(client: ServerClient, path: str, key: str) -> list[Reply]:
    try:
        return [entry for entry in client.call(path)[key] or () if isinstance(entry, dict)]
    except (ValueError, LookupError, TypeError):  # a web page, say
        raise ServerError(404, {"message": "it gave no list of models"}) from None


def _lists(client: ServerClient, path: str) -> bool:
    with contextlib.suppress(ServerError):
        _entries(client, path, "models")
        return True
    return False


def _tagged(name: str) -> str:
    return name.lower().removesuffix(":latest")
