"""Whisper on Transformers: windows of speech, in batches, to words with their times."""

import gc
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from ...core.errors import InputError, UnsupportedError
from ...core.events import Heard, Json
from ...core.repetition import before_loop
from ...core.values import LoadSpec, Room, Spoken, Transcribe
from ...media.sound import RATE
from ...models.shapes import WHISPER_WINDOW_TOKENS
from ..chat.processors import samples
from ..engine import Abort, SpeechEngine
from .alignment import FRAME_SECONDS, starts_of_tokens
from .loading import OWN_FILES_ONLY, load_model
from .whole_batches import BatchMember, WholeBatches

_TEMPERATURES = (0.0, 0.4, 0.8)  # the later ones are for a window that ran on and on
_MOST_TOKENS_A_SECOND = 20  # as in Hindi or Thai
_LEAST_TOKENS = 32
# OpenAI's own figures: a window is no speech if the model says so, and also doubts the words that it wrote.
_NO_SPEECH_ABOVE = 0.6
_DOUBTFUL_BELOW = -1.0  # the mean log probability of a token
_WITHOUT_SPACES = {"zh", "ja", "th", "lo", "my", "yue"}
# Whisper's labels for a sound, such as [Music]. "Music" also comes without brackets.
_NOT_WORDS = re.compile(r"[\s♪♫*.…-]*(?:(?:\[[^]]*\]|\([^)]*\)|\*[^*]*\*)[\s♪♫*.…-]*)*| ?Music")


class _Window(BatchMember):
    def __init__(self, operation: Transcribe, room: Room, abort: Abort, alive: Callable[[], None]) -> None:
        super().__init__(room, abort, alive)
        self.operation = operation
        self.heard = Heard()


@dataclass
class _Decoding:
    window: _Window
    encoded: torch.Tensor
    language: str
    certainty: float
    start: list[int]  # the tokens that tell the model its task
    tokens: list[int]
    is_whole: bool = False


class WhisperEngine(WholeBatches[_Window], SpeechEngine):
    def __init__(self, spec: LoadSpec) -> None:
        self._processor = transformers.WhisperProcessor.from_pretrained(spec.path, **OWN_FILES_ONLY)
        self._tokenizer = self._processor.tokenizer
        self._model = load_model(spec)
        self._settings = self._model.generation_config
        self._end = self._tokenizer.eos_token_id
        self._languages = {token.strip("<|>"): id_ for token, id_ in getattr(self._settings, "lang_to_id", {}).items()}
        layers = [*self._model.model.encoder.layers, self._model.model.decoder]
        super().__init__(spec, tokens_a_member=WHISPER_WINDOW_TOKENS, checkpoints=layers)
        gc.freeze()  # collections would walk the libraries' millions of objects between tokens

    def details(self) -> dict[str, Json]:
        return {"precision": str(self._model.dtype).removeprefix("torch.")}

    def transcribe(self, operation: Transcribe, room: Room, abort: Abort, alive: Callable[[], None]) -> Heard:
        self._asked_language(operation)
        config = self._model.config
        if operation.translates and (config.decoder_layers < config.encoder_layers or not self._languages):
            raise UnsupportedError(
                f"{self._spec.label} was not trained to translate. Set model to auto or whisper-medium."
            )
        window = _Window(operation, room, abort, alive)
        self._scheduler.complete(window)
        return window.heard

    def _asked_language(self, operation: Transcribe) -> str:
        """Return the code of the language that was asked for, or "" if the model is to detect it."""
        typed = operation.language.strip().lower()
        if typed in ("", "auto"):
            return "" if self._languages else "en"
        code = TO_LANGUAGE_CODE.get(typed, re.split("[-_]", typed)[0])
        if code not in LANGUAGES:
            raise InputError(f"Whisper knows no language {operation.language!r}. Type a name such as German, or auto.")
        if code not in (self._languages or ["en"]):
            raise UnsupportedError(f"{self._spec.label} does not know {LANGUAGES[code].title()}. Set model to auto.")
        return str(code)

    def _work_on(self, batch: list[_Window]) -> None:
        decodings = [self._start_decoding(window) for window in batch]
        for temperature in _TEMPERATURES:
            if unfinished := [decoding for decoding in decodings if not decoding.is_whole]:
                self._decode(unfinished, temperature)
        for decoding in decodings:
            decoding.window.heard = self._heard(decoding)

    def _start_decoding(self, window: _Window) -> _Decoding:
        """Encode one window. A window already fills a device, so only decoding gains from a batch."""
        operation = window.operation
        features = self._processor.feature_extractor(samples(operation.audio), sampling_rate=RATE, return_tensors="pt")
        encoded = self._model.model.encoder(features.input_features.to(self._model.device, self._model.dtype))[0]
        language = self._asked_language(operation)
        certainty = 1.0
        if not language:
            language, certainty = self._language_of(encoded)
        start = [self._settings.decoder_start_token_id]
        if self._languages:
            task = "translate" if operation.translates else "transcribe"
            start += [self._languages[language], self._settings.task_to_id[task]]
        start.append(self._tokenizer.convert_tokens_to_ids("<|notimestamps|>"))
        return _Decoding(window=window, encoded=encoded, language=language, certainty=certainty, start=start, tokens=[])

    def _language_of(self, encoded: torch.Tensor) -> tuple[str, float]:
        logits = self._forward(encoded, [self._settings.decoder_start_token_id]).logits[0, 0]
        certainty, at = logits[list(self._languages.values())].float().softmax(-1).max(-1)
        return list(self._languages)[at], float(certainty)

    def _forward(
        self, encoded: torch.Tensor, tokens: list[int], *, output_attentions: bool = False
    ) -> "BaseModelOutput":
        return self._model(
            encoder_outputs=(encoded,),
            decoder_input_ids=torch.tensor([tokens], device=encoded.device),
            use_cache=False,
            output_attentions=output_attentions,
        )

    def _decode(self, decodings: list[_Decoding], temperature: float) -> None:
        """Decode with the general `generate`. Whisper's own would cut the sound into windows and encode them again."""
        starts = torch.tensor([decoding.start for decoding in decodings], device=self._model.device)
        seconds = max(decoding.window.operation.audio.seconds for decoding in decodings)
        room = self._model.config.max_target_positions - starts.shape[1] - 1
        settings = transformers.GenerationConfig(
            max_new_tokens=min(_LEAST_TOKENS + math.ceil(seconds * _MOST_TOKENS_A_SECOND), room),
            num_beams=1,
            do_sample=bool(temperature),
            temperature=temperature or None,
            # Special tokens and timestamps follow the end token.
            suppress_tokens=[
                *(self._settings.suppress_tokens or ()),
                *range(self._end + 1, self._model.config.vocab_size),
            ],
            begin_suppress_tokens=self._settings.begin_suppress_tokens,
            decoder_start_token_id=self._settings.decoder_start_token_id,
            eos_token_id=self._end,
            pad_token_id=self._end,
        )
        torch.manual_seed(0)
        written = transformers.GenerationMixin.generate(
            self._model,
            encoder_outputs=BaseModelOutput(torch.cat([decoding.encoded for decoding in decodings])),
            decoder_input_ids=starts,
            generation_config=settings,
        )
        for decoding, tokens in zip(decodings, written[:, starts.shape[1] :].tolist(), strict=True):
            decoding.is_whole = self._end in tokens
            if decoding.is_whole or not temperature:
                decoding.tokens = [token for token in tokens if token != self._end]

    def _heard(self, decoding: _Decoding) -> Heard:
        tokens = decoding.tokens if decoding.is_whole else self._before_its_loop(decoding.tokens)
        if _NOT_WORDS.fullmatch(self._tokenizer.decode(tokens)):
            return Heard(language=decoding.language, certainty=decoding.certainty)
        usual = self._model.config._attn_implementation
        self._model.set_attn_implementation("eager")  # only eager attention gives its weights
        try:
            output = self._forward(decoding.encoded, [*decoding.start, *tokens, self._end], output_attentions=True)
        finally:
            self._model.set_attn_implementation(usual)
        first = len(decoding.start) - 1  # the position that predicts the first token
        if self._is_no_speech(output.logits[0], tokens, first):
            return Heard(language=decoding.language, certainty=decoding.certainty)
        frames = math.ceil(decoding.window.operation.audio.seconds / FRAME_SECONDS)
        heads = [output.cross_attentions[layer][0, head, first:-1, :frames] for layer, head in self._aligned_heads()]
        has_spaces = decoding.window.operation.translates or decoding.language not in _WITHOUT_SPACES
        words = tuple(self._words(tokens, starts_of_tokens(torch.stack(heads)), has_spaces))
        return Heard(words, decoding.language, decoding.certainty, is_cut_short=not decoding.is_whole)

    def _before_its_loop(self, tokens: list[int]) -> list[int]:
        text = self._tokenizer.decode(tokens)
        kept = len(before_loop(text) or text)
        return next(
            tokens[:count] for count in range(len(tokens) + 1) if len(self._tokenizer.decode(tokens[:count])) >= kept
        )

    def _is_no_speech(self, logits: torch.Tensor, tokens: list[int], first: int) -> bool:
        chances = logits.float().log_softmax(-1)
        no_speech = self._tokenizer.convert_tokens_to_ids("<|notimestamps|>") - 1  # its name differs between releases
        written = chances[range(first, first + len(tokens)), tokens]
        return bool(chances[0, no_speech].exp() > _NO_SPEECH_ABOVE and written.mean() < _DOUBTFUL_BELOW)

    def _aligned_heads(self) -> list[tuple[int, int]]:
        """Return the attention heads that follow the sound. If a fine-tune names none, all in the later layers do."""
        config = self._model.config
        layers = range(config.decoder_layers // 2, config.decoder_layers)
        named = [(layer, head) for layer, head in getattr(self._settings, "alignment_heads", None) or ()]
        if named and all(layer < config.decoder_layers for layer, _ in named):
            return named
        return [(layer, head) for layer in layers for head in range(config.decoder_attention_heads)]

    def _words(self, tokens: list[int], starts: list[float], has_spaces: bool) -> Iterator[Spoken]:
        """Join tokens into timed words. A stop or a comma joins its word, but its pause does not.

        `starts` has a time for each token, and one more for the end.
        """
        word = None
        for text, first, after in self._pieces(tokens):
            is_spoken = any(map(str.isalnum, text))
            if word and (text[0].isspace() or (is_spoken and not has_spaces and not _is_latin(word.text[-1] + text))):
                yield word
                word = None
            if word:
                word = Spoken(word.start, starts[after] if is_spoken else word.end, word.text + text)
            else:
                word = Spoken(starts[first], starts[after], text)
        if word:
            yield word

    def _pieces(self, tokens: list[int]) -> Iterator[tuple[str, int, int]]:
        """Yield whole characters, with the tokens that they span. One character can take several tokens."""
        first = 0
        for after in range(1, len(tokens) + 1):
            text = self._tokenizer.decode(tokens[first:after], clean_up_tokenization_spaces=False)
            if text and not text.endswith("\ufffd"):
                yield text, first, after
                first = after


def _is_latin(text: str) -> bool:
    return text.isascii() and text.isalnum()
