"""Sampling for one MLX row, as a logits processor that leaves only the chosen token."""

import mlx.core as mx

from ..chat.vocabulary import Vocabulary
from ..engine import GREEDY_BELOW, Completion, token_biases


class MlxSampler:
    """Samples lazily, so that MLX works on the next token while we stream this one. Only a schema has to wait."""

    def __init__(self, completion: Completion, vocabulary: Vocabulary) -> None:
        self._sampling = completion.sampling
        self._ends = vocabulary.ends
        self._biases = token_biases(completion.sampling, vocabulary.encode, vocabulary.size)
        self._constraint = vocabulary.constraint(completion.schema)
        self._key: mx.array | None = None
        self._counts: mx.array | None = None
        self._last: mx.array | None = None

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        scores = logits.reshape(-1).astype(mx.float32)
        token = self._choose(self._constrained(self._adjusted(scores)))
        self._last = token
        chosen = mx.arange(scores.size) == token
        if self._counts is not None:
            self._counts = self._counts + chosen
        return mx.where(chosen, 0, -mx.inf).astype(logits.dtype).reshape(logits.shape)

    def _adjusted(self, scores: mx.array) -> mx.array:
        sampling = self._sampling
        if self._biases:
            biased = mx.array(list(self._biases))
            biases = mx.array(list(self._biases.values()))
            scores = scores.at[biased].add(biases)
        if sampling.repetition_penalty == 1 and not sampling.presence_penalty and not sampling.frequency_penalty:
            return scores
        if self._counts is None:
            self._counts = mx.zeros_like(scores)
        counts = self._counts
        repeated = mx.where(scores > 0, scores / sampling.repetition_penalty, scores * sampling.repetition_penalty)
        penalised = repeated - sampling.presence_penalty - counts * sampling.frequency_penalty
        return mx.where(counts > 0, penalised, scores)

    def _constrained(self, scores: mx.array) -> mx.array:
        if self._constraint and self._last is not None:
            last = self._last.item()
            if last in self._ends:  # MLX samples one token past the end
                self._constraint = None
            else:
                self._constraint.accept(last)
        if not self._constraint:
            return scores
        forbidden = mx.array(self._constraint.forbidden(scores.size))
        return mx.where(forbidden, -mx.inf, scores)

    def _choose(self, scores: mx.array) -> mx.array:
        sampling = self._sampling
        if sampling.temperature < GREEDY_BELOW:
            return scores.argmax()
        count = min(sampling.top_k or scores.size, scores.size)
        best = mx.argpartition(-scores, count - 1)[:count]
        best = best[mx.argsort(-scores[best])]
        chances = mx.softmax(scores[best] / sampling.temperature)
        within_top_p = mx.cumsum(chances) - chances < sampling.top_p
        above_min_p = chances >= sampling.min_p * chances[0]
        kept = within_top_p & above_min_p
        if self._key is None:
            self._key = mx.random.key(sampling.seed)
        self._key, key = mx.random.split(self._key)
        drawn = mx.random.categorical(mx.log(chances * kept), key=key)
        return best[drawn]
