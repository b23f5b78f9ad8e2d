"""The `transformers` engine: batches that rows leave and join, a prefix cache, and lookup speculation."""

import contextlib
import gc
import json
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from ...core.errors import OutOfMemoryError, StoppedError
from ...core.values import LoadSpec
from ...models.shapes import WHISPER, is_a_tagger
from ..chat.answers import Chances, Weights
from ..chat.processors import MediaInputs, count_frames_in_digits, side_limit
from ..chat.scheduler import Row, Scheduler
from ..chat.template import ChatTemplate, Prompt
from ..chat.vocabulary import ScoreRow, Vocabulary, end_tokens
from ..engine import ChatEngine, Completion, Engine, Fragment, Scoring, is_out_of_memory, shared_length
from .batch import Batch, without_media
from .decoding import Decoding, SampledRow
from .encodings import Encodings
from .loading import OWN_FILES_ONLY, cap_memory, load_model, probe
from .prefixes import NO_MEDIA, PrefixCache, media_key
from .scoring import chances, score_together
from .tagger import TaggerEngine
from .whisper import WhisperEngine

__all__ = ["load", "probe"]
_WORTH_SHARING = 96  # tokens; rows that share fewer are read faster together than one after another
_GPU_LOST = getattr(torch, "AcceleratorError", ())  # after this error the GPU stays unusable to the process
_PROGRESS_SECONDS = 0.25


class TransformersEngine(ChatEngine):
    def __init__(self, spec: LoadSpec) -> None:
        self._spec = spec
        self.template = ChatTemplate.from_folder(Path(spec.path))
        count_frames_in_digits()
        processor = transformers.AutoProcessor.from_pretrained(spec.path, **OWN_FILES_ONLY)
        self._model = load_model(spec)
        tokenizer = getattr(processor, "tokenizer", processor)
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self._vocabulary = Vocabulary(tokenizer, self.template, end_tokens(Path(spec.path)))
        # The checkpoint's own settings could ask for beams or a static cache.
        self._model.generation_config = transformers.GenerationConfig(pad_token_id=tokenizer.pad_token_id)
        self._media = MediaInputs(processor, spec)
        self.warnings = self._media.warnings()
        self._prefixes = PrefixCache()
        self._encodings = Encodings(self._model)
        self._most_rows = sys.maxsize
        self._is_joinable = Batch(self._model, self._inputs([Prompt("?")])).is_joinable
        self._scheduler: Scheduler[Row] = Scheduler(self._run, self._joins)
        gc.freeze()  # collections would walk the libraries' millions of objects between tokens

    def serve(self, in_flight: Callable[[], int]) -> None:
        with torch.inference_mode():
            self._scheduler.serve(in_flight)

    def count(self, prompt: Prompt) -> int:
        return self._vocabulary.count(prompt, lambda: self._encode([prompt])["input_ids"].shape[1])

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        return self._scheduler.submit(SampledRow(completion, self._vocabulary))

    def score(self, scoring: Scoring) -> list[Weights]:
        row = ScoreRow(scoring, self._vocabulary)
        self._scheduler.complete(row)
        return row.weights

    def _encode(self, prompts: Sequence[Prompt]) -> transformers.BatchFeature:
        processor = self._media.processor
        tokenizer = self._vocabulary.tokenizer
        add_start = processor is not tokenizer and self._vocabulary.lacks_start(prompts[0].text)
        with self._vocabulary.lock:
            return processor(
                **self._media.arguments(prompts), padding=True, add_special_tokens=add_start, return_tensors="pt"
            )

    def _joins(self, batch: list[Row], row: Row) -> bool:
        padded = (len(batch) + 1) * max(member.completion.tokens for member in (*batch, row))
        both_write = isinstance(row, SampledRow) and isinstance(batch[0], SampledRow)
        alike = _batch_key(row) == _batch_key(batch[0]) or (both_write and self._is_joinable)
        return alike and len(batch) < self._most_rows and padded <= row.completion.room.cache_tokens

    def _run(self, rows: list[Row]) -> None:
        """Halves a batch that runs out of memory, and keeps to that size for as long as rows are waiting."""
        cap_memory(self._spec, rows[0].completion.room.memory_cap)
        try:
            if scored := [row for row in rows if isinstance(row, ScoreRow)]:
                self._score(scored)
            else:
                self._generate(rows)
            if not self._scheduler.has_waiting:
                self._most_rows = sys.maxsize
            return self._release_cached_memory()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                if isinstance(error, _GPU_LOST):
                    raise SystemExit(str(error)) from error
                raise
            reason = str(error)[:300]
        self._prefixes.trim(0)
        gc.collect()
        self._release_cached_memory()
        if len(rows) == 1:
            raise OutOfMemoryError(f"{self._spec.label} ran out of memory on {self._spec.device.label}: {reason}")
        self._most_rows = len(rows) // 2
        self._scheduler.put_back(rows)

    def _release_cached_memory(self) -> None:
        """Give torch's spare GPU memory back, so that an idle model holds only its weights and its prefixes."""
        if self._spec.device.kind != "cpu":
            torch.get_device_module(self._model.device).empty_cache()

    def _score(self, rows: list[ScoreRow]) -> None:
        def look(prompt: Prompt) -> Chances:
            return chances(self._encodings.batch([prompt], self._inputs([prompt])).forward()[0, -1], self._vocabulary)

        self._prefixes.trim(rows[0].completion.room.cache_tokens - sum(row.completion.tokens for row in rows))
        with self._interruptible(rows):
            batch = self._encodings.batch(_prompts_of(rows), self._first_inputs(rows))
            if batch.divisible:
                return score_together(batch, rows, self._vocabulary)
            for row in rows:  # such a model has to read each prompt whole
                row.answer(row.scoring.by_looking(look))

    def _generate(self, rows: list[Row]) -> None:
        """Decode until all rows end. `rows` is kept up to date as rows end and join, for a retry."""
        taken = 0 if len(rows) == 1 else sum(row.completion.tokens for row in rows)
        self._prefixes.trim(rows[0].completion.room.cache_tokens - taken)
        running = self._joined([], rows, is_alone=len(rows) == 1)
        while running := [decoding for decoding in running if not decoding.is_over]:
            rows[:] = [row for decoding in running for row in decoding.rows]
            if all(decoding.batch.is_joinable for decoding in running) and (arrivals := self._scheduler.admit(rows)):
                rows += arrivals
                running = self._joined(running, arrivals, is_alone=False)
            for decoding in running:
                decoding.step()

    def _joined(self, running: list[Decoding], arrivals: Sequence[Row], is_alone: bool) -> list[Decoding]:
        """Reads the arrivals' prompts and adds them to what runs. Batches that cannot be made one take turns."""
        rows = [row for row in arrivals if isinstance(row, SampledRow)]
        shared: dict[SampledRow, _Shared | None] = {}
        if self._is_joinable or is_alone:
            shared = {row: self._shared_start(row, rows, is_alone) for row in rows}
        groups: dict[object, list[SampledRow]] = {}
        for row in rows:
            key = _batch_key(row) if shared.get(row) is None else row  # a row that uses the prefixes is read by itself
            groups.setdefault(key, []).append(row)
        for group in groups.values():
            try:
                with self._interruptible(group):
                    batch = self._read(group, shared.get(group[0]))
                    running = [*running, Decoding(batch, group, looks_up=self._spec.speculative == "lookup")]
            except Exception as error:  # such as Stop, which is no reason to end the others
                if is_out_of_memory(error) or isinstance(error, _GPU_LOST):
                    raise
                for row in group:
                    row.end(error)
        return _merged(running)

    def _shared_start(self, row: SampledRow, rows: Sequence[SampledRow], is_alone: bool) -> "_Shared | None":
        """Find what of a row's prompt is worth keeping, or None if it is best read together with others."""
        prompt = row.completion.prompt
        others = [other for other in rows if other is not row]
        lengths = {shared_length(row.opening, other.opening) for other in others}
        has_twin = any(prompt.media == other.completion.prompt.media for other in others if prompt.media)
        shared = _Shared(
            lengths=sorted(length for length in lengths if length >= _WORTH_SHARING),
            up_to_question=is_alone or has_twin,
        )
        is_known = self._prefixes.covered(NO_MEDIA, row.opening) >= _WORTH_SHARING
        if shared.lengths or shared.up_to_question or is_known or self._prefixes.has(prompt):
            return shared
        return None

    def _read(self, rows: list[SampledRow], shared: "_Shared | None") -> Batch:
        inputs = self._first_inputs(rows)
        for row in rows:
            row.position = 0
        if shared:
            return self._read_from_prefixes(rows[0], inputs, shared)
        return self._encodings.batch(_prompts_of(rows), inputs)

    def _inputs(self, prompts: Sequence[Prompt]) -> dict[str, torch.Tensor]:
        return {key: self._on_device(value) for key, value in self._encode(prompts).items()}

    def _first_inputs(self, rows: Sequence[Row]) -> dict[str, torch.Tensor]:
        """Encode the rows' prompts, and note each row's counts in its usage."""
        inputs = self._inputs(_prompts_of(rows))
        for row, mask in zip(rows, inputs["attention_mask"], strict=True):
            usage = row.completion.usage
            usage.input_tokens = int(mask.sum())
            usage.cached_tokens = 0
            usage.details |= {"batch_size": len(rows), "precision": str(self._model.dtype).removeprefix("torch.")}
        return inputs

    def _read_from_prefixes(self, row: SampledRow, inputs: dict[str, torch.Tensor], shared: "_Shared") -> Batch:
        """Read a prompt with the help of the kept prefixes, and keep what it shares.

        The part before the question is a step of its own, so that a hit and a miss compute the same numbers.
        """
        completion = row.completion
        ids = inputs["input_ids"][0].tolist()
        prompt = completion.prompt
        media = media_key(prompt)
        before_question = ids[: self._vocabulary.tokens_before_question(prompt, len(ids))]
        found = self._prefixes.find(media, before_question)
        batch = Batch(self._model, without_media(inputs)) if found else self._encodings.batch([prompt], inputs)
        completion.usage.cached_tokens = found.length if found else 0
        if batch.divisible and not (media and found):
            # `ids` and `row.opening` also agree on a media placeholder, and part only after it. It is left out.
            opening = ids[: max(shared_length(ids, row.opening) - len(prompt.media), 0)]
            completion.usage.cached_tokens = self._keep_text(opening, shared.lengths)
            found = self._prefixes.find(NO_MEDIA, opening)
        if found:
            batch.resume(*found)
        is_new = batch.seen < len(before_question) and self._prefixes.worth_keeping(len(before_question))
        if shared.up_to_question and prompt.question_at and batch.divisible and is_new:
            batch.forward(len(before_question))
            self._prefixes.keep(media, before_question, batch.cache)
        self._prefixes.trim(completion.room.cache_tokens)
        return batch

    def _keep_text(self, opening: list[int], lengths: list[int]) -> int:
        """Adds the starts of these lengths to the prefixes. Gives how many tokens were there before."""
        known = self._prefixes.covered(NO_MEDIA, opening)
        for length in lengths:
            text = opening[:length]
            if self._prefixes.covered(NO_MEDIA, opening) + _WORTH_SHARING > len(text):
                continue
            ids = torch.tensor([text], device=self._model.device)
            batch = Batch(self._model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)})
            if found := self._prefixes.find(NO_MEDIA, text):
                batch.resume(*found)
            batch.forward()
            self._prefixes.keep(NO_MEDIA, text, batch.cache)
        return known if self._prefixes.worth_keeping(known) else 0

    def _on_device(self, value: torch.Tensor) -> torch.Tensor:
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(self._model.device, self._model.dtype if value.is_floating_point() else None)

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
            if time.monotonic() - reported > _PROGRESS_SECONDS:
                reported = time.monotonic()
                rows[0].completion.prefilled(layers.index(layer), len(layers))

        with contextlib.ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(before))
            yield


@dataclass(frozen=True)
class _Shared:
    """What of a prompt is worth keeping for other requests."""

    # Lengths of shared starts in tokens, before any media. Shortest first: a recurrent cache cannot be cut back.
    lengths: list[int]
    up_to_question: bool


def _prompts_of(rows: Sequence[Row]) -> list[Prompt]:
    return [row.completion.prompt for row in rows]


def _merged(decodings: Sequence[Decoding]) -> list[Decoding]:
    """Drops the batches that are over, and joins to the first all that it can take."""
    running = [decoding for decoding in decodings if not decoding.is_over]
    if not running:
        return []
    first, *later = running
    if joining := [other for other in later if first.batch.takes(other.batch)]:
        first.join(joining)
    return [decoding for decoding in running if decoding not in joining]


def _batch_key(row: Row) -> object:
    """Return a key that is equal for rows that can go through the processor together."""
    prompt = row.completion.prompt
    tails = row.tails if isinstance(row, ScoreRow) else []
    return frozenset(map(type, prompt.media)), side_limit(prompt), tuple(map(len, tails))


def load(spec: LoadSpec) -> Engine:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if is_a_tagger(json.loads(Path(spec.path, "config.json").read_bytes())):
        return TaggerEngine(spec)
    config = transformers.AutoConfig.from_pretrained(spec.path, **OWN_FILES_ONLY)
    return WhisperEngine(spec) if config.model_type == WHISPER else TransformersEngine(spec)
