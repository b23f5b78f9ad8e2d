"""Finds a GGUF model's own projector. A wrong one of the right width loads, and the model then sees noise."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from ...core.errors import HubError, ModelError
from ...core.events import Json
from ..gguf import Header
from .file_server import File
from .gguf_builds import MODEL, PROJECTOR, gguf_builds, role_of
from .gguf_names import family_of, is_projector, quantization_of, words_of
from .source import Source

Values = Mapping[str, Json]
# The architectures that a projector is made for, by the start of its type. Other types go with many.
_MADE_FOR = {
    "qwen3vl": "qwen(3vl|35|[4-9]).*",
    "qwen2vl": "qwen2vl",
    "qwen2.5": "qwen2vl",
    "gemma4": "gemma4",
    "gemma3n": "gemma3n",
    "gemma3": "gemma3",
    "llama4": "llama4",
    "glm4v": "glm4.*",
    "lfm2": "lfm2.*",
}
_KNOWN_FAMILIES = "qwen|gemma|llama|mistral|glm|lfm"
# These architectures see only through a projector of their own family.
_NEEDS_ITS_OWN = r"qwen(2vl|3vl.*)|gemma(3n|4)|llama4"


@dataclass(frozen=True)
class Pairing:
    file: File | None = None
    candidates: tuple[str, ...] = ()  # projectors that would fit, if none is surely the model's own


def choose_projector(source: Source, model: str, header: Header, wanted: str) -> Pairing:
    if wanted == "none":
        return Pairing()
    if wanted != "auto":
        if wanted not in source.files:
            offered = ", ".join(_projectors(source, model)) or "none"
            raise ModelError(f"{source.label} has no projector {wanted}. It has {offered}.")
        return Pairing(source.files[wanted])
    names = _projectors(source, model)
    is_its_own = _holds_one_model(source)
    fitting = []
    # Read the headers one at a time, since on the Hub each is a request.
    for name in sorted(names, key=lambda name: _rank(name, model)):
        values = source.gguf(name).values
        if is_its_own:
            return Pairing(source.files[name])
        if not _fits(values, header.values):
            continue
        if _affinity(name, model) or _has_its_name(values, header.values):
            return Pairing(source.files[name])
        fitting.append(name)
    return _pair_by_headers(source, model, header, fitting)


def bfloat16_twin(source: Source, projector: str) -> File | None:
    """Find an F16 projector's copy in BF16, which publishers often put beside it."""
    if quantization_of(projector) != "F16":
        return None
    name = re.sub(r"(?i)(?<![a-z0-9])fp?16(?![a-z0-9])(?!.*/)", "bf16", projector).casefold()
    twin = next((file for file in source.files.values() if file.name.casefold() == name), None)
    if not twin or source.repository:
        return twin
    # In a user's folder, mmproj-BF16.gguf may have come with another model.
    is_alike = _is_whole(source, twin.name) and _identity(source, twin.name) == _identity(source, projector)
    return twin if is_alike else None


def _identity(source: Source, name: str) -> Values:
    """Return the header's values without the number type, in which twins differ."""
    return {key: value for key, value in source.gguf(name).values.items() if key != "general.file_type"}


def _holds_one_model(source: Source) -> bool:
    if source.is_one_model:
        return True
    return bool(source.repository) and len({family_of(build.name) for build in gguf_builds(source)}) == 1


def _affinity(projector: str, model: str) -> int:
    """The number of letters in the projector's name, if the model's name has them all."""
    is_contained = family_of(projector) in family_of(model) or words_of(projector) <= words_of(model)
    return len(family_of(projector)) if is_contained else 0


def _rank(projector: str, model: str) -> tuple[int, bool, bool, int]:
    """Sorts the likeliest projector first."""
    is_elsewhere = PurePosixPath(projector).parent != PurePosixPath(model).parent
    return -_affinity(projector, model), is_elsewhere, quantization_of(projector) != "F16", len(projector)


def _pair_by_headers(source: Source, model: str, header: Header, fitting: list[str]) -> Pairing:
    """Choose among projectors that fit the model, but are not named after it."""
    made_for_it = [name for name in fitting if _is_made_for(source.gguf(name).values, header.values)]
    candidates = made_for_it or fitting
    identities = {(family_of(name), source.gguf(name).values.get("general.name")) for name in candidates}
    # Fine-tunes share a projector that is made for their architecture. Any other must fit no second model.
    if len(identities) == 1 and (made_for_it or source.repository or not _fits_another(source, candidates[0], model)):
        return Pairing(source.files[candidates[0]])
    return Pairing(candidates=tuple(candidates))


def _projectors(source: Source, model: str) -> list[str]:
    """List the source's projectors. On the Hub, only files whose names suggest one are read."""

    def might_be(name: str) -> bool:
        has_telling_word = re.search("mmproj|projector|vision|visual|clip", name.lower())
        is_suggested = has_telling_word and family_of(name) != family_of(model)
        is_gguf = name.lower().endswith(".gguf") or source.is_one_model
        return is_gguf and name != model and bool(is_suggested or not source.repository)

    named = [name for name in source.files if is_projector(name)]
    if source.repository and named:
        return named
    return [
        name
        for name in source.files
        if might_be(name) and role_of(source, name) == PROJECTOR and _is_whole(source, name)
    ]


def _is_whole(source: Source, name: str) -> bool:
    """Whether a GGUF can be read. A damaged projector in a shared folder must not stop every model there."""
    try:
        source.gguf(name)
    except HubError:
        raise
    except ModelError:
        return False
    return True


def _architectures(projector: Values) -> str:
    kind = str(projector.get("clip.vision.projector_type") or projector.get("clip.projector_type"))
    return next((pattern for start, pattern in _MADE_FOR.items() if kind.startswith(start)), "")


def _is_made_for(projector: Values, model: Values) -> bool:
    architecture = str(model.get("general.architecture"))
    # Qwen3-VL also takes the encoder's inner layers, which Qwen3.5 has no place for.
    layers = projector.get("clip.vision.is_deepstack_layers")
    suits_its_depth = not isinstance(layers, list) or any(layers) == architecture.startswith("qwen3vl")
    return bool(re.fullmatch(_architectures(projector), architecture)) and suits_its_depth


def _fits(projector: Values, model: Values) -> bool:
    architecture = str(model.get("general.architecture"))
    widths = [value for key, value in projector.items() if key.endswith(".projection_dim") and value]
    is_legacy = projector.get("clip.has_llava_projector")  # a LLaVA projector states the width of CLIP's own head
    if widths and not is_legacy and model.get(f"{architecture}.embedding_length") not in widths:
        return False
    if _architectures(projector):  # a family that we do not know may have borrowed the encoder
        return _is_made_for(projector, model) or not re.match(_KNOWN_FAMILIES, architecture)
    has_type = any(key.endswith("projector_type") for key in projector)
    return not (has_type and re.fullmatch(_NEEDS_ITS_OWN, architecture))


def _has_its_name(projector: Values, model: Values) -> bool:
    return bool(model.get("general.name")) and projector.get("general.name") == model.get("general.name")


def _fits_another(source: Source, projector: str, model: str) -> bool:
    others = {family_of(build.name): build.name for build in gguf_builds(source)}
    for family, name in others.items():
        with contextlib.suppress(ModelError):
            is_another = family != family_of(model) and role_of(source, name) == MODEL
            if is_another and _fits(source.gguf(projector).values, source.summary(name).values):
                return True
    return False
