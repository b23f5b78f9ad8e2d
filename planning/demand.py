"""What a run asks of a model and an engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.registry import ENGINES, EngineInfo
from ..core.errors import UnsupportedError
from ..core.options import DEFAULT_TAGGER, ModelOptions
from ..core.values import Operation
from ..llm_inputs import estimate_tokens
from ..llm_profiles import Profile

NOUNS = {
    "image": "images or video",
    "audio": "audio",
    "speech": "a Whisper model",
    "tags": "a tagger",
    "schema": "a schema",
    "score": "questions that are answered by probability",
    "lora": "a LoRA adapter",
    "penalties": "min_p, penalties or logit_bias",
    "batch": "a batch",
    **{mode: f"speculative {mode}" for mode in ("lookup", "dspark", "dflash", "mtp")},
}


@dataclass(frozen=True)
class Demand:
    options: ModelOptions = ModelOptions()
    needs: frozenset[str] = frozenset()  # abilities the operations need: image, audio, speech, schema, score, penalties
    tokens: int = 0  # the estimated tokens of the longest operation
    items: int = 1  # the number of operations that are waiting
    rows: int = 1  # the most operations that may run together
    modalities: frozenset[str] = frozenset()  # the kinds of input in the operations

    @classmethod
    def of(cls, options: ModelOptions, operations: Sequence[Operation], rows: int = 1) -> "Demand":
        needs = frozenset(need for operation in operations for need in operation.abilities())
        return cls(
            options=options,
            needs=needs,
            tokens=max(map(estimate_tokens, operations)),
            items=len(operations),
            rows=rows,
            modalities=frozenset(modality for operation in operations for modality in operation.modalities()),
        )

    @property
    def senses(self) -> frozenset[str]:
        """The needs and modalities together, to be checked against what the model takes."""
        return self.needs | self.modalities

    @property
    def abilities(self) -> frozenset[str]:
        """The abilities that an engine must have, for the operations and the options together."""
        abilities = set(self.needs)
        if self.options.lora:
            abilities.add("lora")
        if self.options.speculative not in ("auto", "off"):
            abilities.add(self.options.speculative)
        return frozenset(abilities)


def require_senses(profile: Profile, needs: frozenset[str]) -> None:
    if "speech" in needs - profile.modalities:
        raise UnsupportedError(f"{profile.label} is not a Whisper model. Choose auto, or one such as whisper-small.")
    if "tags" in needs - profile.modalities:
        raise UnsupportedError(f"{profile.label} is not a tagger. Choose {DEFAULT_TAGGER}.")
    if "tags" in profile.modalities and needs - {"tags"}:
        raise UnsupportedError(f"{profile.label} only tags pictures. Use it in LLM Tag, or as Caption Folder's tagger.")
    if "text" in needs - profile.modalities:
        raise UnsupportedError(
            f"{profile.label} only writes down speech. Use it in LLM Transcribe, or as speech_model."
        )
    for sense in sorted((needs & {"image", "audio"}) - profile.modalities):
        example = "qwen3.5-4b" if sense == "image" else "gemma-4-e4b"
        if profile.unsure_projectors:
            raise UnsupportedError(
                f"{profile.label} does not take {NOUNS[sense]}, since no projector is known to be its own. Choose a "
                f"model that does, such as {example}. Or, if {' or '.join(profile.unsure_projectors)} belongs to it, "
                "set that as projector on LLM Model Options."
            )
        scans = " (scanned PDF pages count as images)" if sense == "image" else ""
        projector = ""
        if profile.format == "gguf":
            projector = " If it should, its mmproj projector file is missing, damaged or off."
        raise UnsupportedError(
            f"{profile.label} does not take {NOUNS[sense]}{scans}. Choose a model that does, such as "
            f"{example}.{projector}"
        )


def require_abilities(engine: EngineInfo, needs: frozenset[str]) -> None:
    for lacking in sorted(needs - engine.abilities):
        able = ", ".join(other.name for other in ENGINES.values() if lacking in other.abilities)
        raise UnsupportedError(
            f"The {engine.name} engine does not take {NOUNS.get(lacking, lacking)}. These do: {able or 'none'}."
        )
