"""The `transformers` engine: batches that shrink as rows finish, a prefix cache, and lookup speculation."""

import contextlib
import gc
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

import torch
import transformers

from ...core.errors import LLMError, OutOfMemoryError, StoppedError
from ...core.values import LoadSpec
from ..chat.answers import Chances, Weights
from ..chat.processors import MediaInputs, side_limit
from ..chat.scheduler import Row, Scheduler
from ..chat.template import ChatTemplate, Prompt
from ..chat.vocabulary import ScoreRow, TokenRow, Vocabulary, end_tokens
from ..engine import Completion, Engine, Piece, Scoring, is_out_of_memory, token_biases
from .batch import Batch, PrefixCache, can_rewind, media_key, without_media
from .loading import OWN_FILES_ONLY, cap_memory, load_model, probe
from .lookup import Lookup
from .sampler import Sampler
from .scoring import chances, score_together

__all__ = ["load", "probe"]


class SampledRow(TokenRow):
    def __init__(self, completion: Completion, vocabulary: Vocabulary) -> None:
        super().__init__(completion, vocabulary)
        biases = token_biases(completion.sampling, vocabulary.encode, vocabulary.size)
        self._sampler = Sampler(completion.sampling, biases, vocabulary.constraint(completion.schema))
        self._tokens: list[int] = []
        self.position = 0  # behind `_tokens` when the row is run again in a smaller batch

    def step(self, logits: torch.Tensor) -> int:
        if not self.wanted:
            self.finish("stop")
            return 0
        if self.position == len(self._tokens):
            try:
                self._tokens.append(token := self._sampler.sample(logits))
            except LLMError as error:
                self.end(error)
                return 0
            self.add(token)
        self.position += 1
        return self._tokens[self.position - 1]


class TransformersEngine(Engine):
    def __init__(self, spec: LoadSpec) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._spec, self.template = spec, ChatTemplate.from_folder(Path(spec.path))
        processor = transformers.AutoProcessor.from_pretrained(spec.path, **OWN_FILES_ONLY)
        self._model = load_model(spec)
        tokenizer = getattr(processor, "tokenizer", processor)
        tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.pad_token or tokenizer.eos_token
        self._vocabulary = Vocabulary(tokenizer, self.template, end_tokens(Path(spec.path)))
        # The checkpoint's own settings could ask for beams or a static cache.
        self._model.generation_config = transformers.GenerationConfig(pad_token_id=tokenizer.pad_token_id)
        self._media = MediaInputs(processor, spec)
        self.warnings = self._media.warnings()
        self._prefixes, self._most_rows = PrefixCache(), sys.maxsize
        self._scheduler: Scheduler[Row] = Scheduler(self._run, self._joins)
        gc.freeze()  # collections would walk the libraries' millions of objects between tokens

    def serve(self, in_flight: Callable[[], int]) -> None:
        with torch.inference_mode():
            self._scheduler.serve(in_flight)

    def count(self, prompt: Prompt) -> int:
        return self._vocabulary.count(prompt, lambda: self._encode([prompt])["input_ids"].shape[1])

    def complete(self, completion: Completion) -> Generator[Piece, None, None]:
        return self._scheduler.submit(SampledRow(completion, self._vocabulary))

    def score(self, scoring: Scoring) -> list[Weights]:
        self._scheduler.complete(row := ScoreRow(scoring, self._vocabulary))
        return row.weights

    def _encode(self, prompts: Sequence[Prompt]) -> transformers.BatchFeature:
        processor, tokenizer = self._media.processor, self._vocabulary.tokenizer
        add_start = processor is not tokenizer and self._vocabulary.lacks_start(prompts[0].text)
        with self._vocabulary.lock:
            return processor(
                **self._media.arguments(prompts), padding=True, add_special_tokens=add_start, return_tensors="pt"
            )

    def _joins(self, batch: list[Row], row: Row) -> bool:
        def kind(member: Row) -> object:
            prompt, tails = member.completion.prompt, member.tails if isinstance(member, ScoreRow) else []
            return set(map(type, prompt.media)), side_limit(prompt), list(map(len, tails))

        padded = (len(batch) + 1) * max(member.completion.tokens for member in (*batch, row))
        alike = kind(row) == kind(batch[0])
        return alike and len(batch) < self._most_rows and padded <= row.completion.room.cache_tokens

    def _run(self, rows: list[Row]) -> None:
        """Halves a batch that runs out of memory, and keeps later ones to that size."""
        cap_memory(self._spec, rows[0].completion.room.memory_cap)
        try:
            if scored := [row for row in rows if isinstance(row, ScoreRow)]:
                self._score(scored)
            else:
                self._generate([row for row in rows if isinstance(row, SampledRow)])
            return self._release_cached_memory()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                if isinstance(error, getattr(torch, "AcceleratorError", ())):  # the GPU stays unusable to this process
                    raise SystemExit(str(error)) from error
                raise
            reason = str(error)[:300]
        self._prefixes.trim(0)
        gc.collect()
        self._release_cached_memory()
        if len(rows) == 1:
            raise OutOfMemoryError(f"{self._spec.label} ran out of memory on {self._spec.device.label}: {reason}")
        self._most_rows = half = len(rows) // 2
        for start in range(0, len(rows), half):
            if part := [row for row in rows[start : start + half] if not row.ended]:
                self._run(part)

    def _release_cached_memory(self) -> None:
        """So that an idle model holds only its weights and its prefixes."""
        if self._spec.device.kind != "cpu":
            torch.get_device_module(self._model.device).empty_cache()

    def _score(self, rows: list[ScoreRow]) -> None:
        def look(prompt: Prompt) -> Chances:
            return chances(Batch(self._model, self._inputs([prompt])).forward()[0, -1], self._vocabulary)

        self._prefixes.trim(rows[0].completion.room.cache_tokens - sum(row.completion.tokens for row in rows))
        with self._interruptible(rows):
            if (batch := Batch(self._model, self._first_inputs(rows))).divisible:
                return score_together(batch, rows, self._vocabulary)
            for row in rows:  # such a model has to read each prompt whole
                row.answer(row.scoring.by_looking(look))

    def _generate(self, rows: list[SampledRow]) -> None:
        self._prefixes.trim(
            rows[0].completion.room.cache_tokens - (0 if len(rows) == 1 else sum(row.completion.tokens for row in rows))
        )
        with self._interruptible(rows):
            batch, logits = self._prefill(rows)
        if len(rows) == 1 and self._spec.speculative == "lookup" and batch.divisible and can_rewind(batch.cache):
            return self._decode_with_lookup(batch, rows[0], logits)
        while True:
            tokens = [row.step(scores[-1]) for row, scores in zip(rows, logits, strict=True)]
            if not (going := [index for index, row in enumerate(rows) if not row.ended]):
                return None
            if len(going) < len(rows) and batch.divisible:
                batch.keep_rows(going)
                rows, tokens = [rows[index] for index in going], [tokens[index] for index in going]
            batch.append([[token] for token in tokens])
            logits = batch.forward()

    def _prefill(self, rows: list[SampledRow]) -> tuple[Batch, torch.Tensor]:
        inputs = self._first_inputs(rows)
        for row in rows:
            row.position = 0
        batch = self._prefill_shared(rows[0].completion, inputs) if len(rows) == 1 else Batch(self._model, inputs)
        return batch, batch.forward()

    def _inputs(self, prompts: Sequence[Prompt]) -> dict[str, torch.Tensor]:
        return {key: self._on_device(value) for key, value in self._encode(prompts).items()}

    def _first_inputs(self, rows: Sequence[Row]) -> dict[str, torch.Tensor]:
        """Also notes each row's counts."""
        inputs = self._inputs([row.completion.prompt for row in rows])
        for row, mask in zip(rows, inputs["attention_mask"], strict=True):
            usage = row.completion.usage
            usage.input_tokens, usage.cached_tokens = int(mask.sum()), 0
            usage.details |= {"batch_size": len(rows), "precision": str(self._model.dtype).removeprefix("torch.")}
        return inputs

    def _prefill_shared(self, completion: Completion, inputs: dict[str, torch.Tensor]) -> Batch:
        """Up to the question, as a step of its own: a hit and a miss then compute the same numbers."""
        prompt, ids = completion.prompt, inputs["input_ids"][0].tolist()
        shared = ids[: self._vocabulary.tokens_before_question(prompt, len(ids))]
        media = media_key(prompt)
        found = self._prefixes.find(media, shared)
        batch = Batch(self._model, without_media(inputs) if found else inputs)
        if found:
            batch.resume(*found)
        completion.usage.cached_tokens = batch.seen
        if (
            prompt.question_at
            and batch.divisible
            and batch.seen < len(shared)
            and self._prefixes.worth_keeping(len(shared))
        ):
            batch.forward(len(shared))
            self._prefixes.keep(media, shared, batch.cache)
            self._prefixes.trim(completion.room.cache_tokens)
        return batch

    def _on_device(self, value: torch.Tensor) -> torch.Tensor:
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(self._model.device, self._model.dtype if value.is_floating_point() else None)

    def _decode_with_lookup(self, batch: Batch, row: SampledRow, logits: torch.Tensor) -> None:
        lookup, draft = Lookup(batch.ids[0].tolist()), list[int]()
        while True:
            tokens = [row.step(logits[0, 0])]
            while not row.ended and len(tokens) <= len(draft) and tokens[-1] == draft[len(tokens) - 1]:
                tokens.append(row.step(logits[0, len(tokens)]))
            if row.ended:
                return
            lookup.judge(len(draft), len(tokens) - 1)
            if lookup.drafted:
                row.completion.usage.details["draft_acceptance"] = round(lookup.accepted / lookup.drafted, 3)
            if rejected := len(draft) + 1 - len(tokens):
                batch.take_back(rejected)
            lookup.extend(tokens)
            draft = lookup.draft(row.completion.sampling.max_new_tokens - row.position - 1)
            batch.append([[tokens[-1], *draft]])
            logits = batch.forward(positions=1 + len(draft))

    @contextlib.contextmanager
    def _interruptible(self, rows: Sequence[Row]) -> Iterator[None]:
        """Looks for Stop before each layer, since a prefill is one long call."""
        layers = [
            layer for layer in self._model.modules() if isinstance(layer, transformers.GradientCheckpointingLayer)
        ]
        reported = time.monotonic()

        def before(layer: torch.nn.Module, arguments: object) -> None:
            nonlocal reported
            if not any(row.wanted for row in rows):
                raise StoppedError("Stopped.")
            if time.monotonic() - reported > 0.25:
                reported = time.monotonic()
                rows[0].completion.prefilled(layers.index(layer), len(layers))

        with contextlib.ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(before))
            yield


load = TransformersEngine
