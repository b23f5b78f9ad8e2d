"""What the vision encoder made of recent pictures, so that each is encoded once, whatever text comes before it."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import transformers

from ...core.values import Image
from ..chat.processors import side_limit
from ..chat.template import Prompt
from .batch import Batch, without_media

_MOST_BYTES = 256 * 2**20
_USUAL_OUTPUTS = {"last_hidden_state", "pooler_output", "deepstack_features"}


class _Key(NamedTuple):
    digest: bytes
    side_limit: int  # which a prompt's other pictures can raise


class Encodings:
    """Keeps a tensor of layers, tokens and features for each picture, in system memory.

    The first layer is the encoder's output. Any others are what a model such as Qwen3-VL adds to its own layers.
    """

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        self._model = model
        self._placeholder = getattr(model.config, "image_token_id", None)
        self._output_class = transformers.utils.ModelOutput  # each architecture has its own
        self._kept: dict[_Key, torch.Tensor] = {}  # the most recently used comes last

    def batch(self, prompts: Sequence[Prompt], inputs: Mapping[str, torch.Tensor]) -> Batch:
        """Makes the prompts' batch. The encoder runs unless all their pictures are known."""
        media = [part for prompt in prompts for part in prompt.media]
        if not media or self._placeholder is None or not all(isinstance(part, Image) for part in media):
            return Batch(self._model, inputs)
        keys = [_keys_of(prompt) for prompt in prompts]
        tokens = (inputs["input_ids"] == self._placeholder).sum(dim=1).tolist()
        # A processor may cut a picture into fewer tiles when it is one of several.
        if all(self._known_tokens(own) == count for own, count in zip(keys, tokens, strict=True)):
            recalled = self._recalled([key for own in keys for key in own])
            return Batch(self._model, {**without_media(inputs), "mm_encoder_outputs": {"image": recalled}})
        batch = Batch(self._model, inputs)
        layers = _layers_of(batch.encoded_images)
        if layers is not None and layers.shape[1] == sum(tokens):
            self._output_class = type(batch.encoded_images)
            self._keep(keys, layers.split(tokens, dim=1))
        return batch

    def _known_tokens(self, keys: Sequence[_Key]) -> int | None:
        return sum(self._kept[key].shape[1] for key in keys) if all(key in self._kept for key in keys) else None

    def _recalled(self, keys: Sequence[_Key]) -> transformers.utils.ModelOutput:
        for key in keys:
            self._kept[key] = self._kept.pop(key)
        pooled, *deeper = torch.cat([self._kept[key] for key in keys], dim=1).to(self._model.device)
        deepstack = {"deepstack_features": [[layer] for layer in deeper]} if deeper else {}
        return self._output_class(pooler_output=[pooled], **deepstack)

    def _keep(self, keys: Sequence[Sequence[_Key]], rows: Sequence[torch.Tensor]) -> None:
        for own, layers in zip(keys, rows, strict=True):
            if len(own) == 1:  # nothing tells where one picture of a row ends
                self._kept[own[0]] = layers.to("cpu", copy=True)
        while sum(layers.nbytes for layers in self._kept.values()) > _MOST_BYTES:
            del self._kept[next(iter(self._kept))]


def _keys_of(prompt: Prompt) -> list[_Key]:
    images = (part for part in prompt.media if isinstance(part, Image))
    return [_Key(hashlib.sha256(image.png).digest(), side_limit(prompt)) for image in images]


def _layers_of(output: transformers.utils.ModelOutput | None) -> torch.Tensor | None:
    """Gives None for an architecture whose encoder gives more than lists of features."""
    if output is None or output.keys() - _USUAL_OUTPUTS:
        return None
    layers = [output.get("pooler_output"), *(output.get("deepstack_features") or ())]
    if not all(isinstance(layer, list | tuple) and all(map(torch.is_tensor, layer)) for layer in layers):
        return None
    return torch.stack([torch.cat([part.flatten(end_dim=-2) for part in layer]) for layer in layers])
