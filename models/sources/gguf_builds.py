"""The builds of a model among the GGUFs of a repository or folder, and which of them to take."""

import re
from dataclasses import dataclass

from ...core.errors import HubError, ModelError
from ...core.values import GIB
from .file_server import File
from .gguf_names import bits_of, family_of, is_helper, is_projector, quantization_of, spelt
from .layout import SHARD, first_shard, require_joined
from .source import Source

MODEL = "a model"
PROJECTOR = "an image projector"
DRAFTER = "a drafter"
MATRIX = "an importance matrix"
_PREFERRED = (
    "Q4_K_M", "Q4_K", "UD-Q4_K_M", "UD-Q4_K_XL", "Q4_K_S", "MXFP4", "Q4_0", "IQ4_XS",
    "Q5_K_M", "Q5_K", "Q5_K_S", "Q6_K", "Q8_0",
)  # fmt: skip
_LAST_IN_THE_FIRST_RELEASE = ("Q4_K", "UD-Q4_K_M", "Q5_K")
_DRAFTERS = ("dflash", "dspark", "eagle3", "-assistant")
_IDENTITY = ("general.architecture", "general.name", "general.finetune", "general.size_label")
_MOST_FAMILIES_READ = 24


@dataclass(frozen=True)
class GgufBuild:
    name: str  # the first shard's file name
    quantization: str
    size: int


def role_of(source: Source, name: str) -> str:
    """Tell from its header what a GGUF is.

    A file that cannot be read counts as what its name says, and fails with the reason once it is chosen.
    """
    try:
        summary = source.summary(name)
    except HubError:
        raise
    except ModelError:
        return _role_by_name(name)
    kind = str(summary.values.get("general.type"))
    architecture = str(summary.values.get("general.architecture"))
    if kind == "imatrix":
        return MATRIX
    if architecture == "clip":
        return PROJECTOR
    # A model's prediction head, saved by itself, has the model's header and the tensors of one layer.
    layers = summary.values.get(f"{architecture}.block_count")
    heads = summary.values.get(f"{architecture}.nextn_predict_layers")
    is_head = heads and isinstance(layers, int) and summary.tensors < 3 * layers and not SHARD.search(name)
    return DRAFTER if is_head or architecture.endswith(_DRAFTERS) else MODEL


def _role_by_name(name: str) -> str:
    if is_projector(name):
        return PROJECTOR
    return MATRIX if is_helper(name) else MODEL


def require_model(source: Source, name: str) -> None:
    role = role_of(source, name)
    if role != MODEL:
        raise ModelError(f"{name} is {role}, not a model. Choose the GGUF that it belongs to.")


def find_head(source: Source, model: str, architecture: str) -> File | None:
    """Find the model's multi-token prediction head as a file of its own; of several, the one nearest 8 bits."""
    names = (name for name in source.files if re.search(r"(mtp|assistant).*\.gguf$", name.lower()))
    for name in sorted(names, key=lambda name: abs(bits_of(quantization_of(name)) - 8)):
        is_its_own = source.repository or re.sub("mtp|assistant", "", family_of(name)) in family_of(model)
        if is_its_own and (is_helper(name) or role_of(source, name) == DRAFTER):
            made_for = str(source.summary(name).values.get("general.architecture"))
            if made_for.removesuffix("-assistant") == architecture:
                return source.files[name]
    return None


def gguf_builds(source: Source) -> list[GgufBuild]:
    """Every GGUF whose name does not give it away as something other than a model."""
    groups: dict[str, list[File]] = {}
    for name, file in sorted(source.files.items()):
        if name.lower().endswith(".gguf") and not is_helper(name):
            groups.setdefault(first_shard(name), []).append(file)
    return [
        GgufBuild(name, quantization_of(name), size=sum(shard.size for shard in shards))
        for name, shards in groups.items()
    ]


def choose_builds(source: Source, wanted: str) -> list[GgufBuild]:
    """Return the build that was asked for; else the usual one, then the smaller ones to fall back on."""
    require_joined(wanted)
    name = first_shard(wanted)
    if name in source.files or wanted in source.files:
        size = sum(file.size for file in source.files.values() if first_shard(file.name) == name)
        return [GgufBuild(name, quantization_of(name), size)]
    builds = gguf_builds(source)
    wanted = wanted if wanted.lower().endswith(".gguf") else spelt(wanted)
    matching = _with_quantization(builds, wanted)
    if not matching:
        for name in source.files:
            if quantization_of(name) == wanted:
                require_joined(name)
        offered = ", ".join(sorted({build.quantization or build.name for build in builds})) or "no GGUF files"
        raise ModelError(f"{source.label} has no {wanted} build. It has {offered}.")
    matching = _of_one_model(source, matching)
    usual = min(matching, key=lambda build: _preference(source, build))
    smaller = sorted((build for build in matching if build.size < usual.size), key=lambda build: -build.size)
    return [usual, *smaller]


def _with_quantization(builds: list[GgufBuild], wanted: str) -> list[GgufBuild]:
    """Return the builds with the first spelling of `wanted` that any has. A blank `wanted` matches all."""
    for spelling in (wanted, f"UD-{wanted}", f"{wanted}_M", wanted.removesuffix("_M")):
        if matching := [build for build in builds if spelling in ("", build.quantization)]:
            return matching
    return []


def _of_one_model(source: Source, builds: list[GgufBuild]) -> list[GgufBuild]:
    families: dict[str, list[GgufBuild]] = {}
    for build in builds:
        families.setdefault(family_of(build.name), []).append(build)
    groups = list(families.values())
    if 1 < len(groups) <= _MOST_FAMILIES_READ:
        models = [group for group in groups if role_of(source, group[0].name) == MODEL]
        groups = models or groups[:1]
    if len(groups) > _MOST_FAMILIES_READ or (len(groups) > 1 and not _are_one_model(source, groups)):
        joiner = ":" if source.repository else "/"
        examples = (min(group, key=lambda build: _preference(source, build)).name for group in groups[:4])
        names = " or ".join(f"{source.label}{joiner}{name}" for name in examples)
        raise ModelError(f"{source.label} holds several models. Name one, as in {names}")
    return [build for group in groups for build in group]


def _are_one_model(source: Source, groups: list[list[GgufBuild]]) -> bool:
    """Whether the groups have the same identity in their headers, and no quantisation twice.

    Fine-tunes may keep their base model's name in the header, but then each has its own Q4 or Q8.
    """
    identities = set()
    for group in groups:
        try:
            values = source.summary(group[0].name).values
        except ModelError:
            return False
        if not values.get("general.name"):
            return False
        identities.add(tuple(values.get(key) for key in _IDENTITY))
    kinds = [kind for group in groups for kind in {build.quantization for build in group} - {""}]
    return len(identities) == 1 and len(kinds) == len(set(kinds))


def _preference(source: Source, build: GgufBuild) -> tuple[int, int, int]:
    """Sorts the best build first: by its place in _PREFERRED, then nearest 4 bits, then by the shortest name."""
    if build.quantization == "Q8_0" and build.size < 1.2 * GIB:  # a small model suffers most from fewer bits
        return -1, 0, len(build.name)
    if build.quantization in _PREFERRED and not _would_replace_a_download(source, build):
        return _PREFERRED.index(build.quantization), 0, len(build.name)
    return len(_PREFERRED), abs(bits_of(build.quantization) - 4), len(build.name)


def _would_replace_a_download(source: Source, build: GgufBuild) -> bool:
    """Whether this build would displace a downloaded one that the first release chose.

    Whoever has that build keeps it, and needs no network.
    """
    if not source.repository or build.quantization not in _LAST_IN_THE_FIRST_RELEASE:
        return False
    here = {other.name for other in gguf_builds(source) if (source.folder / other.name).is_file()}
    return build.name not in here and any(quantization_of(name) in _PREFERRED for name in here)
