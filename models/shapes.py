"""A model's dimensions, from its config or its GGUF header."""

import math
from dataclasses import dataclass

from ..core.events import Json
from .gguf import Header

MOST_SLOTS = 16
WHISPER = "whisper"  # Whisper's model_type
TAGGER = "timm"  # stands in for a tagger's model_type, which its config lacks
TAGGER_PICTURE_TOKENS = 1024
_VALUES_AT_WORK = 24  # working values for each patch and unit of a tagger's width, in one layer
WHISPER_WINDOW_TOKENS = 2048  # 1,500 for its 30 seconds, and the words
_SLOT_TOKENS = 1024  # the context for each request, in a model with recurrent layers
_STATE_VALUE_BYTES = 4  # a recurrent state is kept in float32
_GUESSES_OF_A_HEAD = 3
_MATRICES_IN_AN_EXPERT = 3  # gate, up and down


@dataclass(frozen=True)
class Shape:
    context: int
    layers: int
    width: int
    cached_values: int  # values cached for each token, in the layers that attend to all tokens
    windowed_values: int = 0  # values cached for each token, in sliding-window layers
    window: int = 0
    state_bytes: int = 0  # the recurrent layers' state, for each request that runs
    expert_parameters: int = 0  # the experts' parameters, in a mixture of experts

    def slots(self, tokens: int) -> int:
        """How many requests a context of this size is laid out for."""
        if not self.state_bytes:
            return MOST_SLOTS
        return min(max(tokens // _SLOT_TOKENS, 1), MOST_SLOTS)

    def tokens_for_slots(self, slots: int) -> int:
        return _SLOT_TOKENS * min(slots, MOST_SLOTS) if self.state_bytes else 0

    def cache_bytes(self, tokens: int, value_bytes: int = 2) -> int:
        values = self.cached_values * tokens + self.windowed_values * min(tokens, 4 * self.window)
        states = min(tokens // _SLOT_TOKENS, MOST_SLOTS)
        return value_bytes * values + self.state_bytes * states

    def drafting_bytes(self, tokens: int) -> int:
        """Return the extra bytes that a prediction head costs.

        llama.cpp keeps a recurrent state for each guess, so that it can take wrong guesses back.
        """
        return _GUESSES_OF_A_HEAD * self.state_bytes * self.slots(tokens)


def _number(values: dict[str, Json], *keys: str, default: int = 0) -> int:
    """The first of `keys` that holds a positive whole number."""
    for key in keys:
        value = values.get(key)
        if isinstance(value, int) and value > 0:
            return value
    return default


def _text_config(config: dict[str, Json]) -> dict[str, Json]:
    """Return the language model's config, which a model that sees or hears keeps a level down."""
    for key in ("text_config", "llm_config"):
        nested = config.get(key)
        if isinstance(nested, dict):
            return {**config, **nested}
    return config


def is_a_tagger(config: dict[str, Json]) -> bool:
    return "architecture" in config and "pretrained_cfg" in config


def shape_of_config(config: dict[str, Json]) -> Shape:
    if is_a_tagger(config):
        width = _number(config, "num_features", default=1024)
        return Shape(context=2 * TAGGER_PICTURE_TOKENS, layers=1, width=width, cached_values=_VALUES_AT_WORK * width)
    if config.get("model_type") == WHISPER:
        return _shape_of_whisper(config)
    text = _text_config(config)
    # A config may leave out whatever equals its class's defaults; these are Llama's.
    layers = _number(text, "num_hidden_layers", "n_layer", "num_layers", default=32)
    width = _number(text, "hidden_size", "n_embd", "d_model", default=4096)
    heads = _number(text, "num_attention_heads", "n_head", default=32)
    cached_heads = _number(text, "num_key_value_heads", default=heads)
    head_size = _number(text, "head_dim", default=width // heads)
    per_layer = 2 * cached_heads * head_size  # keys and values
    kinds = text.get("layer_types")
    if not isinstance(kinds, list):
        attending = layers // _number(text, "full_attention_interval", default=1)
        kinds = ["full_attention"] * attending
    recurrent_layers = layers - sum(kind != "linear_attention" for kind in kinds)
    state = math.prod(_number(text, f"linear_{key}") for key in ("num_value_heads", "key_head_dim", "value_head_dim"))
    experts = _number(text, "num_experts", "num_local_experts", "n_routed_experts")
    expert = _MATRICES_IN_AN_EXPERT * width * _number(text, "moe_intermediate_size", "intermediate_size")
    expert_layers = layers - _number(text, "first_k_dense_replace")
    return Shape(
        context=_number(text, "max_position_embeddings", "n_positions", "max_sequence_length", default=32_768),
        layers=layers,
        width=width,
        cached_values=per_layer * (kinds.count("full_attention") + kinds.count("attention")),
        windowed_values=per_layer * (kinds.count("sliding_attention") + kinds.count("chunked_attention")),
        window=_number(text, "sliding_window", "attention_chunk_size"),
        state_bytes=_STATE_VALUE_BYTES * recurrent_layers * state,
        expert_parameters=experts * expert * expert_layers,
    )


def _shape_of_whisper(config: dict[str, Json]) -> Shape:
    layers = _number(config, "decoder_layers", default=4)
    width = _number(config, "d_model", default=384)
    return Shape(context=WHISPER_WINDOW_TOKENS, layers=layers, width=width, cached_values=2 * width * layers)


def shape_of_header(header: Header) -> Shape:
    prefix = f"{header.values.get('general.architecture')}."
    values = {key.removeprefix(prefix): value for key, value in header.values.items() if key.startswith(prefix)}
    layers = min(_number(values, "block_count", default=1), 1024)
    width = _number(values, "embedding_length")
    heads = _number(values, "attention.head_count", default=32)
    key_size = _number(values, "attention.key_length", default=width // heads)
    head_size = key_size + _number(values, "attention.value_length", default=key_size)
    by_layer = values.get("attention.head_count_kv")
    pattern = values.get("attention.sliding_window_pattern")
    if not isinstance(by_layer, list):
        attending = layers // _number(values, "full_attention_interval", default=1)
        by_layer = [_number(values, "attention.head_count_kv", default=heads)] * attending
    sizes = [max(count, 0) * head_size if isinstance(count, int) else 0 for count in by_layer]
    slides = pattern if isinstance(pattern, list) else []
    windowed = sum(size for size, sliding in zip(sizes, slides, strict=False) if sliding)
    context = _number(values, "context_length", default=4096)
    window = _number(values, "attention.sliding_window")
    attending_layers = sum(size > 0 for size in sizes)
    recurrent_layers = max(layers - attending_layers, 0)
    state = _number(values, "ssm.inner_size") * _number(values, "ssm.state_size")
    experts = _number(values, "expert_count")
    expert = _MATRICES_IN_AN_EXPERT * width * _number(values, "expert_feed_forward_length", "feed_forward_length")
    expert_layers = layers - _number(values, "leading_dense_block_count")
    return Shape(
        context=context,
        layers=layers,
        width=width,
        cached_values=sum(sizes) - windowed,
        windowed_values=windowed,
        window=window,
        state_bytes=_STATE_VALUE_BYTES * recurrent_layers * state,
        expert_parameters=experts * expert * expert_layers,
    )
