"""The tools `loras` and `models`, and where they and `wildcards` look."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.watcher import Watcher
from .offers import SKIP, OfferedTool, Returned, built_in, listing, words
from .trigger_words import about_lora

MODEL_KINDS = ("checkpoints", "diffusion_models", "text_encoders", "vae", "controlnet", "upscale_models", "embeddings")
MODEL_SUFFIXES = (".safetensors", ".sft", ".gguf", ".ckpt", ".pt", ".pth", ".bin")


@dataclass(frozen=True)
class ComfyFolders:
    """A ComfyUI's folders."""

    by_kind: Mapping[str, Sequence[Path]]

    @classmethod
    def of(cls, base: Path, registered: Mapping[str, Sequence[Path]]) -> "ComfyFolders":
        """Finds the folders under `base`.

        `registered` are those a running ComfyUI knows, as from extra_model_paths.yaml.
        """
        kinds = ("loras", *MODEL_KINDS, "wildcards")
        by_kind = {kind: [*registered.get(kind, ()), base / "models" / kind] for kind in kinds}
        by_kind["diffusion_models"].append(base / "models" / "unet")
        by_kind["text_encoders"].append(base / "models" / "clip")
        by_kind["wildcards"] += [base / "wildcards", *sorted(base.glob("custom_nodes/*/*wildcards"))]
        return cls({kind: list(dict.fromkeys(folders)) for kind, folders in by_kind.items()})

    def files(self, kind: str, suffixes: Sequence[str] = MODEL_SUFFIXES) -> dict[str, Path]:
        """Returns the files of a kind, by the names that ComfyUI's own lists give them."""
        found: dict[str, Path] = {}
        for root in self.by_kind[kind]:
            for path in _files_under(root):
                if path.suffix.lower() in suffixes:
                    found.setdefault(str(path.relative_to(root)), path)
        return dict(sorted(found.items()))

    def read_by(self, tools: Sequence[str]) -> list[Path]:
        """Lists the files whose change may change what these tools return."""
        kinds = [kind for name in tools for kind in (MODEL_KINDS if name == "models" else [name])]
        return sorted(path for kind in kinds for root in self.by_kind.get(kind, ()) for path in _files_under(root))


def _files_under(root: Path) -> Iterator[Path]:
    """Yields files through links, since people link folders of models into place. A loop of links is walked once."""
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_new = real not in seen
        seen.add(real)
        inner[:] = [name for name in sorted(inner) if is_new and not name.startswith(".")]
        yield from (Path(folder, name) for name in names if is_new and not name.startswith("."))


def loras_tool(comfy_folders: ComfyFolders, watcher: Watcher) -> OfferedTool:
    @functools.cache
    def lines() -> list[str]:
        described = []
        for name, path in comfy_folders.files("loras").items():
            watcher.check()
            described.append(f"{name} ({about_lora(path)})")
        return described

    return built_in(
        "loras",
        "Lists the LoRA files that the user has installed, with their trigger words.",
        {
            "search": words("A word to look for, such as a style or a character. Leave it out to list all."),
            "skip": SKIP,
        },
        lambda search="", skip=0: listing(lines(), search, "LoRAs", skip),
    )


def models_tool(comfy_folders: ComfyFolders) -> OfferedTool:
    def run(kind: str = "", search: str = "", skip: int = 0) -> Returned:
        lines = [f"{name} ({each})" for each in MODEL_KINDS if kind in ("", each) for name in comfy_folders.files(each)]
        return listing(lines, search, kind or "models", skip)

    return built_in(
        "models",
        "Lists the model files that the user has installed, other than LoRAs.",
        {
            "kind": {**words("Leave it out to list all kinds."), "enum": MODEL_KINDS},
            "search": words("A word of the file's name. Leave it out to list all."),
            "skip": SKIP,
        },
        run,
    )
