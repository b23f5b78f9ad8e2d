"""Scores on MLX-VLM: what the questions share is read once, and each goes on from a copy of that cache."""

import copy
import functools

import mlx.core as mx
from mlx_vlm.generate import generate_step
from mlx_vlm.models.cache import make_prompt_cache

from ...core.errors import UnsupportedError
from ..chat.answers import Chances
from ..chat.vocabulary import ScoreRow, Vocabulary
from ..engine import LIKELIEST_TOKENS

_PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


def score_row(model: "mx.nn.Module", inputs: dict[str, mx.array], row: ScoreRow, vocabulary: Vocabulary) -> None:
    """Answer a scoring's questions. `inputs` are those of the row's first prompt."""
    if "cross_attention_mask" in inputs:  # such a model's images are not in the cache
        raise UnsupportedError("mlx-vlm gives no probabilities for this model. Set engine to transformers.")
    row.completion.usage.input_tokens = inputs["input_ids"].size
    tail_length = len(row.tails[0])
    shared = {key: value[:, :-tail_length] if key in _PER_TOKEN else value for key, value in inputs.items()}
    ids = shared.pop("input_ids", None)
    pixels = shared.pop("pixel_values", None)
    mask = shared.pop("attention_mask", None)
    cache = make_prompt_cache(model.language_model)
    for _ in generate_step(ids, model, pixels, mask, prompt_cache=cache, max_tokens=0, temperature=0, **shared):
        pass

    def next_tokens(question: int, written: str) -> Chances:
        row.completion.abort.check()
        tail = mx.array([row.tail(question, written)])
        logits = model.language_model(tail, cache=copy.deepcopy(cache)).logits
        chances = mx.softmax(logits[0, -1].astype(mx.float32))
        likeliest = mx.argpartition(-chances, LIKELIEST_TOKENS)[:LIKELIEST_TOKENS]
        return vocabulary.chances(zip(likeliest.tolist(), chances[likeliest].tolist(), strict=True))

    weights = [row.scoring.weigh(functools.partial(next_tokens, question)) for question in range(len(row.tails))]
    row.count_input()
    row.answer(weights)
