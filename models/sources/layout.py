"""Finds the files of a repository or folder that make up one model."""

import glob
import re

from ...core.errors import ModelError
from .file_server import File
from .source import Source

SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.\w+$)")
CUT_GGUF = re.compile(r"(.*\.gguf)\.part\d+of(\d+)", re.IGNORECASE)
_SUPPORT_FILE = re.compile(r"(?!trainer_|adapter_|\.)[^/]*\.(json|jinja|model|tiktoken)|merges\.txt|vocab\.txt")
_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")


def shards_of(source: Source, name: str) -> list[File]:
    match = SHARD.search(name)
    count = int(match[2]) if match else 0
    if not count:
        return _require_all(source, [name])
    return _require_all(source, [SHARD.sub(f"-{number:05}-of-{count:05}", name) for number in range(1, count + 1)])


def shard_pattern(name: str) -> str:
    """A glob for all the shards of a file."""
    return SHARD.sub(r"-*-of-\2", glob.escape(name))


def first_shard(name: str) -> str:
    return SHARD.sub(r"-00001-of-\2", name)


def _require_all(source: Source, names: list[str]) -> list[File]:
    if missing := [name for name in names if name not in source.files]:
        raise ModelError(f"{source.label} is incomplete: {', '.join(missing[:3])} is missing. Download it again.")
    return [source.files[name] for name in names]


def require_joined(name: str) -> None:
    if cut := CUT_GGUF.fullmatch(name):
        whole, pieces = cut.groups()
        raise ModelError(
            f"{name} is a piece of a file that was cut up for its upload. Join the {pieces} pieces, in order, into "
            f"{whole} (on Windows, with copy /b), or choose a smaller build that is one file."
        )


def safetensors_files(source: Source) -> tuple[list[File], list[File]]:
    """Return the weight files, and the configuration and tokenizer files beside them."""
    index = "model.safetensors.index.json"
    support = [file for name, file in source.files.items() if _SUPPORT_FILE.fullmatch(name) and ".index." not in name]
    listed = source.json(index).get("shards")
    names = sorted(map(str, listed)) if isinstance(listed, list) else []
    present = [name for name in source.files if re.fullmatch(r"model(-\d{5}-of-\d{5})?\.safetensors", name)]
    # Converted repositories often keep the index of their original, whose shards they no longer have.
    if names and (not present or any(name in source.files for name in names)):
        if not all(name.endswith(".safetensors") for name in names):
            raise ModelError(f"{source.label} is refused: its index names weights that are not safetensors.")
        return _require_all(source, names), [*support, source.files[index]]
    if present:
        return shards_of(source, present[-1]), support
    if any(name.endswith(_PICKLES) for name in source.files):
        raise ModelError(
            f"{source.label} is refused: its weights are only pickle files, which can run code when loaded. "
            "Choose a safetensors or GGUF build of it."
        )
    for name in source.files:
        require_joined(name)
    raise ModelError(f"{source.label} has no model weights: model.safetensors or a GGUF file is missing.")
