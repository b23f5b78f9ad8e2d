"""Rows that write together, a token a step."""

from collections.abc import Sequence

import torch

from ...core.errors import LLMError
from ..chat.vocabulary import TokenRow, Vocabulary
from ..engine import Completion, token_biases
from .batch import Batch
from .caches import can_rewind
from .lookup import Lookup
from .sampler import Sampler


class SampledRow(TokenRow):
    def __init__(self, completion: Completion, vocabulary: Vocabulary) -> None:
        super().__init__(completion, vocabulary)
        biases = token_biases(completion.sampling, vocabulary.encode, vocabulary.size)
        self._sampler = Sampler(completion.sampling, biases, vocabulary.constraint(completion.schema))
        self._tokens: list[int] = []
        prompt = completion.prompt
        self.opening = vocabulary.encode(prompt.text)  # up to the question, with media as its placeholders
        del self.opening[vocabulary.tokens_before_question(prompt, len(self.opening)) :]
        self.position = 0  # behind `_tokens` when the row is run again in a smaller batch

    def step(self, logits: torch.Tensor) -> int:
        if not self.wanted:
            self.finish("stop")
            return 0
        if self.position == len(self._tokens):
            try:
                token = self._sampler.sample(logits)
                self._tokens.append(token)
            except LLMError as error:
                self.end(error)
                return 0
            self.add(token)
        self.position += 1
        return self._tokens[self.position - 1]


class Decoding:
    """Rows that decode in one batch. Between steps, each has chosen a token that the model has not seen."""

    def __init__(self, batch: Batch, rows: Sequence[SampledRow], looks_up: bool) -> None:
        self.batch = batch
        self.rows = list(rows)
        self._looks_up = looks_up and batch.divisible
        self._lookup: Lookup | None = None
        self._tokens: list[int] = []
        self._choose(batch.forward())

    @property
    def is_over(self) -> bool:
        return all(row.ended for row in self.rows)

    def join(self, others: Sequence["Decoding"]) -> None:
        self.batch.join([other.batch for other in others])
        self._lookup = None
        for other in others:
            self.rows = [*self.rows, *other.rows]
            self._tokens = [*self._tokens, *other._tokens]
        for row in self.rows:
            details = row.completion.usage.details
            details["batch_size"] = max(len(self.rows), int(str(details["batch_size"])))

    def step(self) -> None:
        if len(self.rows) == 1 and self._looks_up and can_rewind(self.batch.cache):
            return self._step_with_lookup(self.rows[0])
        self.batch.append([[token] for token in self._tokens])
        return self._choose(self.batch.forward())

    def _choose(self, logits: torch.Tensor) -> None:
        self._tokens = [row.step(scores[-1]) for row, scores in zip(self.rows, logits, strict=True)]
        going = [index for index, row in enumerate(self.rows) if not row.ended]
        if 0 < len(going) < len(self.rows) and self.batch.divisible:
            self.batch.keep_rows(going)
            self.rows = [self.rows[at] for at in going]
            self._tokens = [self._tokens[at] for at in going]
            if self.batch.is_joinable:
                self.batch.join([])  # drops the padding that only the ended rows needed

    def _step_with_lookup(self, row: SampledRow) -> None:
        if self._lookup is None:
            self._lookup = Lookup([*self.batch.ids[0].tolist(), *self._tokens])
        lookup = self._lookup
        draft = lookup.draft(row.completion.sampling.max_new_tokens - row.position - 1)
        self.batch.append([[*self._tokens, *draft]])
        logits = self.batch.forward(positions=1 + len(draft))[0]
        tokens = [row.step(logits[0])]
        for position, guess in enumerate(draft, start=1):
            if row.ended or tokens[-1] != guess:
                break
            tokens.append(row.step(logits[position]))
        if row.ended:
            return
        accepted = len(tokens) - 1
        lookup.record_draft(drafted=len(draft), accepted=accepted)
        if lookup.drafted:
            row.completion.usage.details["draft_acceptance"] = round(lookup.accepted / lookup.drafted, 3)
        if rejected := len(draft) - accepted:
            self.batch.take_back(rejected)
        lookup.extend(tokens)
        self._tokens = tokens[-1:]
