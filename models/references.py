"""What a user may type as a model."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from ..core.errors import InputError

_REPOSITORY = re.compile(r"(?!.*(?:--|\.\.))\w[\w.-]{0,95}/\w[\w.-]{0,95}(?<![.-])", re.ASCII)
_REVISION = re.compile(r"(?!.*\.\.)\w[\w./+-]{0,199}", re.ASCII)
_HUB_LINK = re.compile(r"(https?://)?(www\.)?(huggingface\.co|hf\.co)/", re.IGNORECASE)
_ELSEWHERE = re.compile(r"[a-z]{2,}:[\w-]+/", re.ASCII | re.IGNORECASE)
_CATALOGUE_NAME = re.compile(r"\w[\w.-]+(:\w+)?", re.ASCII)
OTHER_PROGRAMS = {"ollama": "Ollama", "lmstudio": "LM Studio", "hfcache": "the Hugging Face cache"}
_FORMS = "Use a catalogue name such as qwen3.5-4b, owner/repo, a huggingface.co link, or local:name.gguf."


@dataclass(frozen=True)
class Named:
    name: str
    quantization: str = ""


@dataclass(frozen=True)
class OnHub:
    repository: str
    revision: str = "main"
    quantization: str = ""  # a quantisation's name, or the path of a GGUF file


@dataclass(frozen=True)
class Local:
    path: str
    place: str = "local"  # the model folders, or one of OTHER_PROGRAMS

    def __str__(self) -> str:
        return f"{self.place}:{self.path}"


@dataclass(frozen=True)
class Elsewhere:
    """A model that another target runs, typed as `prefix:NAME/model`."""

    prefix: str  # picks the target
    name: str  # the name of a server or a machine, in the user's settings
    model: str


Reference = Named | OnHub | Local | Elsewhere


def parse_reference(typed: str) -> Reference:
    text = typed.strip().strip("\"'").strip()
    if not text:
        raise InputError(f"The model name is blank. {_FORMS}")
    malformed = InputError(f"{text[:200]!r} is not a model name. {_FORMS}")
    scheme, _, rest = text.partition(":")
    if not text.isprintable() or len(text) > 1000:
        raise malformed
    if scheme.lower() in ("local", *OTHER_PROGRAMS):
        return Local(rest.strip(), scheme.lower())
    if scheme.lower() in ("endpoint", "ssh") or _ELSEWHERE.match(text):
        return _elsewhere(scheme.lower(), rest)
    if _CATALOGUE_NAME.fullmatch(text):
        return Named(scheme.lower(), rest)
    link = _HUB_LINK.match(text)
    reference = _from_link(text[link.end() :]) if link else _from_name(text)
    is_well_formed = _REPOSITORY.fullmatch(reference.repository) and _REVISION.fullmatch(reference.revision)
    if not is_well_formed or not reference.quantization.isprintable():
        raise malformed
    return reference


def own_files_in(typed: str) -> Local | None:
    """Return the reference to local files that a model's name holds, even if another machine is to run them."""
    reference = parse_reference(typed)
    if isinstance(reference, Elsewhere):
        reference = parse_reference(reference.model)
    return reference if isinstance(reference, Local) else None


def _elsewhere(prefix: str, rest: str) -> Elsewhere:
    name, _, model = rest.strip().partition("/")
    if not name or not model:
        raise InputError(f"Name that model as {prefix}:NAME/model, with NAME from your settings.")
    return Elsewhere(prefix=prefix, name=name, model=model)


def _from_name(text: str) -> OnHub:
    name, _, quantization = text.partition(":")
    repository, at, revision = name.partition("@")
    return OnHub(repository, revision if at else "main", quantization)


def _from_link(path: str) -> OnHub:
    """Parse a Hub link's path: `owner/repo`, or `owner/repo/blob/revision/file` and its like."""
    without_query = re.split("[?#]", path)[0]
    steps = [unquote(step) for step in without_query.strip("/").split("/")]
    if steps[0] in ("datasets", "spaces", "collections"):
        raise InputError(f"That link leads to Hugging Face's {steps[0]}, not to a model. Paste a model's page.")
    repository = "/".join(steps[:2])
    if len(steps) < 4 or steps[2] not in ("tree", "blob", "resolve", "commit"):
        return _from_name(repository)
    file = "/".join(steps[4:])
    return OnHub(repository, revision=steps[3], quantization=file if file.lower().endswith(".gguf") else "")
