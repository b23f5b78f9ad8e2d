"""Has a text encoder continue a prompt, in ComfyUI's own process. It loads itself, and gives its answer at the end."""

import io
from collections.abc import Generator
from typing import Any

from comfy import memory_management, model_management
from PIL import Image as Pillow

from ...backends.chat.template import Prompt
from ...backends.engine import ChatEngine, Completion, Fragment
from ...core.errors import UnsupportedError
from ...core.options import Sampling
from ...core.values import Image, Media
from ...llm_reasoning import THINK
from ..sockets import as_batch
from .families import IMAGE_MARKER, writer_in

_Token = tuple[Any, float]  # an id or a picture, and a weight


def clean_up_after_a_model() -> None:
    """Does what ComfyUI's executor does after a node. Without it, a second `generate` replays stale CUDA graphs."""
    if memory_management.aimdo_enabled:
        from comfy import model_prefetch
        from comfy_aimdo import model_vbar

        model_management.reset_cast_buffers()
        model_prefetch.cleanup_prefetch_queues()
        model_vbar.vbars_reset_watermark_limits()


class EncoderEngine(ChatEngine):
    continues = False
    follows_schemas = False

    def __init__(self, clip: Any) -> None:
        self._clip = clip
        self.writer = writer_in(clip)
        self.template = self.writer.family.template()

    def count(self, prompt: Prompt) -> int:
        """Counts a prompt's tokens. A picture counts as one, since only the model knows its tokens."""
        return len(self._tokens(prompt))

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        tokens = self._tokens(completion.prompt)
        completion.usage.input_tokens = len(tokens)
        completion.waiting_for(f"the text encoder {self.writer.name}")
        try:
            written = self._generate(tokens, completion.sampling)
        finally:
            clean_up_after_a_model()
        if written[-1] not in self.writer.model.transformer.model.config.stop_tokens:
            completion.usage.finish_reason = "length"
        # ComfyUI's Gemma 2 writes on past the end of its turn.
        text = self._clip.decode(written).partition("<end_of_turn>")[0]
        form = self.template.reasoning or THINK  # ComfyUI gives Gemma 4's thoughts in Qwen's tags
        yield Fragment(text.replace(THINK.opening, form.opening).replace(THINK.closing, form.closing), len(written))

    def _generate(self, tokens: list[_Token], sampling: Sampling) -> Any:
        return self._clip.generate(
            {self.writer.name: [tokens]},
            do_sample=sampling.temperature > 0,
            max_length=sampling.max_new_tokens,
            temperature=sampling.temperature,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
            min_p=sampling.min_p,
            repetition_penalty=sampling.repetition_penalty,
            presence_penalty=sampling.presence_penalty,
            seed=sampling.seed,
        )

    def _tokens(self, prompt: Prompt) -> list[_Token]:
        """Tokenizes a picture at a time, since ComfyUI's tokenizers take several only as a batch of one size."""
        *before_pictures, rest = prompt.text.split(IMAGE_MARKER)
        stretches = [self._with_picture(text, part) for text, part in zip(before_pictures, prompt.media, strict=True)]
        first, *later = [*stretches, self._tokenized(rest)]
        start = self.writer.model.special_tokens.get("start")
        return first + [token for stretch in later for token in stretch if token[0] != start]

    def _with_picture(self, text: str, media: Media) -> list[_Token]:
        writer = self.writer
        tokens = []
        if isinstance(media, Image) and hasattr(writer.model.transformer, "preprocess_embed"):
            picture = as_batch([Pillow.open(io.BytesIO(media.png)).convert("RGB")])
            tokens = self._tokenized(text + writer.family.image, picture)
        if not any(isinstance(token, dict) for token, _ in tokens):
            sense = "see pictures" if isinstance(media, Image) else "be given sound"
            raise UnsupportedError(
                f"The text encoder {writer.name} cannot {sense}. Disconnect clip to use the node's own model."
            )
        return tokens

    def _tokenized(self, text: str, picture: object = None) -> list[_Token]:
        # Each family has its own way to leave its template off. `thinking` keeps Qwen's from adding a thought.
        plain = {"skip_template": True, "llama_template": "{}", "thinking": True, "min_length": 1}
        [tokens] = next(iter(self._clip.tokenize(text, image=picture, **plain).values()))
        padding = self.writer.model.special_tokens["pad"]
        return [token for token in tokens if token[0] != padding]
