"""Which files of a repository or folder make up one model."""

import glob
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..core.errors import ModelError
from ..core.options import GGUF_QUANTIZATION
from ..core.values import GIB
from .server import File
from .source import Source

_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.\w+$)")
_QUANTIZATION = re.compile(rf"(?<![a-z0-9])({GGUF_QUANTIZATION})(?![a-z0-9])")
_PREFERRED = ("Q4_K_M", "UD-Q4_K_XL", "Q4_K_S", "MXFP4", "Q4_0", "IQ4_XS", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0")
_SUPPORT_FILE = re.compile(r"(?!trainer_|adapter_|\.)[^/]*\.(json|jinja|model|tiktoken)|merges\.txt|vocab\.txt")
_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")


@dataclass(frozen=True)
class GgufBuild:
    name: str  # of the first shard
    quantization: str
    size: int


def shards_of(source: Source, name: str) -> list[File]:
    match = _SHARD.search(name)
    count = int(match[2]) if match else 0
    names = [_SHARD.sub(f"-{number:05}-of-{count:05}", name) for number in range(1, count + 1)] or [name]
    return _require_all(source, names)


def shard_pattern(name: str) -> str:
    """A glob for all the shards of a file."""
    return _SHARD.sub(r"-*-of-\2", glob.escape(name))


def _require_all(source: Source, names: list[str]) -> list[File]:
    if missing := [name for name in names if name not in source.files]:
        raise ModelError(f"{source.label} is incomplete: {', '.join(missing[:3])} is missing. Download it again.")
    return [source.files[name] for name in names]


def safetensors_files(source: Source) -> tuple[list[File], list[File]]:
    """The weights, and the configuration and tokenizer beside them."""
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
    raise ModelError(f"{source.label} has no model weights: model.safetensors or a GGUF file is missing.")


def is_projector(name: str) -> bool:
    return name.lower().endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()


def quantization_of(name: str) -> str:
    found = _QUANTIZATION.findall(PurePosixPath(name).name.lower())
    return str(found[-1]).upper().replace("FP16", "F16").replace("FP32", "F32") if found else ""


def family_of(name: str) -> str:
    """A file's name without what differs between the builds of one model."""
    stem = _QUANTIZATION.sub("", _SHARD.sub("", PurePosixPath(name).name.lower()))
    return re.sub(r"mmproj|model|ggml|gguf|[\W_]", "", stem)


def gguf_builds(source: Source) -> list[GgufBuild]:
    groups: dict[str, list[File]] = {}
    for name, file in sorted(source.files.items()):
        helper = is_projector(name) or re.search(r"(^|/)(imatrix|mtp-)|imatrix\.gguf$", name.lower())
        if name.lower().endswith(".gguf") and not helper:
            groups.setdefault(_SHARD.sub(r"-00001-of-\2", name), []).append(file)
    return [GgufBuild(name, quantization_of(name), sum(f.size for f in files)) for name, files in groups.items()]


def choose_builds(source: Source, wanted: str) -> list[GgufBuild]:
    """The build that was asked for; else the usual one, then the smaller ones to fall back on."""
    builds = gguf_builds(source)
    if wanted.lower().endswith(".gguf"):
        if is_projector(wanted):
            raise ModelError(f"{wanted} is an image projector, not a model. Choose the GGUF that it belongs to.")
        matching = [build for build in builds if build.name == _SHARD.sub(r"-00001-of-\2", wanted)]
    else:
        exact = [build for build in builds if not wanted or build.quantization == wanted.upper()]
        matching = exact or [build for build in builds if build.quantization == f"UD-{wanted.upper()}"]
    if not matching:
        offered = ", ".join(sorted({build.quantization or build.name for build in builds})) or "no GGUF files"
        raise ModelError(f"{source.label} has no {wanted} build. It has {offered}.")
    if len({family_of(build.name) for build in matching}) > 1:
        joiner = ":" if source.repository else "/"
        raise ModelError(
            f"{source.label} holds several models. Name one, as in {source.label}{joiner}{matching[0].name}"
        )
    usual = min(matching, key=_preference)
    smaller = sorted((build for build in matching if build.size < usual.size), key=lambda build: -build.size)
    return [usual, *smaller]


def _preference(build: GgufBuild) -> tuple[int, int]:
    if build.quantization == "Q8_0" and build.size < 1.2 * GIB:  # a small model suffers most from fewer bits
        return -1, 0
    if build.quantization in _PREFERRED:
        return _PREFERRED.index(build.quantization), 0
    return len(_PREFERRED), abs(bits_of(build.quantization) - 4)


def bits_of(quantization: str) -> int:
    return int(digits[0]) if (digits := re.search(r"\d+", quantization)) else 16


def choose_projector(source: Source, model: str, width: int, wanted: str) -> File | None:
    """A folder may hold many models, so a projector has to match by name and by width."""
    if wanted == "none":
        return None
    names = [name for name in source.files if is_projector(name)]
    if wanted != "auto":
        if wanted not in source.files or not wanted.lower().endswith(".gguf"):
            raise ModelError(f"{source.label} has no projector {wanted}. It has {', '.join(names) or 'none'}.")
        return source.files[wanted]
    family = family_of(model)
    alone = len({family_of(build.name) for build in gguf_builds(source)}) == 1

    def rank(name: str) -> tuple[int, bool, int]:
        return -len(family_of(name)) if family_of(name) in family else 1, quantization_of(name) != "F16", len(name)

    for name in sorted(names, key=rank):
        if alone or family_of(name) in family:
            values = source.gguf(name).values
            widths = {value for key, value in values.items() if key.endswith(".projection_dim") and value}
            if not widths or width in widths or (alone and source.repository):
                return source.files[name]
    return None
