"""The models that Ollama has stored. Its folder is read, and never written."""

import json
import os
from pathlib import Path

from ...core.commands import advice
from ...core.errors import ModelError, UnsupportedError
from ..gguf import Header
from .source import FolderSource

_REGISTRY = "registry.ollama.ai/"
_LIBRARY = "library/"
_ONLY_IN_OLLAMA = ("gptoss", "mllama")
_LAYER = "application/vnd.ollama.image."
SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")  # where Ollama's Linux installer puts the models


def ollama_models() -> dict[str, Path]:
    """Return each model's manifest, by the name that `ollama list` shows."""
    moved = os.environ.get("OLLAMA_MODELS", "").strip().strip('"')
    usual = [Path.home() / ".ollama" / "models", SERVICE_FOLDER]
    roots = [Path(moved)] if moved else usual
    found: dict[str, Path] = {}
    for root in roots:
        manifests = root / "manifests"
        if not os.path.isdir(manifests):
            continue
        for path in sorted(manifests.glob("*/*/*/[!.]*")):  # registry/owner/model/tag
            name = path.parent.relative_to(manifests).as_posix().removeprefix(_REGISTRY).removeprefix(_LIBRARY)
            found.setdefault(f"{name}:{path.name}", path)
    return found


def by_endpoint(label: str) -> str:
    name = label.partition(":")[2]
    how = advice("press Add Ollama in the LLM sidebar", "add it to the settings as [endpoints.ollama]")
    return f"Ollama itself can run it: {how}, and use endpoint:ollama/{name}."


class OllamaSource(FolderSource):
    def __init__(self, manifest: Path, label: str) -> None:
        try:
            layers = json.loads(manifest.read_bytes())["layers"] or ()
            self._blobs = {
                layer["mediaType"].removeprefix(_LAYER): Path(layer["digest"].replace(":", "-")).name
                for layer in layers
            }
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"Ollama's record of {label} cannot be read. Pull the model again.") from error
        self.label = label
        if "model" not in self._blobs or "adapter" in self._blobs:
            raise self._refusal("is not one GGUF on this machine")
        self.weights = self._blobs["model"]
        names = [self._blobs[kind] for kind in ("model", "projector") if kind in self._blobs]
        store = manifest.parents[4]  # above manifests/registry/owner/model
        super().__init__(store / "blobs", label, only=names)
        if len(self.files) < len(names):
            raise ModelError(f"A file of {label} is missing. Pull the model again in Ollama.")

    def require_loadable(self, header: Header) -> None:
        architecture = header.values.get("general.architecture")
        encoders = (f"{architecture}.vision.", f"{architecture}.audio.")
        if architecture in _ONLY_IN_OLLAMA or any(key.startswith(encoders) for key in header.values):
            raise self._refusal("is in a form of Ollama's own")
        if "template" in self._blobs and not header.values.get("tokenizer.chat_template"):
            raise self._refusal("has a chat template that only Ollama reads")

    def _refusal(self, reason: str) -> UnsupportedError:
        return UnsupportedError(f"{self.label} {reason}, so llama.cpp cannot load it. {by_endpoint(self.label)}")
