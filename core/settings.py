"""The user's settings: one TOML file, each key also an environment variable."""

import contextlib
import dataclasses
import difflib
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
import tomlkit
from tomlkit.exceptions import TOMLKitError

from .addresses import is_address, other_host
from .commands import PACK_FOLDER
from .encodings import decode_text
from .errors import InputError, SettingsError
from .options import MODAL_GPUS
from .storage import disk_errors, locked, write_atomically
from .watcher import Watcher

_AT_LEAST_ONE = ("resident_limit", "batch_size", "stall_seconds", "modal_max_containers", "modal_run_seconds")
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_SCHEMES = ("http://", "https://")


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)  # it may hold a password
    key: str = field(default="", repr=False)

    @property
    def root(self) -> str:
        """Where a server's own API is."""
        return self.url.removesuffix("/v1")

    def sends_to(self, model: str = "") -> str:
        """The other machine that a request goes to, if any. Ollama passes its cloud models on."""
        if host := other_host(self.url):
            return host
        return "ollama.com" if model.endswith((":cloud", "-cloud")) else ""


@dataclass(frozen=True)
class Settings:
    home: str = ""
    llama_server: str = ""
    runtime_consent: bool | None = None  # None until the user has said
    runtime_mirror: str = ""
    mlx_python: str = ""
    vllm_python: str = ""
    resident_limit: int = 3
    memory_reserve_gib: float = -1.0  # negative scales with the device
    idle_unload_seconds: float = 0.0
    stall_seconds: float = 600.0
    batch_size: int = 16
    download_limit_gib: float = 96.0
    allowed_folders: tuple[str, ...] = ()
    modal_consent: bool = False
    modal_max_gpu: str = "H100"
    modal_max_containers: int = 1
    modal_idle_seconds: int = 120
    modal_run_seconds: int = 1800
    endpoints: Mapping[str, Endpoint] = field(default_factory=dict)


_DEFAULTS = dataclasses.asdict(Settings())


def settings_path() -> Path:
    named = os.environ.get("RESIDENT_LLM_SETTINGS")
    folder = platformdirs.user_config_path("resident-llm", appauthor=False)
    return Path(named).expanduser() if named else folder / "settings.toml"


def owner_code_path() -> Path:
    return settings_path().with_name("owner-code")


def load_settings() -> Settings:
    path = settings_path()
    found = {key: (value, f"{key} in {path}") for key, value in _document(path).unwrap().items()}
    for key in found:
        _require_known(key, path)
    for key in _DEFAULTS:
        variable = f"RESIDENT_LLM_{key.upper()}"
        if text := os.environ.get(variable, "").strip():
            found[key] = (_from_environment(key, text), variable)
    checked = {key: _checked(key, value, origin) for key, (value, origin) in found.items()}
    return Settings(**checked)  # type: ignore[arg-type]


def _require_known(key: str, path: Path) -> None:
    if key in _DEFAULTS:
        return
    close = difflib.get_close_matches(key.lower().removeprefix("resident_llm_"), _DEFAULTS, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise SettingsError(f"{path} has an unknown key {key!r}.{hint}")


def save_setting(key: str, value: bool | list[str]) -> None:
    change_setting(key, lambda: value)


def change_setting(key: str, new_value: Callable[[], bool | list[str]]) -> None:
    """`new_value` may read the settings, which nobody else changes meanwhile."""
    with editing_settings() as document:
        document[key] = new_value()


@contextlib.contextmanager
def editing_settings() -> Iterator[tomlkit.TOMLDocument]:
    """Comments and layout are kept."""
    path = settings_path()
    with locked(path.with_name(f".{path.name}.lock"), Watcher(), "the settings"):
        document = _document(path)
        yield document
        write_atomically(path, tomlkit.dumps(document).encode())


def read_toml(path: Path) -> tomlkit.TOMLDocument:
    with disk_errors(path):
        data = path.read_bytes()
    try:
        text, _ = decode_text(data, str(path))
        return tomlkit.parse(text)
    except InputError as error:
        raise SettingsError(str(error)) from error
    except TOMLKitError as error:
        hint = " Put Windows paths in single quotes: 'C:\\models'." if b"\\" in data else ""
        raise SettingsError(f"{path} is not valid TOML: {error}.{hint}") from error


def _document(path: Path) -> tomlkit.TOMLDocument:
    return read_toml(path) if path.exists() else tomlkit.document()


def _from_environment(key: str, text: str) -> object:
    default = _DEFAULTS[key]
    if isinstance(default, str):
        return text.strip('"')
    if isinstance(default, tuple):
        return [entry for entry in text.split(os.pathsep) if entry]
    if isinstance(default, bool | None):
        return _TRUTHS.get(text.lower(), text)
    try:
        return tomlkit.value(text).unwrap()
    except TOMLKitError:
        return text


def _checked(key: str, value: object, origin: str) -> object:
    """A setting's kind is that of its default."""
    default = _DEFAULTS[key]
    if key == "endpoints":
        return _endpoints(value, origin)
    if key == "modal_max_gpu" and value not in MODAL_GPUS:
        raise SettingsError(f"{origin} must be one of {', '.join(MODAL_GPUS)}, not {value!r}.")
    if key == "runtime_mirror" and value and not str(value).strip().startswith(_SCHEMES):
        raise SettingsError(f"{origin} must be an address that starts with http.")
    if isinstance(default, tuple):
        entries = value if isinstance(value, list) else [value]
        return tuple(_text(entry, origin) for entry in entries)
    if isinstance(default, bool | None):
        return _truth(value, origin)
    if isinstance(default, str):
        return _text(value, origin)
    low = 1 if key in _AT_LEAST_ONE else min(default, 0)
    return _number(value, origin, kind=type(default), low=low)


def _truth(value: object, origin: str) -> bool:
    if not isinstance(value, bool):
        raise SettingsError(f"{origin} must be true or false, not {value!r}.")
    return value


def _number(value: object, origin: str, kind: type[float], low: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value < math.inf:
        raise SettingsError(f"{origin} must be a number, {low:g} or more, not {value!r}.")
    if kind is int and value != int(value):
        raise SettingsError(f"{origin} must be a whole number, not {value!r}.")
    return kind(value)


def _text(value: object, origin: str) -> str:
    if not isinstance(value, str):
        raise SettingsError(f"{origin} must be text in quotes, not {value!r}.")
    if not set(value).isdisjoint("\t\n\r\b\f\x1b"):  # "C:\temp" is valid TOML, with a tab in it
        raise SettingsError(f"{origin} reads as {value!r}. Put Windows paths in single quotes: 'C:\\models'.")
    return os.path.expanduser(value.strip())


def _endpoints(value: object, origin: str) -> dict[str, Endpoint]:
    if not isinstance(value, dict) or not all(map(_is_endpoint, value.values())):
        # The value is left out of the message, because it may hold a key.
        raise SettingsError(f"{origin} must give each endpoint a url that starts with http, and optionally a key.")
    return {name: checked_endpoint(entry, f"The endpoint {name} of {origin}") for name, entry in value.items()}


def _is_endpoint(entry: object) -> bool:
    if not isinstance(entry, dict) or entry.keys() - {"url", "key"}:
        return False
    return str(entry.get("url")).startswith(_SCHEMES)


def checked_endpoint(entry: Mapping[str, object], origin: str) -> Endpoint:
    url = str(entry["url"]).strip().rstrip("/")
    key = re.sub(r"\s*[\r\n]\s*", "", str(entry.get("key", ""))).strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{origin} has a key with a character that no key has. Copy the key again.")
    if not is_address(url):
        raise SettingsError(f"{origin} has a url that cannot be read. In a password, write / # ? as %2F %23 %3F.")
    return Endpoint(url, key)


@dataclass(frozen=True)
class Folders:
    """Where models are kept and looked for."""

    home: Path
    models: tuple[Path, ...] = ()
    text_encoders: tuple[Path, ...] = ()
    any_path: bool = False  # only for a user at the command line, never for a workflow

    @property
    def receipts(self) -> Path:
        """For models that we had Ollama or LM Studio load."""
        return self.home / "served"

    @classmethod
    def standalone(cls, settings: Settings) -> "Folders":
        """Outside ComfyUI's process. A pack under `custom_nodes` still shares that ComfyUI's models."""
        started_as = Path(os.path.abspath(sys.argv[0]))  # unresolved, in case the pack is linked into place
        pack = next((path for path in (PACK_FOLDER, started_as) if path.parent.name == "custom_nodes"), None)
        if pack is None:
            home = Path(settings.home or platformdirs.user_cache_path("resident-llm", appauthor=False))
            return cls(home, any_path=True)
        models = pack.parent.parent / "models"
        home = Path(settings.home or models / "LLM" / "resident-llm")
        return cls(
            home, models=(models / "LLM", models / "llm"), text_encoders=(models / "text_encoders",), any_path=True
        )
