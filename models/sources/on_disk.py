"""Models that are on this machine already: in the user's model folders, or where another program keeps them."""

import contextlib
import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from ...core.errors import InputError, LLMError, ModelError
from ...core.settings import Folders
from ..gguf import MAGIC
from ..references import OTHER_PROGRAMS, Local
from .gguf_builds import MODEL, role_of
from .gguf_names import quantization_of
from .hub_cache import cached_snapshots
from .layout import CUT_GGUF, first_shard, require_joined
from .lm_studio import lm_studio_folders
from .ollama_store import OllamaSource, ollama_models
from .source import FolderSource, Source

_MAX_DEPTH = 4


def open_local_model(reference: Local, folders: Folders) -> tuple[Source, str]:
    """The source, and the name of the model's file if the reference is to one file."""
    path = find_local(reference, folders)
    label = str(reference)
    if reference.place == "ollama":
        source = OllamaSource(path, label)
        return source, source.weights
    if path.is_dir():
        return FolderSource(path, label, nested=True), ""
    require_joined(path.name)
    if not _is_gguf(path):
        raise ModelError(f"{label} is not a GGUF file. For a safetensors model, name the folder that holds it.")
    model_folders = (*folders.models, *folders.text_encoders)
    is_in_a_builds_folder = quantization_of(path.parent.name) and path.parent not in model_folders
    if is_in_a_builds_folder and path.suffix == ".gguf":  # as in model/Q8_0/, with the projector in model/
        return FolderSource(path.parent.parent, label, nested=True), f"{path.parent.name}/{path.name}"
    return FolderSource(path.parent, label), path.name


def find_local(reference: Local, folders: Folders) -> Path:
    typed = reference.path
    relative = PureWindowsPath(typed)  # reads both kinds of slash, so a workflow moves between systems
    if reference.place == "local" and folders.any_path and typed and os.path.exists(os.path.expanduser(typed)):
        return Path(typed).expanduser().absolute()
    is_inside = relative.parts and not relative.anchor and ".." not in relative.parts
    if reference.place != "ollama" and not is_inside:
        raise InputError(
            f"{reference} must be a path inside a model folder, such as local:name.gguf. "
            "To use another folder, add it to extra_model_paths.yaml under LLM."
        )
    roots = list(folders.models)
    if typed.lower().endswith(".gguf"):
        roots += folders.text_encoders
    for path in _possible_paths(reference, relative.parts, roots):
        if os.path.exists(path):
            return path
    place = OTHER_PROGRAMS.get(reference.place) or ", ".join(map(str, roots))
    where = f" in {place}" if place else ""
    close = difflib.get_close_matches(str(reference), local_models(folders), n=1, cutoff=0.8)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise ModelError(f"{reference} was not found{where}.{hint}")


def _possible_paths(reference: Local, parts: tuple[str, ...], roots: list[Path]) -> list[Path]:
    if reference.place == "ollama":
        manifests = {name.lower(): path for name, path in ollama_models().items()}
        typed = reference.path.lower()
        return [manifests[name] for name in (typed, f"{typed}:latest") if name in manifests]
    if reference.place == "hfcache":
        repository = "/".join(parts[:2])
        snapshot = cached_snapshots().get(repository)
        return [snapshot.joinpath(*parts[2:])] if snapshot else []
    if reference.place == "local":
        return [root.joinpath(*parts) for root in roots]
    return [root.joinpath(*parts) for root in lm_studio_folders()]


def local_models(folders: Folders) -> dict[str, Path]:
    """Map each reference that `find_local` would take to the first place that has it."""
    found: dict[str, Path] = {}
    places = [("local", root) for root in (*folders.models, *folders.text_encoders)]
    places += [("lmstudio", root) for root in lm_studio_folders()]
    for place, root in places:
        takes_folders = root in folders.models or root not in folders.text_encoders
        for path in _models_in(root, folders.home, _MAX_DEPTH):
            if path.is_file() or takes_folders:
                found.setdefault(f"{place}:{path.relative_to(root).as_posix()}", path)
    found |= {f"ollama:{name}": path for name, path in ollama_models().items()}
    for repository, snapshot in cached_snapshots().items():
        ggufs = [path for path in _models_in(snapshot, folders.home, depth=1) if path.is_file()]
        found |= {f"hfcache:{repository}/{path.relative_to(snapshot).as_posix()}": path for path in ggufs}
        if _chats(snapshot):
            found[f"hfcache:{repository}"] = snapshot
    return found


def _chats(folder: Path) -> bool:
    """Whether a folder's model has a chat template. The cache's many encoders and diffusion models have none."""
    with contextlib.suppress(LLMError):
        source = FolderSource(folder, folder.name)
        if "config.json" not in source.files:
            return False
        if "chat_template.jinja" in source.files or "chat_template.json" in source.files:
            return True
        return bool(source.json("tokenizer_config.json").get("chat_template"))
    return False


def _is_gguf(path: Path) -> bool:
    """Tell a GGUF by its extension, or else by its first bytes.

    An unfinished download starts like a GGUF too, but its extension says what it is.
    """
    if re.fullmatch(r"\.[a-z]+", path.suffix.lower()):
        return path.suffix.lower() == ".gguf"
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def _is_model(path: Path) -> bool:
    if CUT_GGUF.fullmatch(path.name):
        return ".part1of" in path.name.lower()  # listed, so that the user learns what to do with it
    if not _is_gguf(path) or first_shard(path.name) != path.name:
        return False
    with contextlib.suppress(LLMError):
        source = FolderSource(path.parent, path.name, only=[path.name])
        return role_of(source, path.name) == MODEL
    return True


def _models_in(folder: Path, home: Path, depth: int) -> Iterator[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path != home / "hub")
    except OSError:
        return
    for path in paths:
        if os.path.isfile(path):
            if _is_model(path):
                yield path
        elif os.path.isfile(path / "config.json"):
            yield path
        elif depth:
            yield from _models_in(path, home, depth - 1)
