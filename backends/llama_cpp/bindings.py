"""The `llama-cpp-python` engine: GGUF models on a build that the user already has."""

import codecs
import contextlib
import ctypes
import functools
import io
import threading
from collections.abc import Callable, Generator, Iterator

import llama_cpp
import numpy as np
from llama_cpp import mtmd_cpp
from PIL import Image as Pillow

from ...core.errors import EngineError, UnsupportedError
from ...core.values import Image, LoadSpec
from ...models.gguf import read_header
from ..chat.constraint import Constraint
from ..chat.scheduler import Row, Scheduler
from ..chat.template import ChatTemplate, Prompt
from ..engine import (
    ChatEngine,
    Completion,
    Fragment,
    Gpu,
    Support,
    cpu_threads,
    shared_length,
    short_seed,
    token_biases,
)
from .server import PENALTY_WINDOW

_MARKER = "<__media__>"
_PREFILL_STEP = 256
_ENDING = 32  # tokens at a prompt's end, where a second question is likely to differ
_ENDING_STEP = 16


def probe() -> Support:
    if not hasattr(mtmd_cpp.mtmd_input_text, "text_len"):
        raise ImportError(f"llama-cpp-python {llama_cpp.__version__} is too old")
    # The build does not say which maker's GPU it is for.
    gpus = [Gpu("any", "", 0)] if llama_cpp.llama_supports_gpu_offload() else []
    return Support(f"llama-cpp-python {llama_cpp.__version__}", gpus)


class LlamaCppPython(ChatEngine):
    def __init__(self, spec: LoadSpec) -> None:
        on_gpu = spec.device.kind != "cpu"
        try:
            self._llama = llama_cpp.Llama(
                spec.path,
                n_ctx=spec.context,
                n_gpu_layers=spec.gpu_layers,
                n_threads=cpu_threads(),
                n_threads_batch=cpu_threads(),
                flash_attn=True,
                op_offload=on_gpu,
                swa_full=False,
                lora_path=spec.lora or None,
                lora_scale=spec.lora_strength,
                verbose=True,  # the reason for a failure is only in the log
            )
        except ValueError as error:
            raise EngineError(f"llama-cpp-python could not load {spec.label}. It may need a newer build.") from error
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._llama.model)
        self._projector = self._load_projector(spec) if spec.projector else None
        with open(spec.path, "rb") as file:
            header = read_header(file.read, spec.label)
        self.template = ChatTemplate.from_gguf(header, _MARKER)
        self._own_start = header.bos_token if self._llama.tokenize(b"") else ""
        self._cached: list[int] = []
        self._splitting = threading.Lock()
        self._scheduler: Scheduler[Row] = Scheduler(lambda rows: self._generate(rows[0]))

    def _load_projector(self, spec: LoadSpec) -> object:
        params = mtmd_cpp.mtmd_context_params_default()
        params.use_gpu = spec.device.kind != "cpu"
        params.n_threads = cpu_threads()
        params.warmup = False
        params.image_min_tokens = spec.min_image_tokens or -1
        params.image_max_tokens = spec.max_image_tokens or -1
        projector = mtmd_cpp.mtmd_init_from_file(spec.projector.encode(), self._llama.model, params)
        if not projector:
            raise EngineError(f"llama-cpp-python could not load the projector of {spec.label}.")
        return projector

    def serve(self, in_flight: Callable[[], int]) -> None:
        self._scheduler.serve(in_flight)

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        return self._scheduler.submit(Row(completion))

    def count(self, prompt: Prompt) -> int:
        if not prompt.media:
            return len(self._prompt_tokens(prompt))
        with self._chunks(prompt) as chunks:
            return int(mtmd_cpp.mtmd_helper_get_n_tokens(chunks))

    def _tokenize(self, text: str) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=True))

    def _prompt_tokens(self, prompt: Prompt) -> list[int]:
        return list(self._llama.tokenize(prompt.text.removeprefix(self._own_start).encode(), special=True))

    @contextlib.contextmanager
    def _chunks(self, prompt: Prompt) -> Iterator[object]:
        with contextlib.ExitStack() as cleanup:
            bitmaps = []
            for image in prompt.media:
                if not isinstance(image, Image):
                    raise UnsupportedError("llama-cpp-python takes no audio. Choose the llama.cpp engine.")
                pixels = Pillow.open(io.BytesIO(image.png)).tobytes()
                data = (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels)
                bitmaps.append(mtmd_cpp.mtmd_bitmap_init(image.width, image.height, data))
                cleanup.callback(mtmd_cpp.mtmd_bitmap_free, bitmaps[-1])
            chunks = mtmd_cpp.mtmd_input_chunks_init()
            cleanup.callback(mtmd_cpp.mtmd_input_chunks_free, chunks)
            encoded = prompt.text.removeprefix(self._own_start).encode()
            add_special = True
            parse_special = True
            text = mtmd_cpp.mtmd_input_text(encoded, len(encoded), add_special, parse_special)
            array = (mtmd_cpp.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
            with self._splitting:
                if mtmd_cpp.mtmd_tokenize(self._projector, chunks, ctypes.byref(text), array, len(bitmaps)):
                    raise EngineError("llama-cpp-python could not prepare the images.")
            yield chunks

    def _generate(self, row: Row) -> None:
        completion = row.completion
        constraint = Constraint(self._guidance_tokens, completion.schema) if completion.schema else None
        marks = map(self._tokenize, (*self.template.kept_tokens, *completion.prompt.call_tokens))
        kept = {tokens[0] for tokens in marks if len(tokens) == 1}
        with self._sampler(completion) as sampler:
            if completion.prompt.media:
                self._prefill_media(row)
            else:
                self._prefill_text(row)
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            for count in range(1, completion.sampling.max_new_tokens + 1):
                if not row.wanted:
                    return None
                if constraint:
                    self._mask_logits(constraint)
                token = llama_cpp.llama_sampler_sample(sampler, self._llama.ctx, -1)
                if llama_cpp.llama_vocab_is_eog(self._vocabulary, token):
                    row.send("", count)
                    return row.finish("stop")
                piece = self._llama.detokenize([token], special=token in kept)
                row.send(decoder.decode(piece), count)
                if constraint:
                    constraint.accept(token)
                self._llama.eval([token])
        row.finish("length")

    def _mask_logits(self, constraint: Constraint) -> None:
        """Forbid tokens by writing into llama.cpp's own logits, which its sampler reads next."""
        pointer = llama_cpp.llama_get_logits_ith(self._llama.ctx, -1)
        logits = np.ctypeslib.as_array(pointer, [self._llama.n_vocab()])
        logits[constraint.forbidden(len(logits))] = -np.inf

    def _forget_from(self, position: int) -> int:
        """Cut the cache back to a position, and return the position that it now has.

        A recurrent or sliding cache cannot always go back, and then starts again at 0.
        """
        memory = llama_cpp.llama_get_memory(self._llama.ctx)
        whole = llama_cpp.llama_memory_seq_pos_min(memory, 0) == 0
        went_back = position and whole and llama_cpp.llama_memory_seq_rm(memory, -1, position, -1)
        if not went_back:
            clear_data = False  # forgetting the positions is enough
            llama_cpp.llama_memory_clear(memory, clear_data)
            position = 0
        self._llama.n_tokens = position
        self._cached = self._cached[:position]
        return position

    def _prefill_text(self, row: Row) -> None:
        tokens = self._prompt_tokens(row.completion.prompt)
        usage = row.completion.usage
        shared = shared_length(self._cached, tokens[:-1])
        # Only whole steps are reused, so that a repeated prompt is computed exactly as it was the first time.
        ending = max(len(tokens) - _ENDING, 0)
        steps = [*range(0, ending, _PREFILL_STEP), *range(ending, len(tokens), _ENDING_STEP)]
        start = self._forget_from(max(step for step in steps if step <= shared))
        usage.input_tokens = len(tokens)
        usage.cached_tokens = start
        later_steps = [step for step in steps if step > start]
        for end in (*later_steps, len(tokens)):
            if not row.wanted:
                return
            row.completion.prefilled(len(self._cached), len(tokens))
            self._llama.eval(tokens[len(self._cached) : end])
            self._cached = tokens[:end]

    def _prefill_media(self, row: Row) -> None:
        usage = row.completion.usage
        position = llama_cpp.llama_pos(self._forget_from(0))
        with self._chunks(row.completion.prompt) as chunks:
            usage.input_tokens = mtmd_cpp.mtmd_helper_get_n_tokens(chunks)
            usage.cached_tokens = 0
            count = mtmd_cpp.mtmd_input_chunks_size(chunks)
            for index in range(count):
                if not row.wanted:
                    return
                row.completion.prefilled(index, count)
                chunk = mtmd_cpp.mtmd_input_chunks_get(chunks, index)
                last = index == count - 1
                arguments = (self._llama.ctx, chunk, position, 0, self._llama.n_batch, last, ctypes.byref(position))
                if mtmd_cpp.mtmd_helper_eval_chunk_single(self._projector, *arguments):
                    raise EngineError("llama-cpp-python could not read the images.")
        self._llama.n_tokens = position.value

    @contextlib.contextmanager
    def _sampler(self, completion: Completion) -> Iterator[object]:
        sampling = completion.sampling
        size = self._llama.n_vocab()
        by_token = token_biases(sampling, self._tokenize, size)
        biases = [llama_cpp.llama_logit_bias(token, bias) for token, bias in by_token.items()]
        bias_array = (llama_cpp.llama_logit_bias * len(biases))(*biases)
        penalties = (sampling.repetition_penalty, sampling.frequency_penalty, sampling.presence_penalty)
        steps = [
            llama_cpp.llama_sampler_init_logit_bias(size, len(biases), bias_array),
            llama_cpp.llama_sampler_init_penalties(size, PENALTY_WINDOW, *penalties),
            llama_cpp.llama_sampler_init_top_k(sampling.top_k if sampling.temperature else 1),
            llama_cpp.llama_sampler_init_temp(sampling.temperature),
            llama_cpp.llama_sampler_init_top_p(sampling.top_p, 1),
            llama_cpp.llama_sampler_init_min_p(sampling.min_p, 1),
            llama_cpp.llama_sampler_init_dist(short_seed(sampling.seed)),
        ]
        chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        for step in steps:
            llama_cpp.llama_sampler_chain_add(chain, step)
        try:
            yield chain
        finally:
            llama_cpp.llama_sampler_free(chain)

    @functools.cached_property
    def _guidance_tokens(self) -> object:
        # llguidance stands in for llama-cpp-python's own schema converter, which ignores bounds on numbers.
        from llguidance.llamacpp import lltokenizer_from_vocab

        return lltokenizer_from_vocab(self._vocabulary)


load = LlamaCppPython
