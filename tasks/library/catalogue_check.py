"""The catalogue against the Hub. Only listings, headers and tokenizer files are read, and nothing is kept."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.errors import LLMError, StoppedError
from ...core.options import ModelOptions
from ...core.settings import Folders
from ...core.watcher import Watcher
from ...llm_profiles import Profile, estimated_profiles
from ...llm_resolver import Resolver, catalogue_builds
from ...models.references import Named
from ...targets.local.templates import require_sound_template

_TOLERANCE = 0.03


def check(name: str, watcher: Watcher) -> Iterator[tuple[str, list[str]]]:
    """Yields the repository of each of a catalogue model's builds, with what is wrong about it."""
    for form, reference in catalogue_builds(Named(name)).items():
        with tempfile.TemporaryDirectory() as scratch:
            resolver = Resolver(Folders(Path(scratch)), watcher)
            try:
                found = list(resolver.profiles(reference, ModelOptions(), prefer_gguf=form == "gguf"))
                faults = list(_differences(estimated_profiles(name, form), found))
                require_sound_template(found[0], found[0].modalities, watcher)
            except StoppedError:
                raise
            except LLMError as error:
                faults = [str(error)]
        yield reference.repository, faults


def _differences(stated: Sequence[Profile], found: Sequence[Profile]) -> Iterator[str]:
    usual = stated[0]
    real = found[0]
    facts: dict[str, tuple[object, object]] = {
        "format": (usual.format, real.format),
        "build": (usual.quantization or "plain", real.quantization or "plain"),
        "input": (", ".join(sorted(usual.modalities)), ", ".join(sorted(real.modalities))),
        "width": (usual.shape.width, real.shape.width),
        "context": (usual.shape.context, real.shape.context),
    }
    for what, (said, seen) in facts.items():
        if said != seen:
            yield f"Its {what} is {seen}, not {said}."
    by_build = {profile.quantization: profile.stored_bytes for profile in reversed(found)}
    sizes = {}
    for build in stated:
        sizes[f"{build.quantization} weights".strip()] = (build.stored_bytes, by_build.get(build.quantization, 0))
    sizes["projector"] = (usual.projector_bytes, real.projector_bytes)
    for what, (stated_size, size) in sizes.items():
        if not math.isclose(stated_size, size, rel_tol=_TOLERANCE):
            yield f"The size of its {what} is {size / 1e9:.3g} GB, not {stated_size / 1e9:.3g}."
