"""Scores on Transformers: a batch reads what its questions share once, and each question branches off from there."""

import functools
from collections.abc import Sequence

import torch

from ...core.errors import EngineError
from ..chat.answers import Chances, Weights
from ..chat.vocabulary import ScoreRow, Vocabulary
from ..engine import LIKELIEST_TOKENS
from .batch import Batch
from .sampler import OVERFLOWED


def score_together(batch: Batch, rows: Sequence[ScoreRow], vocabulary: Vocabulary) -> None:
    """Answer the rows' questions. `batch` holds each row's first prompt, and their tails have the same lengths."""
    batch.forward(batch.ids.shape[1] - len(rows[0].tails[0]))

    def next_tokens(at: int, question: int, first: torch.Tensor, written: str) -> Chances:
        if not written:
            return chances(first, vocabulary)
        tail = rows[at].tail(question, written)
        logits = batch.branch([at], [tail]).forward()
        return chances(logits[0, -1], vocabulary)

    weighed: list[list[Weights]] = [[] for _ in rows]
    for question in range(len(rows[0].tails)):
        tails = [row.tails[question] for row in rows]
        logits = batch.branch(range(len(rows)), tails).forward()
        for at, row in enumerate(rows):
            look = functools.partial(next_tokens, at, question, logits[at, -1])
            weighed[at].append(row.scoring.weigh(look))
    for row, weights in zip(rows, weighed, strict=True):
        row.count_input()
        row.answer(weights)


def chances(logits: torch.Tensor, vocabulary: Vocabulary) -> Chances:
    if not logits.max().isfinite():
        raise EngineError(OVERFLOWED)
    likeliest = logits.softmax(dim=0).topk(min(LIKELIEST_TOKENS, len(logits)))
    return vocabulary.chances(zip(likeliest.indices.tolist(), likeliest.values.tolist(), strict=True))
