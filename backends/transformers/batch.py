"""The tensors of a running Transformers batch, and the prompts' caches that are kept between requests."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
import transformers
from transformers.generation.utils import MULTIMODAL_INPUTS_TO_DROP_OUTSIDE_PREFILL as MEDIA_INPUTS

from ...core import wire
from ..chat.template import Prompt
from ..engine import shared_length

_PER_TOKEN = ("attention_mask", "position_ids", "token_type_ids", "mm_token_type_ids")
_MIN_PREFIX_TOKENS = 48
_PREFILL_TOKENS = 2048


class Batch:
    """Runs `generate` only as far as its preparations, which know each architecture's positions and encoders."""

    def __init__(self, model: transformers.PreTrainedModel, inputs: Mapping[str, object]) -> None:
        self._model = model
        self.ids, self._inputs = model.generate(**inputs, custom_generate=_prepared, max_new_tokens=1, use_cache=True)
        self.seen, self._media_end = 0, 0
        if any(key in MEDIA_INPUTS for key in inputs):  # the media has to go in whole, with the first slice
            kinds = self._inputs.get("mm_token_type_ids")
            known = kinds is not None and kinds.any()
            self._media_end = int(kinds.nonzero()[:, 1].max()) + 1 if known else self.ids.shape[1]
        others = (value for key, value in self._inputs.items() if key not in (*_PER_TOKEN, *MEDIA_INPUTS))
        # With an input that we do not know, we cannot cut the batch by row or by token.
        self.divisible = "cache" in self._inputs and not any(isinstance(value, torch.Tensor) for value in others)

    @property
    def cache(self) -> transformers.Cache:
        return self._inputs["cache"]

    def branch(self, rows: Sequence[int], tokens: Sequence[Sequence[int]]) -> "Batch":
        """A copy in which those rows go on, from what the model has seen, with other tokens."""
        other = copy.copy(self)
        seen = {key: self._inputs[key][..., : self.seen] for key in _PER_TOKEN if self._inputs.get(key) is not None}
        other.ids, other._inputs = self.ids[:, : self.seen], {**self._inputs, **seen, "cache": _copy(self.cache)}
        if len(rows) < len(self.ids):
            other.keep_rows(rows)
        other.append(tokens)
        return other

    def resume(self, cache: transformers.Cache, seen: int) -> None:
        self._inputs["cache"], self.seen = cache, seen

    def forward(self, end: int | None = None, positions: int = 1) -> torch.Tensor:
        """Feeds the model what it has not seen, up to `end`, and gives the logits of the last `positions`."""
        end, step = end or self.ids.shape[1], max(_PREFILL_TOKENS // len(self.ids), 64)
        while self.divisible and (cut := max(self.seen + step, self._media_end)) < end - positions:
            self._feed(cut, 1)  # in slices, since working memory grows with the tokens fed at once
        return self._feed(end, positions)

    def _feed(self, end: int, positions: int) -> torch.Tensor:
        inputs = {
            key: value[..., :end] if key in _PER_TOKEN else value
            for key, value in self._inputs.items()
            if value is not None
        }
        if "logits_to_keep" in inputs:
            inputs["logits_to_keep"] = positions
        prepared = self._model.prepare_inputs_for_generation(
            self.ids[:, :end], next_sequence_length=end - self.seen, is_first_iteration=self.seen == 0, **inputs
        )
        logits = self._model(**prepared, return_dict=True).logits
        self.seen = end
        self._inputs.pop("mm_encoder_outputs", None)
        return logits[:, -positions:].float()

    def append(self, tokens: Sequence[Sequence[int]]) -> None:
        self.ids = torch.cat([self.ids, self.ids.new_tensor(tokens)], dim=1)
        update = self._model._update_model_kwargs_for_generation  # an architecture may override it
        self._inputs = update(transformers.utils.ModelOutput(), self._inputs, num_new_tokens=len(tokens[0]))

    def take_back(self, count: int) -> None:
        self.ids, self.seen = self.ids[:, :-count], self.seen - count
        self._inputs |= {
            key: self._inputs[key][..., :-count] for key in _PER_TOKEN if self._inputs.get(key) is not None
        }
        self.cache.crop(-count)

    def keep_rows(self, rows: Sequence[int]) -> None:
        index = self.ids.new_tensor(rows)
        self.ids = self.ids[index]
        self._inputs |= {
            key: self._inputs[key].index_select(-2, index) for key in _PER_TOKEN if self._inputs.get(key) is not None
        }
        self.cache.reorder_cache(index)


def _prepared(
    model: object,
    input_ids: torch.Tensor,
    logits_processor: object,
    stopping_criteria: object,
    generation_config: object,
    **inputs: object,
) -> tuple[torch.Tensor, dict[str, object]]:
    return input_ids, inputs


def can_rewind(cache: transformers.Cache) -> bool:
    """Sliding windows and recurrent layers forget what came before."""
    return all(type(layer) is transformers.DynamicLayer for layer in cache.layers)


def without_media(inputs: Mapping[str, object]) -> dict[str, object]:
    """The encoders then have nothing to do. Grid sizes stay, since positions depend on them."""
    return {key: value for key, value in inputs.items() if key not in MEDIA_INPUTS}


def media_key(prompt: Prompt) -> bytes:
    return hashlib.sha256(wire.encode(prompt.media)).digest() if prompt.media else b""


@dataclass(frozen=True)
class _Prefix:
    media: bytes
    ids: list[int]
    cache: transformers.Cache


class PrefixCache:
    """Keyed by tokens and by the content of the media, which the tokens do not show."""

    def __init__(self) -> None:
        self._prefixes: list[_Prefix] = []

    def find(self, media: bytes, ids: list[int]) -> tuple[transformers.Cache, int] | None:
        """A copy of the cache that covers most of `ids`, and how many it covers."""
        lengths = [(self._usable(prefix, ids), at) for at, prefix in enumerate(self._prefixes) if prefix.media == media]
        length, at = max(lengths, default=(0, 0))
        if length < _MIN_PREFIX_TOKENS:
            return None
        self._prefixes.append(prefix := self._prefixes.pop(at))
        cache = _copy(prefix.cache)
        if length < len(prefix.ids):
            cache.crop(length - len(prefix.ids))
        return cache, length

    def keep(self, media: bytes, ids: list[int], cache: transformers.Cache) -> None:
        self._prefixes = [*self._prefixes[-3:], _Prefix(media, ids, _copy(cache))]

    def trim(self, tokens: int) -> None:
        while self._prefixes and sum(len(prefix.ids) for prefix in self._prefixes) > tokens:
            del self._prefixes[0]

    @staticmethod
    def worth_keeping(tokens: int) -> bool:
        return tokens >= _MIN_PREFIX_TOKENS

    @staticmethod
    def _usable(prefix: _Prefix, ids: list[int]) -> int:
        if ids[: len(prefix.ids)] == prefix.ids:
            return len(prefix.ids)
        if prefix.media or not can_rewind(prefix.cache):
            return 0
        return shared_length(prefix.ids, ids)


def _copy(cache: transformers.Cache) -> transformers.Cache:
    # Plain layers replace their tensors and never write into them, so a copy can share them.
    plain = [layer for layer in cache.layers if type(layer) is transformers.DynamicLayer]
    return copy.deepcopy(cache, {id(tensor): tensor for layer in plain for tensor in (layer.keys, layer.values)})
