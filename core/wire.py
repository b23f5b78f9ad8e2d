"""Values and events as versioned JSON, for child processes and other machines."""

import base64
import dataclasses
import inspect
import json
from dataclasses import dataclass

from . import events, options, values
from .declaring import Declared
from .errors import EngineError

VERSION = 14
STATE = 0  # the call number under which a box tells what it has in memory
_OTHER_VERSION = "Resident LLM was updated while it was running. Restart ComfyUI."


@dataclass(frozen=True)
class Load:
    module: str
    spec: values.LoadSpec


@dataclass(frozen=True)
class Loaded:
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Submit:
    items: tuple[tuple[int, values.Operation], ...]
    room: values.Room


@dataclass(frozen=True)
class Cancel:
    items: tuple[int, ...]


@dataclass(frozen=True)
class Stage:
    """Asks Modal's stager to download a repository's files."""

    repository: str
    commit: str
    folder: str
    files: tuple[tuple[str, int, str], ...]  # name, size, digest
    has_token: bool = False  # the token travels in the call's own queue, since Modal keeps a call's input for days


@dataclass(frozen=True)
class Run:
    """Asks a worker on another machine to run operations."""

    job: values.Job
    operations: tuple[values.Operation, ...]
    files: tuple[str, ...]  # the model's files on Modal's weights volume
    settings: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Numbered:
    """A message with its call's number, since one connection to a box carries many calls."""

    call: int
    content: object


@dataclass(frozen=True)
class UploadPiece:
    """A piece of a model that is being uploaded to a box."""

    label: str
    folder: str
    digest: str
    files: tuple[tuple[str, int], ...]  # name, size
    file: int = 0
    position: int = 0
    data: bytes = dataclasses.field(default=b"", repr=False)


@dataclass(frozen=True)
class Inquiry:
    subject: str  # hears, architecture or pinned, as a target has them; or release, unload or settings
    job: values.Job = values.Job()


@dataclass(frozen=True)
class HubToken:
    token: str = dataclasses.field(repr=False)


@dataclass(frozen=True)
class Started:
    cold: bool


@dataclass(frozen=True)
class Ended:
    failure: events.Failure | None = None
    retired: bool = False  # the worker takes no more calls, so a retry gets a fresh one
    answer: events.Json = None


TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *vars(values).values(),
        *vars(options).values(),
        *vars(events).values(),
        Load,
        Loaded,
        Submit,
        Cancel,
        Stage,
        Run,
        Numbered,
        UploadPiece,
        Inquiry,
        HubToken,
        Started,
        Ended,
    )
    if isinstance(kind, type)
    and dataclasses.is_dataclass(kind)
    and kind is not Declared
    and not inspect.isabstract(kind)
}


def encode(value: object) -> bytes:
    """Encode a value as one line of ASCII, so that no locale can change it."""
    return json.dumps([VERSION, _flatten(value)], separators=(",", ":")).encode("ascii") + b"\n"


def decode(line: bytes) -> object:
    version, body = json.loads(line)
    if version != VERSION:
        raise EngineError(_OTHER_VERSION)
    try:
        return _rebuild(body)
    except (KeyError, TypeError) as unknown_type_or_field:
        raise EngineError(_OTHER_VERSION) from unknown_type_or_field


def _flatten(value: object) -> object:
    if dataclasses.is_dataclass(value):
        fields = {field.name: _flatten(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {type(value).__name__: fields}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode("ascii")}
    if isinstance(value, dict | list):
        return {"json": value}
    if isinstance(value, tuple):
        return [_flatten(entry) for entry in value]
    return value


def _rebuild(value: object) -> object:
    if isinstance(value, list):
        return tuple(_rebuild(entry) for entry in value)
    if not isinstance(value, dict):
        return value
    [(tag, body)] = value.items()
    if tag == "bytes":
        return base64.b64decode(body)
    if tag == "json":
        return body
    return TYPES[tag](**{name: _rebuild(entry) for name, entry in body.items()})
