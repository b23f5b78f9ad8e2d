"""The `vllm` engine: vLLM's OpenAI server, started beside us in vLLM's own environment."""

import contextlib
import importlib.util
import io
import json
import math
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

from tokenizers.decoders import DecodeStream

from ...core.values import Image, LoadSpec, Media, Video
from ...models.shapes import shape_of_config
from ..chat.answers import Chances, Weights
from ..chat.processors import MediaInputs, paired, side_limit, timing
from ..chat.template import ChatTemplate, Prompt
from ..chat.vocabulary import Vocabulary, end_tokens
from ..engine import LIKELIEST_TOKENS, ChatEngine, Completion, Fragment, Gpu, Scoring, Support, token_biases
from ..http.client import Reply, ServerClient, ServerError, exit_error, explained, free_port, wait_until_healthy
from ..http.openai import chat_options, content_part, read_chunk, read_steps
from .arguments import ADAPTER, ENTRY, MODEL, server_arguments, server_environment


def probe() -> Support:
    if not importlib.util.find_spec("vllm"):
        raise ModuleNotFoundError("No module named 'vllm'")
    import torch
    import vllm

    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    # vLLM hands architectures that it lacks to Transformers, so it has no list of its own.
    return Support(f"vllm {vllm.__version__}", [Gpu("cuda", card.name, card.total_memory) for card in cards])


class _VllmMedia(MediaInputs):
    def tile_options(self, side: int, tile: int) -> dict[str, object]:
        """Bound the tiles by size: vLLM counts them by itself, and dies if `do_resize` makes its count wrong."""
        side = min(side // tile * tile, self.processor.image_processor.size["longest_edge"])
        return {"size": {"longest_edge": side}} if side > tile else {"do_image_splitting": False}


class Vllm(ChatEngine):
    def __init__(self, spec: LoadSpec) -> None:
        folder = Path(spec.path)
        port = free_port()
        key = secrets.token_hex(24)
        config = json.loads((folder / "config.json").read_bytes())
        context = shape_of_config(config).context
        adapter = _scaled_adapter(spec) if spec.lora else None
        arguments = server_arguments(spec, port, context, adapter)
        self._process = subprocess.Popen(
            [sys.executable, "-m", ENTRY, *arguments], env=server_environment(spec, key), cwd=tempfile.gettempdir()
        )
        self._spec = spec
        self._client = ServerClient(f"http://127.0.0.1:{port}", key)

        import transformers

        self.template = ChatTemplate.from_folder(folder)
        self.template.several_videos = False  # a request has room for the timing of only one
        processor = transformers.AutoProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        tokenizer = getattr(processor, "tokenizer", processor)
        self._vocabulary = Vocabulary(tokenizer, self.template, end_tokens(folder))
        self._has_processor = processor is not tokenizer
        self._media = _VllmMedia(processor, spec)
        self.warnings = self._media.warnings()
        wait_until_healthy(self._client, self._process, "vLLM")

    def serve(self, in_flight: Callable[[], int]) -> None:
        raise exit_error(self._process, "vLLM")

    def count(self, prompt: Prompt) -> int:
        def with_media() -> int:
            arguments = self._media.arguments([prompt])
            encoded = self._media.processor(**arguments, add_special_tokens=self._adds_start(prompt))
            return len(encoded["input_ids"][0])

        return self._vocabulary.count(prompt, with_media)

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        usage = completion.usage
        stream = DecodeStream(skip_special_tokens=False)
        count = 0
        usage.input_tokens = self.count(completion.prompt)
        usage.cached_tokens = 0
        usage.details["vllm_mode"] = "throughput" if self._spec.compiled else "eager"
        completion.prefilled(0, 1)
        chunks = self._client.stream("/v1/chat/completions", self._body(completion), completion.abort)
        finished = False
        with explained("vLLM"), contextlib.closing(chunks):
            for chunk in chunks:
                choice = read_chunk(chunk, usage)
                if choice.get("finish_reason") in ("stop", "length"):
                    finished = True
                for token in choice.get("token_ids") or ():
                    count += 1
                    yield Fragment(self._vocabulary.text_of(stream, token, completion.prompt), count)
            if not finished:
                raise ServerError(0, {"message": "the answer broke off"})

    def score(self, scoring: Scoring) -> list[Weights]:
        completion = scoring.completion
        completion.usage.details["vllm_mode"] = "throughput" if self._spec.compiled else "eager"
        asking = {"logprobs": True, "top_logprobs": LIKELIEST_TOKENS, "return_tokens_as_token_ids": True}

        def look(prompt: Prompt) -> Chances:
            completion.prefilled(0, 1)
            body = {**self._body(replace(completion, prompt=prompt)), **asking}
            chunks = self._client.stream("/v1/chat/completions", body, completion.abort)
            steps = read_steps(chunks, completion.usage)
            if not steps:
                raise ServerError(0, {"message": "the answer broke off"})
            return self._vocabulary.chances(
                (int(entry["token"].removeprefix("token_id:")), math.exp(entry["logprob"]))
                for entry in steps[0]["top_logprobs"]
            )

        with explained("vLLM"):
            return scoring.by_looking(look)

    def _adds_start(self, prompt: Prompt) -> bool:
        return self._has_processor and self._vocabulary.lacks_start(prompt.text)

    def _body(self, completion: Completion) -> Reply:
        prompt = completion.prompt
        vocabulary = self._vocabulary
        media = [self._bounded(part) for part in prompt.media]
        body = {
            **chat_options(completion),
            "model": ADAPTER if self._spec.lora else MODEL,
            "messages": [{"role": "user", "content": [*map(content_part, media), {"type": "text", "text": ""}]}],
            "chat_template_kwargs": {"rendered_prompt": prompt.text},
            "add_special_tokens": self._adds_start(prompt),
            "return_token_ids": True,
            "stop_token_ids": sorted(vocabulary.ends),
            "logit_bias": token_biases(completion.sampling, vocabulary.encode, vocabulary.size) or None,
        }
        if side := side_limit(prompt):
            body["mm_processor_kwargs"] = self._media.image_options(side)
        for part in media:
            if isinstance(part, Video):
                body["media_io_kwargs"] = {"video": {**timing(part), "num_frames": -1, "do_sample_frames": False}}
        return body

    def _bounded(self, media: Media) -> Media:
        if isinstance(media, Video):
            return paired(media)
        if not isinstance(media, Image):
            return media
        picture = self._media.picture(media)
        if picture.size == (media.width, media.height):
            return media
        encoded = io.BytesIO()
        picture.save(encoded, "PNG", compress_level=1)
        return replace(media, png=encoded.getvalue())


def _scaled_adapter(spec: LoadSpec) -> tuple[str, int]:
    """Return the adapter's folder and rank. vLLM has no strength for one, so it gets a view with alpha scaled."""
    source = Path(spec.lora)
    config = json.loads((source / "adapter_config.json").read_bytes())
    rank = config["r"]
    if spec.lora_strength == 1:
        return spec.lora, rank
    view = Path(tempfile.mkdtemp(prefix="resident-llm-adapter-"))
    scaled = {**config, "lora_alpha": config["lora_alpha"] * spec.lora_strength}
    (view / "adapter_config.json").write_text(json.dumps(scaled))
    (view / "adapter_model.safetensors").symlink_to(source / "adapter_model.safetensors")
    return str(view), rank


load = Vllm
