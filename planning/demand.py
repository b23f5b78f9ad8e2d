"""What a run asks of a model and an engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.registry import ENGINES, EngineInfo
from ..core.errors import UnsupportedError
from ..core.options import ModelOptions
from ..core.values import Request
from ..llm_inputs import estimate_tokens
from ..llm_profiles import Profile

NOUNS = {
    "image": "images or video",
    "audio": "audio",
    "schema": "a schema",
    "lora": "a LoRA adapter",
    "penalties": "min_p, penalties or logit_bias",
    "batch": "a batch",
    **{mode: f"speculative {mode}" for mode in ("lookup", "dspark", "dflash")},
}


@dataclass(frozen=True)
class Demand:
    options: ModelOptions = ModelOptions()
    needs: frozenset[str] = frozenset()  # of the requests: image, audio, schema, penalties
    tokens: int = 0  # of the longest request
    items: int = 1  # requests that are waiting
    rows: int = 1  # the most that may run together

    @classmethod
    def of(cls, options: ModelOptions, requests: Sequence[Request], rows: int = 1) -> "Demand":
        needs = frozenset(need for request in requests for need in needs_of(request))
        return cls(options, needs, max(map(estimate_tokens, requests)), len(requests), rows)

    @property
    def abilities(self) -> frozenset[str]:
        """What an engine must have, for the requests and the options together."""
        adapter = {"lora"} if self.options.lora else set()
        return self.needs | adapter | ({self.options.speculative} - {"auto", "off"})


def needs_of(request: Request) -> frozenset[str]:
    needs = set(request.modalities()) - {"text"}
    needs |= {"schema"} if request.schema else set()
    return request.sampling.abilities() | needs


def require_senses(profile: Profile, needs: frozenset[str]) -> None:
    for sense in sorted((needs & {"image", "audio"}) - profile.modalities):
        example = "qwen3.5-4b" if sense == "image" else "gemma-4-e4b"
        projector = (
            " If it should, its mmproj projector file is missing or switched off." if profile.format == "gguf" else ""
        )
        scans = " (scanned PDF pages count as images)" if sense == "image" else ""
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
