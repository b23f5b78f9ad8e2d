"""The `mlx-vlm` engine: text, images, video and audio on Apple Silicon."""

import contextlib
import inspect
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_vlm
import numpy as np
from mlx_vlm.apc import APCManager, hash_image_payload, semantic_extra_hash
from mlx_vlm.generate import BatchGenerator
from mlx_vlm.speculative.drafters import load_drafter

from ...core.errors import ModelError
from ...core.values import GIB, LoadSpec
from ..chat.answers import Weights
from ..chat.processors import MediaInputs, count_frames_in_digits
from ..chat.scheduler import Row, Scheduler
from ..chat.template import ChatTemplate, Prompt
from ..chat.vocabulary import ScoreRow, TokenRow, Vocabulary, end_tokens
from ..engine import ChatEngine, Completion, Fragment, Scoring, Support, shared_length, short_seed
from .common import materialise, mlx_support, select_device
from .encodings import keep_encodings
from .sampler import MlxSampler
from .scoring import score_row

_WORTH_SHARING = 500  # characters
_LEAST_PREFIX_GIB = 0.25
Inputs = dict[str, mx.array]


def probe() -> Support:
    return mlx_support("mlx-vlm")


class MlxVlm(ChatEngine):
    def __init__(self, spec: LoadSpec) -> None:
        select_device(spec)
        self.template = ChatTemplate.from_folder(Path(spec.path))
        count_frames_in_digits()
        self._model, self._processor = mlx_vlm.load(spec.path, trust_remote_code=False)
        if spec.lora:
            self._apply_adapter(spec)
        materialise(self._model, spec)
        keep_encodings(self._model)
        self._drafter = None
        if spec.speculative == "mtp":
            self._drafter = load_drafter(spec.drafter or spec.path, "mtp")[0]
        if self._drafter is not None:
            materialise(self._drafter, spec)
        # A processor that takes no timestamps would invent them; timestamped frames are then the honest input.
        if "video_metadata" not in inspect.signature(self._processor.__call__).parameters:
            self.template.native_video = False
        self.template.video_beside_images = False  # MLX-VLM's models encode one or the other
        tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._vocabulary = Vocabulary(tokenizer, self.template, end_tokens(Path(spec.path)))
        self._media = MediaInputs(self._processor, spec)
        self.warnings = self._media.warnings()
        # MLX-VLM's other cache, PromptCacheState, ignores what an image shows.
        self._prefixes = APCManager(overrides={"memory_max_gb": max(spec.cache_memory / GIB, _LEAST_PREFIX_GIB)})
        self._scheduler: Scheduler[Row] = Scheduler(self._run, self._joins)

    def _apply_adapter(self, spec: LoadSpec) -> None:
        from mlx_vlm.trainer.peft.utils import apply_lora_layers

        self._model = apply_lora_layers(self._model, spec.lora)
        layers = [layer for layer in self._model.modules() if "lora_b" in layer]
        if not any(layer.lora_b.any().item() for layer in layers):
            raise ModelError(f"The adapter does not fit {spec.label}. Choose the model that it was trained on.")
        for layer in layers:
            layer.scale *= spec.lora_strength
        self._model.eval()

    def serve(self, in_flight: Callable[[], int]) -> None:
        self._scheduler.serve(in_flight)

    def count(self, prompt: Prompt) -> int:
        return self._vocabulary.count(prompt, lambda: self._encode(prompt)["input_ids"].size)

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        return self._scheduler.submit(TokenRow(completion, self._vocabulary))

    def score(self, scoring: Scoring) -> list[Weights]:
        row = ScoreRow(scoring, self._vocabulary)
        self._scheduler.complete(row)
        return row.weights

    def _encode(self, prompt: Prompt) -> Inputs:
        if not prompt.media:
            return {"input_ids": mx.array([self._vocabulary.encode(prompt.text)])}
        arguments = self._media.arguments([prompt])
        if "images" in arguments:
            arguments["images"] = arguments["images"][0]
        if videos := arguments.pop("videos_kwargs", None):
            arguments["video_metadata"] = videos["video_metadata"]
            arguments["videos"] = [frames.transpose(0, 3, 1, 2) for frames in arguments["videos"]]
        image_options = arguments.pop("images_kwargs", {})
        with self._vocabulary.lock, self._media.settings(image_options):
            encoded = self._processor(**arguments, add_special_tokens=self._vocabulary.lacks_start(prompt.text))
        return {key: _as_array(value) for key, value in encoded.items() if value is not None}

    def _joins(self, batch: list[Row], row: Row) -> bool:
        if isinstance(row, ScoreRow) or isinstance(batch[0], ScoreRow):
            return False
        padded = (len(batch) + 1) * max(member.completion.tokens for member in (*batch, row))
        return padded <= row.completion.room.cache_tokens

    def _run(self, rows: list[Row]) -> None:
        for row in rows:
            row.completion.usage.details["batch_size"] = len(rows)
        rows[0].completion.prefilled(0, 1)
        writing = [row for row in rows if isinstance(row, TokenRow)]
        if isinstance(rows[0], ScoreRow):
            score_row(self._model, self._encode(rows[0].completion.prompt), rows[0], self._vocabulary)
        elif len(writing) == 1:
            self._generate_one(writing[0])
        else:
            self._generate_together(writing)

    def _generate_one(self, row: TokenRow) -> None:
        completion = row.completion
        inputs = self._encode(row.completion.prompt)
        completion.usage.input_tokens = inputs["input_ids"].size
        sampling_arguments = self._sampling_arguments(completion)
        self._checkpoint_before_the_question([row])
        steps = mlx_vlm.stream_generate(
            self._model,
            self._processor,
            "",
            mask=inputs.pop("attention_mask", None),
            max_tokens=completion.sampling.max_new_tokens,
            apc_manager=self._prefixes,
            **sampling_arguments,
            **inputs,
        )
        with contextlib.closing(steps):
            for step in steps:
                completion.usage.cached_tokens = step.cached_tokens
                if step.token is not None and step.generation_tokens > row.count:
                    _note_acceptance(sampling_arguments.get("draft_model"), completion)
                    row.add(step.token)
                # A generator that has ended by itself is run out, because only then does it store its prefix.
                if not row.wanted and step.finish_reason is None and row.count < completion.sampling.max_new_tokens:
                    break

    def _checkpoint_before_the_question(self, rows: list[TokenRow]) -> None:
        """Have MLX-VLM keep its cache from before the question, since a recurrent model's cannot be cut back."""
        prompts = [row.completion.prompt for row in rows]
        questions = [prompt.text[prompt.question_at :] for prompt in prompts if prompt.question_at]
        self._prefixes.exact_cache_guard_tokens = max(map(len, map(self._vocabulary.encode, questions)), default=1)

    def _sampling_arguments(self, completion: Completion) -> dict[str, Any]:
        """Return the arguments for sampling. With a drafter MLX-VLM drops our sampler, so its own has to be enough."""
        sampling = completion.sampling
        needs_ours = completion.schema or sampling.abilities()
        if self._drafter is not None and not needs_ours:
            own = {name: getattr(sampling, name) for name in ("temperature", "top_p", "top_k")}
            return {**own, "seed": short_seed(sampling.seed), "draft_model": self._drafter, "draft_kind": "mtp"}
        if self._drafter is not None:
            completion.usage.warnings.append("On MLX, mtp does not apply with a schema, min_p, penalties or a bias.")
        return {"temperature": 0, "logits_processors": [MlxSampler(completion, self._vocabulary)]}

    def _generate_together(self, rows: list[TokenRow]) -> None:
        most = rows[0].completion.room.rows
        shares = _share_a_start(rows)
        self._checkpoint_before_the_question(rows)
        generator = BatchGenerator(
            self._model.language_model,
            self._processor,
            sampler=lambda scores: scores.argmax(axis=-1),
            compute_logprobs=False,
            completion_batch_size=2 * most,  # MLX-VLM reads new prompts only while it has room for a full set
            prefill_batch_size=most,
            apc_manager=self._prefixes if shares else None,
        )
        with contextlib.closing(generator):
            # Rows that share a start wait until the first has read it, and then find it among the prefixes.
            first = rows[:1] if shares else rows
            later = rows[len(first) :]
            running = {self._insert(generator, row): row for row in first}
            while running and generator.has_work:
                self._step(generator, running)
                if rows[0].count or rows[0].ended:
                    arrivals = later or self._admitted([*running.values()])
                    running |= {self._insert(generator, row): row for row in arrivals}
                    later = []

    def _admitted(self, running: list[TokenRow]) -> list[TokenRow]:
        if not running:
            return []
        arrivals = [row for row in self._scheduler.admit([*running]) if isinstance(row, TokenRow)]
        for row in arrivals:
            row.completion.usage.details["batch_size"] = len(running) + len(arrivals)
        return arrivals

    def _step(self, generator: BatchGenerator, running: dict[int, TokenRow]) -> None:
        prompts, responses = generator.next()
        for prompt in prompts:
            if prompt.uid in running:
                running[prompt.uid].completion.usage.cached_tokens = prompt.cached_tokens
        for response in responses:
            if member := running.get(response.uid):
                member.add(response.token)
                if response.finish_reason:
                    running.pop(response.uid).finish(response.finish_reason)
        unwanted = [uid for uid, row in running.items() if not row.wanted]
        for uid in unwanted:
            generator.remove(uid)
            running.pop(uid).finish("stop")

    def _insert(self, generator: BatchGenerator, row: TokenRow) -> int:
        completion = row.completion
        inputs = self._encode(row.completion.prompt)
        ids = inputs.pop("input_ids", None)
        pixels = inputs.pop("pixel_values", None)
        mask = inputs.pop("attention_mask", None)
        embedded = self._model.get_input_embeddings(ids, pixels, mask=mask, **inputs)
        mx.eval(embedded.inputs_embeds)
        completion.usage.input_tokens = embedded.inputs_embeds.shape[1]
        completion.usage.cached_tokens = 0
        embeddings = {key: value for key, value in embedded.to_dict().items() if value is not None}
        arguments = {**inputs, **embeddings}
        # By itself MLX-VLM would key the prefixes by the whole prompt's embeddings, which no two share.
        arguments["_apc_semantic_hash"] = self._prefix_key(completion.prompt)
        prompt = np.asarray(ids).tolist()
        processors = [MlxSampler(completion, self._vocabulary)]
        uids = generator.insert(prompt, completion.sampling.max_new_tokens, [arguments], [processors])
        return int(uids[0])

    def _prefix_key(self, prompt: Prompt) -> int:
        """Return a prompt's key among the prefixes.

        For text it is the key that MLX-VLM gives a prompt that runs alone, so that batched and single prompts find each
        other's guide.
        """
        if prompt.media:
            return hash(prompt.media) % 2**63
        return int(semantic_extra_hash(image_hash=hash_image_payload(), model=self._model, processor=self._processor))


def _note_acceptance(drafter: Any, completion: Completion) -> None:
    if drafter is None:
        return
    if drafted := sum(drafter.draft_lens):
        completion.usage.details["draft_acceptance"] = round(sum(drafter.accept_lens) / drafted, 3)


def _share_a_start(rows: list[TokenRow]) -> bool:
    first = rows[0].completion.prompt
    second = rows[1].completion.prompt
    if first.media != second.media:
        return False
    return bool(first.media) or shared_length(first.text, second.text) >= _WORTH_SHARING


def _as_array(value: object) -> object:
    with contextlib.suppress(ValueError, TypeError, RuntimeError):  # such as a list of arrays of different sizes
        return value if isinstance(value, mx.array) else mx.array(np.asarray(value))
    return value


load = MlxVlm
