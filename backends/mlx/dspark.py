"""The `mlx-dspark` engine: speculative decoding of text on Apple Silicon."""

from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import mlx_dspark
from mlx_dspark.calibrate import static_cap
from mlx_dspark.dflash_model import DFlashCtxWindow
from mlx_dspark.generate import StopStreaming
from mlx_dspark.load import REGISTRY, lookup_drafts_default
from mlx_dspark.prefix_cache import PrefixCache

from ...core.errors import StoppedError
from ...core.values import LoadSpec
from ..chat.scheduler import Scheduler
from ..chat.template import ChatTemplate, Prompt
from ..chat.vocabulary import TokenRow, Vocabulary, end_tokens
from ..engine import ChatEngine, Completion, Fragment, Support
from .common import materialise, mlx_support, select_device


def probe() -> Support:
    def modes(entry: dict[str, str]) -> dict[str, str]:
        best_first = [entry.get("mode", "dspark"), "dspark", "dflash"]
        return {mode: entry[mode] for mode in best_first if entry.get(mode)}

    support = mlx_support("mlx-dspark")
    # mlx-dspark also runs mlx-lm's architectures and some of its own, and cannot list them.
    return replace(support, architectures=None, drafters={entry["id"]: modes(entry) for entry in REGISTRY})


class _TokenRelay:
    """Stands in for the tokenizer. The library streams only text; its detokenizer is where the tokens show."""

    def __init__(self, row: TokenRow, vocabulary: Vocabulary) -> None:
        self._row = row
        self.detokenizer = self
        self.text = ""
        self.eos_token_ids = vocabulary.ends
        self.convert_tokens_to_ids = vocabulary.tokenizer.convert_tokens_to_ids
        self.unk_token_id = vocabulary.tokenizer.unk_token_id
        self.drafted = 0
        self.accepted = 0

    def add_token(self, token: int) -> None:
        self._row.add(token)  # the row drops what a round makes past max_new_tokens
        self.text += "."

    def finalize(self) -> None:
        pass

    def decode(self, tokens: list[int]) -> str:
        return ""

    def on_text(self, text: str) -> None:
        if not self._row.wanted:
            raise StopStreaming

    def on_round(self, drafted: int, accepted: int, **more: object) -> None:
        self.drafted += drafted
        self.accepted += accepted
        if self.drafted:
            self._row.completion.usage.details["draft_acceptance"] = round(self.accepted / self.drafted, 3)

    def on_prefill_chunk(self, *progress: object) -> None:
        if not self._row.wanted:
            raise StoppedError("Stopped.")
        self._row.completion.prefilled(0, 1)


class MlxDspark(ChatEngine):
    follows_schemas = False

    def __init__(self, spec: LoadSpec) -> None:
        select_device(spec)
        self.template = ChatTemplate.from_folder(Path(spec.path))
        self._mode = spec.speculative
        if spec.drafter:
            load_pair = mlx_dspark.load_pair if self._mode == "dspark" else mlx_dspark.load_dflash_pair
            self._target, tokenizer, self._drafter, _ = load_pair(spec.path, drafter=spec.drafter)
            materialise(self._drafter, spec)
        else:
            self._target, tokenizer = mlx_dspark.load_target(spec.path)
            self._drafter = None
        materialise(self._target.model, spec)
        self._tuning = self._tuned(spec)
        self._vocabulary = Vocabulary(tokenizer, self.template, end_tokens(Path(spec.path)))
        make_drafter_cache = self._drafter_cache if self._drafter else None
        # The cache keeps snapshots, since recurrent layers and DFlash's cache cannot be wound back.
        self._prefixes = PrefixCache(self._target.make_cache, make_drafter_cache, slots=1, checkpoint=True)
        self._scheduler: Scheduler[TokenRow] = Scheduler(lambda rows: self._generate(rows[0]))

    def _tuned(self, spec: LoadSpec) -> dict[str, object]:
        """Tune drafting as the library's own command does. The best draft length is measured once, and remembered."""
        if not self._drafter:
            return {}
        # The library knows a model by the last part of its name, and for our folders that would be a commit.
        target = spec.label
        drafter = "-".join(Path(spec.drafter).parts[-2:])
        whole_block = max(getattr(self._drafter.config, "block_size", 2) - 1, 1)
        cap = static_cap(
            self._target,
            self._drafter,
            mode=self._mode,
            target_repo=f"{target}-{spec.precision}",
            drafter_repo=drafter,
            fallback=2 if self._mode == "dspark" else whole_block,
        )
        if self._mode == "dspark":
            return {"max_draft_tokens": cap, "lookup_drafts": lookup_drafts_default(target)}
        return {"max_draft_tokens": cap}

    def serve(self, in_flight: Callable[[], int]) -> None:
        self._scheduler.serve(in_flight)

    def count(self, prompt: Prompt) -> int:
        return len(self._vocabulary.encode(prompt.text))

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        return self._scheduler.submit(TokenRow(completion, self._vocabulary))

    def _generate(self, row: TokenRow) -> None:
        completion = row.completion
        sampling = completion.sampling
        ids = self._vocabulary.encode(completion.prompt.text)
        relay = _TokenRelay(row, self._vocabulary)
        generate = {
            "off": mlx_dspark.greedy_generate,
            "lookup": mlx_dspark.lookup_generate,
            "dspark": mlx_dspark.speculative_generate,
            "dflash": mlx_dspark.dflash_generate,
        }[self._mode]
        cache, drafter_cache, reused = self._prefixes.acquire(ids)
        completion.usage.input_tokens = len(ids)
        completion.usage.cached_tokens = reused
        shared = self._vocabulary.tokens_before_question(completion.prompt, len(ids))

        def keep_prefix(cache: object, drafter_cache: object, position: int) -> None:
            if position == shared:
                self._prefixes.checkpoint(cache, drafter_cache, position, ids)

        arguments = [self._target, relay]
        drafting = {}
        if self._drafter:
            arguments.append(self._drafter)
            drafting["ctx_caches"] = drafter_cache
        generate(
            *arguments,
            prompt_ids=ids,
            cache=cache,
            reuse_len=reused,
            **drafting,
            **self._tuning,
            prefill_marks=[shared],
            on_prefill=keep_prefix,
            max_new_tokens=sampling.max_new_tokens,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=sampling.top_k,
            seed=sampling.seed,
            on_text=relay.on_text,
            on_round=relay.on_round,
            on_prefill_chunk=relay.on_prefill_chunk,
        )
        row.add(min(self._vocabulary.ends))  # the library keeps the end token to itself
        mx.clear_cache()

    def _drafter_cache(self) -> object:
        if self._mode == "dspark":
            return self._drafter.make_ctx_cache()
        config = self._drafter.config
        only_sliding = config.sliding_window and set(config.layer_types) == {"sliding_attention"}
        return [DFlashCtxWindow(config.sliding_window - 1 if only_sliding else None)]


load = MlxDspark
