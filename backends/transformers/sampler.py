"""Sampling for one row of a Transformers batch, with a random generator of its own."""

import collections

import torch

from ...core.errors import EngineError
from ...core.options import Sampling
from ..chat.constraint import Constraint
from ..engine import GREEDY_BELOW

OVERFLOWED = "The model's numbers overflowed. Set precision to bfloat16 or float32 on LLM Model Options."


class Sampler:
    def __init__(self, sampling: Sampling, biases: dict[int, float], constraint: Constraint | None) -> None:
        self._sampling = sampling
        self._biases = biases
        self._constraint = constraint
        folded_seed = sampling.seed ^ (sampling.seed >> 32)  # torch's generator uses only 32 bits
        self._generator = torch.Generator().manual_seed(folded_seed)
        self._counts: collections.Counter[int] = collections.Counter()
        self._penalises = bool(
            sampling.repetition_penalty != 1 or sampling.presence_penalty or sampling.frequency_penalty
        )

    def sample(self, logits: torch.Tensor) -> int:
        token = self._choose(self._adjusted(logits))
        self._counts[token] += 1
        if self._constraint:
            self._constraint.accept(token)
        return token

    def _adjusted(self, logits: torch.Tensor) -> torch.Tensor:
        sampling = self._sampling
        if self._biases:
            logits[list(self._biases)] += logits.new_tensor(list(self._biases.values()))
        if self._penalises and self._counts:
            seen = list(self._counts)
            counts = logits.new_tensor(list(self._counts.values()))
            scores = logits[seen]
            scores = torch.where(scores > 0, scores / sampling.repetition_penalty, scores * sampling.repetition_penalty)
            logits[seen] = scores - sampling.presence_penalty - counts * sampling.frequency_penalty
        if self._constraint:
            forbidden = torch.from_numpy(self._constraint.forbidden(len(logits)))
            logits.masked_fill_(forbidden.to(logits.device), -torch.inf)
        return logits

    def _choose(self, logits: torch.Tensor) -> int:
        sampling = self._sampling
        best, token = logits.max(dim=0)
        if not best.isfinite():
            raise EngineError(OVERFLOWED)
        if sampling.temperature < GREEDY_BELOW:
            return int(token)
        top_k = sampling.top_k or len(logits)
        scores, tokens = logits.topk(min(top_k, len(logits)))
        chances = (scores.cpu() / sampling.temperature).softmax(dim=0)
        within_top_p = chances.cumsum(dim=0) - chances < sampling.top_p
        above_min_p = chances >= sampling.min_p * chances[0]
        kept = within_top_p & above_min_p
        drawn = int(torch.multinomial(chances * kept, 1, generator=self._generator))
        return int(tokens[drawn])
