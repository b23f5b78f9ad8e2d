"""The user's settings: one TOML file, each key also an environment variable."""

import contextlib
import difflib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import tomlkit
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator
from tomlkit.exceptions import TOMLKitError

from .addresses import is_address, other_host
from .commands import PACK_FOLDER
from .encodings import decode_text
from .errors import InputError, SettingsError
from .forms import F, Form, MisfitError, Stripped
from .options import MODAL_GPUS
from .storage import disk_errors, locked, write_atomically
from .watcher import Watcher

_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_SCHEMES = ("http://", "https://")
_SECRETS_NAME = re.compile(r"(?i)[\w-]*(key|token|secret|pass|password|pwd|_pat|auth|authorization|cookie|headers?)")
_SECRETS_FORMS = (
    re.compile(r"://[^:/@\s]*:([^@\s]+)@"),
    re.compile(r"(?i)\b(?:bearer|basic) ([\w.~+/=-]+)"),
    re.compile(r"(?i)(?:key|token|secret|password)\"?[=:] ?\"?([^\s&;\"]+)"),
)


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)  # hidden from repr, since it may hold a password
    key: str = field(default="", repr=False)

    @property
    def root(self) -> str:
        """The address without `/v1`, where a server's own API is."""
        return self.url.removesuffix("/v1")

    def sends_to(self, model: str = "") -> str:
        """The other machine that a request goes to, if any. Ollama passes its cloud models on."""
        if host := other_host(self.url):
            return host
        return "ollama.com" if model.endswith((":cloud", "-cloud")) else ""


def _checked_text(text: str) -> str:
    if not set(text).isdisjoint("\t\n\r\b\f\x1b"):  # "C:\temp" is valid TOML, with a tab in it
        raise ValueError(f"reads as {text!r}. Put Windows paths in single quotes: 'C:\\models'")
    return os.path.expanduser(text.strip())


def _as_tuple(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _int_if_whole(value: object) -> object:
    """Turn a float such as 2.0 into an int: TOML tells them apart, and people do not."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _number_from(least: int) -> Any:
    return Field(ge=least, allow_inf_nan=False, description=f"a number, {least} or more")


_Text = Annotated[str, AfterValidator(_checked_text), Field(description="text in quotes")]
_Texts = Annotated[tuple[_Text, ...], BeforeValidator(_as_tuple), Field(description="a list of texts in quotes")]
_Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more"), BeforeValidator(_int_if_whole)]
_WholeAmount = Annotated[int, Field(ge=0, description="a whole number, 0 or more"), BeforeValidator(_int_if_whole)]
_Amount = Annotated[float, _number_from(0)]
_Table = Annotated[dict[str, str], Field(default_factory=dict, repr=False, description="a table of texts in quotes")]


class OwnBox(Form):
    """A machine that is reached over SSH."""

    destination: Stripped
    port: Annotated[int, Field(ge=0, le=65535, description="a whole number up to 65535")] = 0
    identity_file: _Text = ""
    python: Stripped = ""

    @property
    def host(self) -> str:
        return self.destination.rpartition("@")[2]

    @field_validator("destination")
    @classmethod
    def _plain_address(cls, destination: str) -> str:
        """Accept only a plain destination, since the user's SSH configuration may hand it to a shell."""
        if not re.fullmatch(r"(\w[\w.@+-]*@)?[\w:][\w.:%-]*", destination, re.ASCII):
            raise ValueError("must be user@machine, or a name from your SSH configuration")
        return destination

    @field_validator("python")
    @classmethod
    def _one_line(cls, path: str) -> str:
        if not path.isprintable():
            raise ValueError("must be the path of a program")
        return path


class McpServer(Form):
    """An MCP server: a program that is started, or an address."""

    command: _Text = ""
    args: _Texts = Field((), repr=False)
    env: _Table
    url: Stripped = Field("", repr=False, validate_default=True)
    headers: _Table
    tools: _Texts = ()  # the tools that workflows may use
    seconds: Annotated[float, _number_from(1)] = 60.0  # the time limit of one call

    @property
    def secrets(self) -> list[str]:
        """The values that are secret by name or form. Others, such as a folder in `env`, may stand in a result."""
        flags = [argument.partition("=")[::2] for argument in self.args] + list(itertools.pairwise(self.args))
        named = [*self.env.items(), *self.headers.items(), *flags]
        everything = " ".join([self.url, *self.args, *self.env.values(), *self.headers.values()])
        inside = [found for form in _SECRETS_FORMS for found in form.findall(everything)]
        return [*(value for name, value in named if _SECRETS_NAME.fullmatch(name)), *inside]

    @field_validator("url")
    @classmethod
    def _in_place_of_a_command(cls, url: str, others: ValidationInfo) -> str:
        if bool(url) == bool(others.data.get("command")):
            raise ValueError("or command must be given, and not both")
        if url and not (url.startswith(_SCHEMES) and is_address(url)):
            raise ValueError("must be an address that starts with http")
        return url


class Settings(Form):
    home: _Text = ""
    llama_server: _Text = ""
    runtime_consent: bool | None = None  # None until the user has said
    runtime_mirror: _Text = ""
    mlx_python: _Text = ""
    vllm_python: _Text = ""
    resident_limit: _Count = 3
    memory_reserve_gib: Annotated[float, _number_from(-1)] = -1.0  # negative scales with the device
    idle_unload_seconds: _Amount = 0.0
    stall_seconds: Annotated[float, _number_from(1)] = 600.0
    batch_size: _Count = 16
    download_limit_gib: _Amount = 96.0
    allowed_folders: _Texts = ()
    tag_list: _Text = ""
    modal_consent: bool = False
    modal_max_gpu: _Text = "H100"
    modal_max_containers: _Count = 1
    modal_idle_seconds: _WholeAmount = 120
    modal_run_seconds: _Count = 1800
    endpoints: Mapping[str, Endpoint] = {}
    hosts: Mapping[str, OwnBox] = {}
    mcp: Mapping[str, McpServer] = {}

    @field_validator("modal_max_gpu")
    @classmethod
    def _known_gpu(cls, name: str) -> str:
        if name not in MODAL_GPUS:
            raise ValueError(f"must be one of {', '.join(MODAL_GPUS)}, not {name!r}")
        return name

    @field_validator("runtime_mirror")
    @classmethod
    def _web_address(cls, address: str) -> str:
        if address and not address.startswith(_SCHEMES):
            raise ValueError("must be an address that starts with http")
        return address


_DEFAULTS = dict(Settings())


def settings_path() -> Path:
    named = os.environ.get("RESIDENT_LLM_SETTINGS")
    folder = platformdirs.user_config_path("resident-llm", appauthor=False)
    return Path(named).expanduser() if named else folder / "settings.toml"


def owner_code_path() -> Path:
    return settings_path().with_name("owner-code")


def load_settings() -> Settings:
    path = settings_path()
    values = _document(path).unwrap()
    origins = {key: f"{key} in {path}" for key in values}
    for key in _DEFAULTS:
        variable = f"RESIDENT_LLM_{key.upper()}"
        if text := os.environ.get(variable, "").strip():
            values[key] = _from_environment(key, text)
            origins[key] = variable
    if "endpoints" in values:
        values["endpoints"] = _endpoints(values["endpoints"], origins["endpoints"])
    for key, form, noun in (("hosts", OwnBox, "machine"), ("mcp", McpServer, "server")):
        if key in values:
            values[key] = _tables(values[key], form, key=key, noun=noun, origin=origins[key])
    try:
        return Settings.filled(values)
    except MisfitError as misfit:
        if misfit.is_unknown:
            raise SettingsError(f"{path} has an unknown key {misfit.name!r}.{_hint(misfit.name)}") from None
        raise SettingsError(f"{origins[misfit.name]} {misfit.problem}.") from None


def _hint(unknown_key: str) -> str:
    close = difflib.get_close_matches(unknown_key.lower().removeprefix("resident_llm_"), _DEFAULTS, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def save_setting(key: str, value: bool | list[str]) -> None:
    change_setting(key, lambda: value)


def change_setting(key: str, new_value: Callable[[], bool | list[str]]) -> None:
    """Save what `new_value` returns. It runs under the settings' lock, so it may safely read them."""
    with editing_settings() as document:
        document[key] = new_value()


@contextlib.contextmanager
def editing_settings() -> Iterator[tomlkit.TOMLDocument]:
    """Yield the settings file under its lock, and then save it with its comments and layout kept."""
    path = settings_path()
    with locked(path.with_name(f".{path.name}.lock"), Watcher(), "the settings"):
        document = _document(path)
        yield document
        write_atomically(path, tomlkit.dumps(document).encode())


@contextlib.contextmanager
def editing_table(key: str) -> Iterator[MutableMapping[str, Any]]:
    variable = f"RESIDENT_LLM_{key.upper()}"
    if os.environ.get(variable, "").strip():
        raise SettingsError(f"The variable {variable} sets the {key}, so they cannot be changed here.")
    with editing_settings() as document:
        yield document.setdefault(key, tomlkit.table(is_super_table=True))
    with contextlib.suppress(OSError):  # a disk without modes
        settings_path().chmod(0o600)  # the file may now hold a key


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


def _tables(value: object, form: type[Form], *, key: str, noun: str, origin: str) -> dict[str, Form]:
    if not isinstance(value, dict) or not all(isinstance(entry, dict) for entry in value.values()):
        raise SettingsError(f"{origin} must have a table for each {noun}, such as [{key}.studio].")
    return {name: checked_form(form, entry, f"The {noun} {name} of {origin}") for name, entry in value.items()}


def checked_form(form: type[F], entry: Mapping[str, object], origin: str) -> F:
    try:
        return form.filled(entry)
    except MisfitError as misfit:
        raise SettingsError(f"{origin}: {misfit}.") from None


@dataclass(frozen=True)
class Folders:
    """Where models are kept and looked for."""

    home: Path
    models: tuple[Path, ...] = ()
    text_encoders: tuple[Path, ...] = ()
    any_path: bool = False  # only for a user at the command line, never for a workflow

    @property
    def receipts(self) -> Path:
        """The folder of receipts for the models that we had Ollama or LM Studio load."""
        return self.home / "served"

    @classmethod
    def standalone(cls, settings: Settings) -> "Folders":
        """Find the folders outside ComfyUI's process. A pack under `custom_nodes` shares that ComfyUI's models."""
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
