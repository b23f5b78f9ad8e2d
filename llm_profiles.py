"""What is known about a model before it is downloaded, the memory that it will take, and the catalogue."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .core.commands import PACK_FOLDER
from .core.events import Json
from .core.settings import read_toml
from .core.values import GIB, SPECIALITIES
from .models.gguf import Header
from .models.recommended import Figures
from .models.shapes import Shape, shape_of_config
from .models.sources.file_server import File

FORMATS = ("gguf", "safetensors", "mlx")


@dataclass(frozen=True)
class CatalogueEntry:
    about: str
    billions: float
    unquantised_billions: float
    builds: dict[str, str]  # format to Hub reference
    gigabytes: dict[str, float]
    config: dict[str, Json]
    senses: Sequence[str] = ("image",)
    sampling: Figures = field(default_factory=dict)
    reasoning_sampling: Figures = field(default_factory=dict)
    mlx_drafter: str = ""
    former_gguf: str = ""

    @property
    def modalities(self) -> frozenset[str]:
        return SPECIALITIES.intersection(self.senses) or frozenset(("text", *self.senses))


@functools.cache
def catalogue() -> dict[str, CatalogueEntry]:
    entries = {}
    for name, entry in read_toml(PACK_FOLDER / "catalogue.toml").unwrap().items():
        builds = {form: entry.pop(form) for form in FORMATS if form in entry}
        entries[name] = CatalogueEntry(builds=builds, gigabytes=entry.pop("gigabytes", {}), **entry)
    return entries


def catalogue_name_of(repository: str) -> str | None:
    for name, entry in catalogue().items():
        builds = filter(None, (*entry.builds.values(), entry.former_gguf))
        if repository.lower() in (build.partition("@")[0].lower() for build in builds):
            return name
    return None


@dataclass(frozen=True)
class Snapshot:
    """Files at the place where they are, or will be once staged."""

    label: str
    folder: Path
    files: tuple[File, ...]
    repository: str = ""  # empty for the user's own files
    commit: str = ""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def stamp(self) -> str:
        """Return a mark that changes when the files do."""
        if self.commit:
            return self.commit
        changes = ((self.folder / file.name).stat().st_mtime_ns for file in self.files)
        return f"{self.size}-{sum(changes)}"


@dataclass(frozen=True)
class Profile:
    snapshot: Snapshot
    format: str
    architecture: str
    modalities: frozenset[str]
    shape: Shape
    stored_bytes: int
    weights: str = ""  # a GGUF's first shard
    projector: str = ""
    bfloat16_projector: File | None = None  # the same projector in another number type
    quantization: str = ""  # the quantisation in which the weights are stored
    precision: str = ""  # the number type in which they were trained
    parameters: int = 0
    unquantised_parameters: int = 0
    remote_code: bool = False
    header: Header | None = None
    unsure_projectors: tuple[str, ...] = ()  # projectors that would fit, though nothing says which is this model's
    sampling: Figures = field(default_factory=dict)  # the sampling that its own files recommend
    has_own_head: bool = False  # whether its weights include a head for multi-token prediction
    head: Snapshot | None = None  # such a head as a GGUF of its own; looked for only if mtp is asked for

    @property
    def label(self) -> str:
        tagged = self.format == "gguf" and self.snapshot.repository and self.quantization
        return f"{self.snapshot.label}:{self.quantization}" if tagged else self.snapshot.label

    @property
    def path(self) -> str:
        return str(self.snapshot.folder / self.weights)

    @property
    def reference(self) -> str:
        """A model name that means exactly these files, on any machine."""
        snapshot = self.snapshot
        if not snapshot.repository:
            return snapshot.label
        pinned = f"{snapshot.repository}@{snapshot.commit}"
        return f"{pinned}:{self.weights}" if self.weights else pinned

    @property
    def projector_bytes(self) -> int:
        return sum(file.size for file in self.snapshot.files if file.name == self.projector)

    def with_projector(self, projector: File) -> "Profile":
        files = (*(file for file in self.snapshot.files if file.name != self.projector), projector)
        return replace(self, snapshot=replace(self.snapshot, files=files), projector=projector.name)


def estimated_profiles(name: str, form: str) -> list[Profile]:
    """A catalogue model by the catalogue's own figures: its usual build, and then smaller ones."""
    entry = catalogue()[name]
    gigabytes = {"safetensors": 2 * entry.billions, **entry.gigabytes}  # plain weights take 2 bytes each
    sizes = {key: int(size * 1e9) for key, size in gigabytes.items()}
    repository = entry.builds[form].partition("@")[0]

    def profile(size: int, quantization: str, projector: int = 0) -> Profile:
        files = (File("weights", size), File("projector", projector))
        return Profile(
            snapshot=Snapshot(
                label=repository, folder=Path(repository), files=files, repository=repository, commit="estimated"
            ),
            format=form,
            architecture=str(entry.config["model_type"]),
            modalities=entry.modalities,
            shape=shape_of_config(entry.config),
            stored_bytes=size,
            projector="projector" if projector else "",
            quantization=quantization,
            parameters=int(entry.billions * 1e9),
            unquantised_parameters=int(entry.unquantised_billions * 1e9),
        )

    if form != "gguf":
        return [profile(sizes[form], "4bit" if form == "mlx" else "")]
    gguf_sizes = {key: size for key, size in sizes.items() if key.isupper()}  # GGUF builds are in upper case, as Q4_K_M
    return [profile(size, quantization, sizes.get("projector", 0)) for quantization, size in gguf_sizes.items()]


@dataclass(frozen=True)
class Estimate:
    weights: int
    cache: int
    overhead: int

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.overhead


def working_bytes(profile: Profile, value_bytes: int) -> int:
    """Return the working memory for each token prefilled at once. Recurrent layers work in float32, on many copies."""
    recurrent = profile.shape.state_bytes and profile.format != "gguf"
    return profile.shape.width * (80 if recurrent else 16 * value_bytes)


def estimate(profile: Profile, tokens: int, runtime: int, value_bytes: int = 2, bits: int = 0) -> Estimate:
    """Estimate a model's memory.

    `runtime` is what the engine takes with no model; `bits` is quantisation on loading.
    """
    if profile.quantization or profile.format == "gguf":
        weights = profile.stored_bytes + profile.projector_bytes
    elif bits:  # embeddings, encoders and experts stay as they are, and each block of the rest carries a scale
        kept = min(profile.unquantised_parameters + profile.shape.expert_parameters, profile.parameters)
        weights = int((profile.parameters - kept) * (bits + 0.25) / 8) + kept * value_bytes
    else:
        weights = profile.parameters * value_bytes
    activations = min(tokens, 4096) * working_bytes(profile, value_bytes)
    encoders = GIB // 4 if profile.modalities != {"text"} else 0
    return Estimate(
        weights=weights, cache=profile.shape.cache_bytes(tokens, value_bytes), overhead=runtime + activations + encoders
    )
