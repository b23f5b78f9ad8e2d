"""The tensors of a running Transformers batch."""

import copy
from collections.abc import Mapping, Sequence

import torch
import transformers
from transformers.generation.utils import MULTIMODAL_INPUTS_TO_DROP_OUTSIDE_PREFILL as MEDIA_INPUTS

from .caches import align, can_join, copied, right_aligned

_PER_TOKEN = ("attention_mask", "position_ids", "token_type_ids", "mm_token_type_ids")
_PREFILL_TOKENS = 2048  # the tokens of all rows together, in one slice
_SHORTEST_SLICE = 64  # tokens of each row


class Batch:
    """A batch's inputs and cache.

    It runs `generate` only as far as its preparations, which know each architecture's positions and encoders.
    """

    def __init__(self, model: transformers.PreTrainedModel, inputs: Mapping[str, object]) -> None:
        self._model = model
        self.ids, self._inputs = model.generate(**inputs, custom_generate=_prepared, max_new_tokens=1, use_cache=True)
        self.seen = 0
        self._media_end = 0
        self._media_waits = any(key in MEDIA_INPUTS for key in inputs)
        if self._media_waits:  # the media has to go in whole, with the first slice
            self._media_end = self._end_of_media()
        others = (value for key, value in self._inputs.items() if key not in (*_PER_TOKEN, *MEDIA_INPUTS))
        # With an input that we do not know, we cannot cut the batch by row or by token.
        self.divisible = "cache" in self._inputs and not any(isinstance(value, torch.Tensor) for value in others)

    def _end_of_media(self) -> int:
        """The position after the last media token. If the processor marks none, the end of the prompt."""
        kinds = self._inputs.get("mm_token_type_ids")
        if kinds is None or not kinds.any():
            return int(self.ids.shape[1])
        positions = kinds.nonzero()[:, 1]
        return int(positions.max()) + 1

    @property
    def cache(self) -> transformers.Cache:
        return self._inputs["cache"]

    @property
    def encoded_images(self) -> transformers.utils.ModelOutput | None:
        """The vision encoder's output, until it is fed. A model that encodes only as it reads has none."""
        return self._inputs.get("mm_encoder_outputs", {}).get("image")

    @property
    def is_joinable(self) -> bool:
        """Whether rows can join. They can be shifted sideways only if each carries its own positions."""
        return self.divisible and self._inputs.get("position_ids") is not None and can_join(self.cache)

    def takes(self, other: "Batch") -> bool:
        both_can = self.is_joinable and other.is_joinable
        return both_can and self._inputs["position_ids"].shape[:-2] == other._inputs["position_ids"].shape[:-2]

    def join(self, others: Sequence["Batch"]) -> None:
        """Add the rows of other batches. All must have seen their last token.

        The rows end together, with no more padding than the longest needs.
        """
        batches = (self, *others)
        masks = [batch._per_token("attention_mask", usual=1) for batch in batches]
        length = max(int(mask.sum(dim=1).max()) for mask in masks)
        for key in self._per_token_keys():
            parts = [right_aligned(batch._per_token(key, usual=0), length) for batch in batches]
            self._inputs[key] = torch.cat(parts, dim=-2)
        mask = torch.cat([right_aligned(mask, length) for mask in masks])
        self._inputs["attention_mask"] = None if mask.all() else mask  # attention is faster without one
        if not others and length == self.seen:
            return
        self.ids = torch.cat([right_aligned(batch.ids, length) for batch in batches])
        self.seen = length
        self._media_end = 0
        align(self.cache, length, [other.cache for other in others])

    def _per_token_keys(self) -> list[str]:
        """The inputs of this batch that have a value for each token."""
        return [key for key in _PER_TOKEN if self._inputs.get(key) is not None]

    def _per_token(self, key: str, usual: int) -> torch.Tensor:
        return torch.full_like(self.ids, usual) if self._inputs.get(key) is None else self._inputs[key]

    def branch(self, rows: Sequence[int], tokens: Sequence[Sequence[int]]) -> "Batch":
        """A copy in which `rows` go on, from what the model has seen, with other tokens."""
        other = copy.copy(self)
        seen = {key: self._inputs[key][..., : self.seen] for key in self._per_token_keys()}
        other.ids = self.ids[:, : self.seen]
        other._inputs = {**self._inputs, **seen, "cache": copied(self.cache)}
        if len(rows) < len(self.ids):
            other.keep_rows(rows)
        other.append(tokens)
        return other

    def resume(self, cache: transformers.Cache, seen: int) -> None:
        self._inputs["cache"] = cache
        self.seen = seen

    def forward(self, end: int | None = None, positions: int = 1) -> torch.Tensor:
        """Feeds the model what it has not seen, up to `end`, and gives the logits of the last `positions`."""
        end = end or self.ids.shape[1]
        step = max(_PREFILL_TOKENS // len(self.ids), _SHORTEST_SLICE)
        while self.divisible:  # in slices, since working memory grows with the tokens fed at once
            cut = max(self.seen + step, self._media_end)
            if cut >= end - positions:
                break
            self._feed(cut, positions=1)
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
            self.ids[:, :end],
            next_sequence_length=end - self.seen,
            is_first_iteration=self.seen == 0 or self._media_waits,
            **inputs,
        )
        logits = self._model(**prepared, return_dict=True).logits
        self.seen = end
        self._media_waits = False
        self._inputs.pop("mm_encoder_outputs", None)
        if self.divisible:
            for key in MEDIA_INPUTS:
                self._inputs.pop(key, None)
        return logits[:, -positions:].float()

    def append(self, tokens: Sequence[Sequence[int]]) -> None:
        self.ids = torch.cat([self.ids, self.ids.new_tensor(tokens)], dim=1)
        update = self._model._update_model_kwargs_for_generation  # an architecture may override it
        self._inputs = update(transformers.utils.ModelOutput(), self._inputs, num_new_tokens=len(tokens[0]))

    def take_back(self, count: int) -> None:
        self.ids = self.ids[:, :-count]
        self.seen -= count
        self._inputs |= {key: self._inputs[key][..., :-count] for key in self._per_token_keys()}
        self.cache.crop(-count)

    def keep_rows(self, rows: Sequence[int]) -> None:
        index = self.ids.new_tensor(rows)
        self.ids = self.ids[index]
        self._inputs |= {key: self._inputs[key].index_select(-2, index) for key in self._per_token_keys()}
        self.cache.reorder_cache(index)


def _prepared(
    model: object,
    input_ids: torch.Tensor,
    logits_processor: object,
    stopping_criteria: object,
    generation_config: object,
    **inputs: object,
) -> tuple[torch.Tensor, dict[str, object]]:
    """Takes the place of `generate`'s loop, and only hands back what was prepared for it."""
    return input_ids, inputs


def without_media(inputs: Mapping[str, object]) -> dict[str, object]:
    """Drop the media's tensors, so that the encoders have nothing to do. Grid sizes stay: positions depend on them."""
    return {key: value for key, value in inputs.items() if key not in MEDIA_INPUTS}
