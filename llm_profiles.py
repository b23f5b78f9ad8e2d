"""What is known about a model before it is downloaded, the memory that it will take, and the catalogue."""

import functools
from dataclasses import dataclass
from pathlib import Path

from .core.gguf import Header
from .core.settings import PACK_FOLDER, read_toml
from .core.shapes import Shape
from .core.values import GIB
from .sources.server import File

FORMATS = ("gguf", "safetensors", "mlx")


@dataclass(frozen=True)
class CatalogueEntry:
    about: str
    billions: float
    builds: dict[str, str]  # format to Hub reference


@functools.cache
def catalogue() -> dict[str, CatalogueEntry]:
    return {
        name: CatalogueEntry(entry["about"], entry["billions"], {key: entry[key] for key in FORMATS if key in entry})
        for name, entry in read_toml(PACK_FOLDER / "catalogue.toml").unwrap().items()
    }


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
        changes = ((self.folder / file.name).stat().st_mtime_ns for file in self.files)
        return self.commit or f"{self.size}-{sum(changes)}"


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
    quantization: str = ""  # as stored
    precision: str = ""  # as trained
    parameters: int = 0
    unquantised_parameters: int = 0
    remote_code: bool = False
    header: Header | None = None

    @property
    def label(self) -> str:
        tagged = self.format == "gguf" and self.snapshot.repository and self.quantization
        return f"{self.snapshot.label}:{self.quantization}" if tagged else self.snapshot.label

    @property
    def reference(self) -> str:
        """Names exactly these files, on any machine."""
        snapshot = self.snapshot
        if not snapshot.repository:
            return snapshot.label
        return f"{snapshot.repository}@{snapshot.commit}" + (f":{self.weights}" if self.weights else "")

    @property
    def projector_bytes(self) -> int:
        return sum(file.size for file in self.snapshot.files if file.name == self.projector)


@dataclass(frozen=True)
class Estimate:
    weights: int
    cache: int
    overhead: int

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.overhead


def working_bytes(profile: Profile, value_bytes: int) -> int:
    """For each token that is prefilled at once. Recurrent layers work in float32, on many copies."""
    recurrent = profile.shape.state_bytes and profile.format != "gguf"
    return profile.shape.width * (80 if recurrent else 16 * value_bytes)


def estimate(profile: Profile, tokens: int, runtime: int, value_bytes: int = 2, bits: int = 0) -> Estimate:
    """`runtime` is what the engine takes with no model; `bits` is quantisation on loading."""
    if profile.quantization or profile.format == "gguf":
        weights = profile.stored_bytes + profile.projector_bytes
    elif bits:  # embeddings and encoders stay as they are, and each block of the rest carries a scale
        rest = profile.parameters - profile.unquantised_parameters
        weights = int(rest * (bits + 0.25) / 8) + profile.unquantised_parameters * value_bytes
    else:
        weights = profile.parameters * value_bytes
    activations = min(tokens, 4096) * working_bytes(profile, value_bytes)
    encoders = GIB // 4 if profile.modalities != {"text"} else 0
    return Estimate(weights, profile.shape.cache_bytes(tokens, value_bytes), runtime + activations + encoders)
