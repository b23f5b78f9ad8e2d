"""What a batch needs of Transformers' caches, beyond what they offer: copies, and rows that join.

Transformers' own continuous batching takes only token ids, and no recurrent layers.
"""

import copy
from collections.abc import Sequence

import torch
import transformers
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer, LinearAttentionLayer

_KNOWN_LAYERS = (DynamicLayer, DynamicSlidingWindowLayer, LinearAttentionLayer)


def can_rewind(cache: transformers.Cache) -> bool:
    """Whether the cache can be cut back. Sliding windows and recurrent layers forget what came before."""
    return all(type(layer) is DynamicLayer for layer in cache.layers)


def can_join(cache: transformers.Cache) -> bool:
    return all(type(layer) in _KNOWN_LAYERS for layer in cache.layers)


def copied(cache: transformers.Cache) -> transformers.Cache:
    # Plain layers replace their tensors and never write into them, so a copy can share them.
    plain = [layer for layer in cache.layers if type(layer) is DynamicLayer]
    shared = {id(tensor): tensor for layer in plain for tensor in (layer.keys, layer.values)}
    return copy.deepcopy(cache, memo=shared)


def right_aligned(tensor: torch.Tensor, length: int, dim: int = -1) -> torch.Tensor:
    """The tensor with zeros put before it, or with its start cut off. `dim` counts from the end."""
    lacking = length - tensor.shape[dim]
    if lacking <= 0:
        return tensor.narrow(dim, -lacking, length)
    later_dimensions = -dim - 1  # `pad` takes a pair for each dimension, from the last one backwards
    return torch.nn.functional.pad(tensor, (0, 0) * later_dimensions + (lacking, 0))


def align(cache: transformers.Cache, length: int, others: list[transformers.Cache]) -> None:
    """Makes the cache `length` tokens long, with the rows of `others` below its own. Only padding may be cut off."""
    for layers in zip(cache.layers, *(other.layers for other in others), strict=True):
        own = layers[0]
        if isinstance(own, LinearAttentionLayer):
            own.cumulative_length_linear.fill_(length)
            if others:
                _stack_states(layers)
        elif own.is_initialized:  # some layers only read another's
            kept = length
            if own.is_sliding:
                kept = min(length, own.sliding_window - 1)
                own.cumulative_length = length
            own.keys = torch.cat([right_aligned(layer.keys, kept, dim=-2) for layer in layers])
            own.values = torch.cat([right_aligned(layer.values, kept, dim=-2) for layer in layers])


def _stack_states(layers: Sequence[LinearAttentionLayer]) -> None:
    """Gives the first of these recurrent layers the rows of all of them."""
    for name in ("conv_states", "recurrent_states"):
        own_states = getattr(layers[0], name)
        for index, state in own_states.items():
            if state is not None:
                own_states[index] = torch.cat([getattr(layer, name)[index] for layer in layers])
