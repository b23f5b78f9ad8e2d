"""A Transformers tokenizer, as the engines that work on token ids need it."""

import functools
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers.decoders import DecodeStream

from ...core.errors import UnsupportedError
from ..engine import Completion, Scoring, shared_length
from .answers import Chances, Weights, summed
from .constraint import Constraint
from .processors import media_shape
from .scheduler import Row
from .template import ChatTemplate, Prompt

if TYPE_CHECKING:
    from llguidance import LLTokenizer
    from transformers import PreTrainedTokenizerFast


_OPEN_END = 2  # tokens at a prompt's end, which may merge with what is written after it


def end_tokens(folder: Path) -> list[object]:
    files = (folder / name for name in ("generation_config.json", "config.json"))
    return [json.loads(file.read_bytes()).get("eos_token_id") for file in files if file.is_file()]


def _flattened(end_ids: Iterable[object]) -> Iterator[object]:
    """Yield each end token's id. A config names one, or a list of them."""
    for entry in end_ids:
        if isinstance(entry, list):
            yield from entry
        else:
            yield entry


class Vocabulary:
    def __init__(self, tokenizer: "PreTrainedTokenizerFast", template: ChatTemplate, end_ids: Iterable[object]) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UnsupportedError("This model has no tokenizer.json. Choose a build that has one, or a GGUF.")
        self.tokenizer = tokenizer
        self.size = len(tokenizer)
        self._media_tokens: dict[object, int] = {}
        self.lock = threading.RLock()  # a tokenizer changes its own padding settings as it is called
        self._decoder = type(tokenizer.backend_tokenizer).from_str(tokenizer.backend_tokenizer.to_str())
        listed = list(_flattened(end_ids))
        turn_end = self.encode(template.turn_end)[:1] if template.turn_end else []
        self.ends = {token for token in (tokenizer.eos_token_id, *listed, *turn_end) if isinstance(token, int)}
        added = tokenizer.added_tokens_decoder.items()
        self._hidden = {
            token: entry.content
            for token, entry in added
            if entry.special and entry.content not in template.kept_tokens
        }

    def encode(self, text: str) -> list[int]:
        with self.lock:
            return list(self.tokenizer.encode(text, add_special_tokens=False))

    def count(self, prompt: Prompt, with_media: Callable[[], int]) -> int:
        """Count a prompt's tokens. `with_media` runs the processor, so what media adds is remembered by its shape."""
        tokens = len(self.encode(prompt.text))
        shapes = tuple(map(media_shape, prompt.media))
        with self.lock:
            if shapes and shapes not in self._media_tokens:
                self._media_tokens[shapes] = with_media() - tokens
        return tokens + self._media_tokens.get(shapes, 0)

    def tokens_before_question(self, prompt: Prompt, total: int) -> int:
        """Count the tokens before the question, from the end, since media makes the start longer than its text."""
        return max(total - len(self.encode(prompt.text[prompt.question_at :])), 0)

    def lacks_start(self, text: str) -> bool:
        """Whether the template wrote no start token. As in `apply_chat_template`, a processor adds one only then."""
        return not text.startswith(self.tokenizer.bos_token or "\0")

    def text_of(self, stream: DecodeStream, token: int, prompt: Prompt) -> str:
        """Return the text that a token adds: none for a hidden token, or until a character is whole."""
        is_hidden = token in self._hidden and self._hidden[token] not in prompt.call_tokens
        if is_hidden or token in self.ends:
            return ""
        return stream.step(self._decoder, token) or ""

    def chances(self, tokens: Iterable[tuple[int, float]]) -> Chances:
        """Key the chances by each token's bytes. A model may have more logits than its tokenizer has tokens."""
        return summed(
            (self._guidance_tokens.decode_bytes([token]), chance) for token, chance in tokens if token < self.size
        )

    def constraint(self, schema: str | None) -> Constraint | None:
        return Constraint(self._guidance_tokens, schema) if schema else None

    @functools.cached_property
    def _guidance_tokens(self) -> "LLTokenizer":
        from llguidance import LLTokenizer

        return LLTokenizer(self._decoder.to_str(), eos_token=sorted(self.ends))


class TokenRow(Row):
    """Turns an engine's token ids into pieces of text, and knows when the answer is over."""

    def __init__(self, completion: Completion, vocabulary: Vocabulary) -> None:
        super().__init__(completion)
        self._vocabulary = vocabulary
        self._stream = DecodeStream(skip_special_tokens=False)
        self.count = 0

    def add(self, token: int) -> None:
        if self.ended:
            return
        self.count += 1
        self.send(self._vocabulary.text_of(self._stream, token, self.completion.prompt), self.count)
        if token in self._vocabulary.ends:
            self.finish("stop")
        elif self.count == self.completion.sampling.max_new_tokens:
            self.finish("length")


class ScoreRow(Row):
    """A scoring, as what its prompts share and a tail of tokens for each."""

    def __init__(self, scoring: Scoring, vocabulary: Vocabulary) -> None:
        super().__init__(scoring.completion)
        self.scoring = scoring
        self._vocabulary = vocabulary
        encoded = [vocabulary.encode(prompt.text) for prompt in scoring.prompts]
        self._shared = min(shared_length(encoded[0], tokens[:-_OPEN_END]) for tokens in encoded)
        self.tails = [tokens[self._shared :] for tokens in encoded]
        self.weights: list[Weights] = []

    def tail(self, question: int, written: str) -> list[int]:
        return self._vocabulary.encode(self.scoring.prompts[question].text + written)[self._shared :]

    def count_input(self) -> None:
        """Work out the usage of all the prompts from the count of the first, which includes its media."""
        usage = self.completion.usage
        shared = (usage.input_tokens or 0) - len(self.tails[0])
        usage.input_tokens = sum(shared + len(tail) for tail in self.tails)
        usage.cached_tokens = shared * (len(self.tails) - 1)

    def answer(self, weights: Sequence[Weights]) -> None:
        self.weights = list(weights)
        self.finish("stop")
