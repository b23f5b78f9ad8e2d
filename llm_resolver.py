"""Resolves what the user typed to a pinned profile, without downloading weights."""

import difflib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .core import limits
from .core.errors import InputError, ModelError, UnsupportedError
from .core.events import Json
from .core.options import DEFAULT_TAGGER, ModelOptions
from .core.settings import Folders
from .core.watcher import Watcher
from .llm_profiles import Profile, Snapshot, catalogue
from .models.gguf import Header
from .models.recommended import from_generation_config, from_gguf
from .models.references import Local, Named, OnHub, Reference, parse_reference
from .models.shapes import TAGGER, WHISPER, is_a_tagger, shape_of_config, shape_of_header
from .models.sources import layout
from .models.sources.file_server import File
from .models.sources.gguf_builds import choose_builds, find_head, gguf_builds, require_model
from .models.sources.ollama_store import OllamaSource
from .models.sources.on_disk import open_local_model
from .models.sources.pins import HubSource, is_pinned, require_safe_name
from .models.sources.projectors import bfloat16_twin, choose_projector
from .models.sources.source import Source

GGUF_FOR_BITS = {8: "Q8_0", 4: "Q4_K_M"}
_TAG_LIST = "selected_tags.csv"
_NO_TAGGER = f"{{}} is no tagger, since it has no {_TAG_LIST}. Choose {DEFAULT_TAGGER}."
_ADAPTER_WEIGHTS = {"PEFT": "adapter_model.safetensors", "MLX": "adapters.safetensors"}


def catalogue_builds(reference: Named, home: Path | None = None) -> dict[str, OnHub]:
    """Return the repository of each format. With `home`, a former one that is pinned there keeps its place."""
    if reference.name not in catalogue():
        with_its_size = f"{reference.name}-{reference.quantization.lower()}".rstrip("-")  # as Ollama's names have it
        close = difflib.get_close_matches(with_its_size, catalogue(), n=1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(catalogue())}."
        if reference.name.endswith(".gguf"):
            hint = "For a file in models/LLM, write local: before its name."
        raise InputError(f"{reference.name!r} is not in the catalogue. {hint} Any Hub model works as owner/repo.")
    entry = catalogue()[reference.name]
    has_the_former = home and entry.former_gguf and is_pinned(home, entry.former_gguf)
    builds = {}
    for form, name in (entry.builds | ({"gguf": entry.former_gguf} if has_the_former else {})).items():
        repository, _, commit = name.partition("@")
        builds[form] = OnHub(repository, commit or "main", reference.quantization)
    return builds


@dataclass(frozen=True)
class Resolver:
    folders: Folders
    watcher: Watcher
    update: bool = False  # ask the Hub again, and move the pin

    def parse(self, typed: str) -> Reference:
        if self.folders.any_path and typed not in catalogue() and os.path.exists(os.path.expanduser(typed)):
            return Local(typed)
        if self.folders.any_path and typed.startswith((".", "/", "~")):
            raise InputError(f"{typed} does not exist.")
        return parse_reference(typed)

    def profiles(
        self, reference: OnHub | Local, options: ModelOptions, *, prefer_gguf: bool = False
    ) -> Iterator[Profile]:
        """Yield the usual build's profile, and then a GGUF repository's smaller ones, unless one was asked for."""
        source, wanted = self._open(reference)
        wanted = wanted or options.gguf_build
        has_gguf = bool(gguf_builds(source))
        has_other = any(name.endswith(".safetensors") for name in source.files) and "config.json" in source.files
        if wanted or (has_gguf and (not has_other or prefer_gguf)):
            wanted = wanted or GGUF_FOR_BITS.get(options.bits, "")
            yield from _gguf_profiles(source, wanted, options)
        else:
            yield _safetensors_profile(source)

    def adapter(self, typed: str, form: str = "") -> tuple[Snapshot, str]:
        """A LoRA adapter's files, and the one to load if it is a GGUF. Without `form`, any will do."""
        source, wanted = self._open_adapter(typed)
        found = _adapter_formats(source)
        form = form or found[0]
        if form not in found:
            raise UnsupportedError(
                f"{source.label} is a {found[0]} adapter, but this build of the model takes {form} adapters. "
                "Choose the build that it was trained on, and set engine to auto."
            )
        if form == "GGUF":
            name = choose_builds(source, wanted)[0].name
            if source.gguf(name).values.get("general.type") != "adapter":
                raise ModelError(f"{name} is not a LoRA adapter.")
            return _snapshot(source, [source.files[name]]), name
        weights = _ADAPTER_WEIGHTS[form]
        source.tensors(weights)
        return _snapshot(source, [source.files[weights], source.files["adapter_config.json"]]), ""

    def _open_adapter(self, typed: str) -> tuple[Source, str]:
        reference = self.parse(typed)
        if not isinstance(reference, OnHub | Local):
            raise InputError(f"lora must be owner/repo or local:name, not {typed!r}.")
        return self._open(reference)

    def tag_list(self, tagger: str) -> bytes:
        """Read a tagger's list of tags, without fetching its weights."""
        reference = self.parse(tagger)
        if isinstance(reference, Named):
            reference = next(iter(catalogue_builds(reference).values()))
        if not isinstance(reference, OnHub | Local):
            raise InputError(_NO_TAGGER.format(tagger))
        source, _ = self._open(reference)
        if _TAG_LIST not in source.files:
            raise ModelError(_NO_TAGGER.format(tagger))
        with source.open(_TAG_LIST) as read:
            return read(min(source.files[_TAG_LIST].size, limits.TAG_LIST_BYTES))

    def drafter(self, repository: str) -> Snapshot:
        source, _ = self._open(OnHub(repository))
        weights, support = layout.safetensors_files(source)
        return _snapshot(source, weights + support)

    def _open(self, reference: OnHub | Local) -> tuple[Source, str]:
        if isinstance(reference, OnHub):
            source = HubSource(
                self.folders.home, reference.repository, reference.revision, self.watcher, update=self.update
            )
            return source, reference.quantization
        return open_local_model(reference, self.folders)


def _adapter_formats(source: Source) -> list[str]:
    found = [form for form, name in _ADAPTER_WEIGHTS.items() if {name, "adapter_config.json"} <= source.files.keys()]
    if gguf_builds(source):
        found.append("GGUF")
    if not found:
        raise ModelError(f"{source.label} is not a LoRA adapter: no GGUF, or safetensors with adapter_config.json.")
    return found


def _snapshot(source: Source, files: Sequence[File]) -> Snapshot:
    if isinstance(source, HubSource):
        for file in files:
            require_safe_name(file.name, source.label)
            if file.finding == "suspicious":
                raise ModelError(f"{source.label} is refused: the Hub's security scan marks {file.name} as suspicious.")
        if len({file.name.casefold() for file in files}) < len(files):
            raise ModelError(f"{source.label} is refused: two of its file names differ only in case.")
        source.pin()
    return Snapshot(
        label=source.label, folder=source.folder, files=tuple(files), repository=source.repository, commit=source.commit
    )


def _require_language_model(source: Source, name: str, header: Header) -> None:
    require_model(source, name)
    if isinstance(source, OllamaSource):
        source.require_loadable(header)
    if header.values.get("general.type") == "adapter":
        raise ModelError(f"{name} is a LoRA adapter. Put it in lora on LLM Model Options.")
    if not header.vocabulary:
        raise ModelError(f"{name} has no vocabulary, so it is not a language model that can answer.")


def _gguf_profiles(source: Source, wanted: str, options: ModelOptions) -> Iterator[Profile]:
    usual, *smaller = choose_builds(source, wanted)
    shards = layout.shards_of(source, usual.name)
    header = source.gguf(usual.name)
    _require_language_model(source, usual.name, header)
    if not source.repository:  # no hash will vouch for the other shards
        for shard in shards[1:]:
            source.gguf(shard.name)
    shape = shape_of_header(header)
    pairing = choose_projector(source, usual.name, header, options.projector)
    projector = pairing.file
    senses = source.gguf(projector.name).values if projector else {}
    encoders = {"image": "clip.has_vision_encoder", "audio": "clip.has_audio_encoder"}
    extra = [projector] if projector else []
    architecture = str(header.values.get("general.architecture"))
    has_own_head = bool(header.values.get(f"{architecture}.nextn_predict_layers"))
    head = None
    if options.speculative == "mtp" and not has_own_head:
        head = find_head(source, usual.name, architecture)
    profile = Profile(
        snapshot=_snapshot(source, shards + extra),
        format="gguf",
        architecture=architecture,
        modalities=frozenset({"text", *(modality for modality, key in encoders.items() if senses.get(key))}),
        shape=shape,
        stored_bytes=usual.size,
        weights=usual.name,
        projector=projector.name if projector else "",
        bfloat16_projector=_safe_twin(source, projector.name) if projector and options.projector == "auto" else None,
        quantization=usual.quantization or _file_type(header),
        header=header,
        unsure_projectors=pairing.candidates,
        sampling=from_gguf(header.values),
        has_own_head=has_own_head,
        head=_snapshot(source, [head]) if head else None,
    )
    yield profile
    if not source.repository:
        return
    for build in smaller:
        try:
            snapshot = _snapshot(source, layout.shards_of(source, build.name) + extra)
        except ModelError:  # a fault in a build that may never be needed
            continue
        yield replace(
            profile, snapshot=snapshot, stored_bytes=build.size, weights=build.name, quantization=build.quantization
        )


def _safe_twin(source: Source, projector: str) -> File | None:
    twin = bfloat16_twin(source, projector)
    return None if not twin or twin.finding == "suspicious" else twin


def _file_type(header: Header) -> str:
    from gguf.constants import LlamaFileType

    names = {int(kind): kind.name.partition("_")[2] for kind in LlamaFileType}
    number = header.values.get("general.file_type")
    return str(names.get(number, "")) if isinstance(number, int) else ""


def _safetensors_profile(source: Source) -> Profile:
    if "adapter_config.json" in source.files and "config.json" not in source.files:
        raise ModelError(
            f"{source.label} is a LoRA adapter. Choose its base model, and put this in lora on LLM Model Options."
        )
    weights, support = layout.safetensors_files(source)
    config = source.json("config.json")
    if not config:
        raise ModelError(f"{source.label} is not a whole language model: config.json is missing.")
    is_whisper = config.get("model_type") == WHISPER
    if config.get("is_encoder_decoder") and not is_whisper:
        raise ModelError(f"{source.label} is an encoder-decoder model, not a chat model. Choose an instruct model.")
    if "model_file" in config:
        raise ModelError(f"{source.label} is refused: it needs code from its repository, which is never run.")
    tensors = [source.tensors(file.name) for file in weights]
    for_mlx = "quantization" in config or tensors[0].framework == "mlx"
    senses = {"image": config.get("vision_config"), "audio": config.get("audio_config")}
    modalities = {"text", *(modality for modality, part in senses.items() if part is not None)}
    architecture = str(config.get("model_type", ""))
    if is_whisper:
        modalities = {"speech"}
    if is_a_tagger(config):
        modalities = {"tags"}
        architecture = TAGGER
        support += [file for name, file in source.files.items() if name == _TAG_LIST]
    text = config.get("text_config")
    nested = text if isinstance(text, dict) else {}
    numbers = nested | {key: value for key, value in config.items() if value}
    return Profile(
        snapshot=_snapshot(source, weights + support),
        format="mlx" if for_mlx else "safetensors",
        architecture=architecture,
        modalities=frozenset(modalities),
        shape=shape_of_config(config),
        stored_bytes=sum(file.size for file in weights),
        quantization=_stored_quantization(config),
        precision=str(numbers.get("dtype") or numbers.get("torch_dtype") or ""),
        parameters=sum(shard.parameters for shard in tensors),
        unquantised_parameters=sum(shard.unquantised_parameters for shard in tensors),
        remote_code="auto_map" in config,
        sampling=from_generation_config(source.json("generation_config.json")),
        has_own_head=bool(numbers.get("mtp_num_hidden_layers")) and not for_mlx,  # converting to MLX drops the head
    )


def _stored_quantization(config: dict[str, Json]) -> str:
    mlx = config.get("quantization")
    if isinstance(mlx, dict):
        return f"{mlx.get('bits')}bit"
    method = config.get("quantization_config")
    if not isinstance(method, dict):
        return ""
    described = str(method).lower()
    if "nvfp4" in described:
        return "nvfp4"
    if "fp8" in described or "float-quantized" in described:
        return "fp8"
    return str(method.get("quant_method", "bitsandbytes"))
