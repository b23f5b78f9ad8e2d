"""What each kind of server takes, by its own documentation."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...core.events import Json

Fields = Mapping[str, Json]
# The fields of OpenAI's own protocol. Each goes out only if the user has set it, or a kind lists it under `always`.
STANDARD = frozenset({"temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "logit_bias"})
_ALL = STANDARD | {"top_k", "min_p", "repetition_penalty"}
_BY_TEMPLATE: tuple[Fields, ...] = ({"chat_template_kwargs": {"enable_thinking": False}},)
_BY_EFFORT: tuple[Fields, ...] = ({"reasoning_effort": "none"}, {"reasoning_effort": "low"})


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    # Fields that are always sent, since the server's own defaults differ from ours.
    always: frozenset[str] = frozenset({"temperature", "top_p", "seed"})
    spellings: Mapping[str, str] = field(default_factory=dict)  # the server's name for a field, by ours
    reasoning_on: Fields = field(default_factory=lambda: {"reasoning_effort": "medium"})
    reasoning_off: tuple[Fields, ...] = ()  # ways to switch reasoning off, each tried once the last is refused
    owners: tuple[str, ...] = ()  # what its list of models gives as `owned_by`
    needs_an_object: bool = False  # whether a schema's root must be an object
    module: str = ".targets.endpoint.openai_engine"


_THINKING: Fields = {"chat_template_kwargs": {"enable_thinking": True}}
OTHER = Kind("an OpenAI-compatible server", reasoning_on={"reasoning_effort": "medium", **_THINKING})
OLLAMA = Kind(
    name="Ollama",
    always=_ALL - {"logit_bias"},
    spellings={"repetition_penalty": "repeat_penalty"},
    module=".targets.endpoint.ollama_engine",
)
LM_STUDIO = Kind(
    name="LM Studio",
    always=_ALL - {"min_p"},
    spellings={"repetition_penalty": "repeat_penalty"},
    reasoning_off=_BY_EFFORT[:1],
    owners=("organization_owner",),
)
OPENROUTER = Kind(
    name="OpenRouter",
    always=_ALL,
    reasoning_on={"reasoning": {"enabled": True}},
    reasoning_off=({"reasoning": {"enabled": False}}, {"reasoning": {"effort": "low"}}),
    needs_an_object=True,
)
KINDS = {
    kind.name: kind
    for kind in (
        OTHER,
        OLLAMA,
        LM_STUDIO,
        OPENROUTER,
        Kind(
            name="OpenAI",
            spellings={"max_tokens": "max_completion_tokens"},
            reasoning_off=_BY_EFFORT,
            owners=("openai", "openai-internal"),
            needs_an_object=True,
        ),
        Kind(name="Gemini", always=frozenset({"temperature", "top_p"}), reasoning_off=_BY_EFFORT, owners=("google",)),
        Kind(
            name="llama-server",
            always=_ALL,
            spellings={"repetition_penalty": "repeat_penalty"},
            reasoning_on=_THINKING,
            reasoning_off=_BY_TEMPLATE,
            owners=("llamacpp",),
        ),
        Kind(
            name="a vLLM server",
            always=_ALL,
            spellings={},
            reasoning_on=_THINKING,
            reasoning_off=_BY_TEMPLATE,
            owners=("vllm",),
        ),
    )
}
