"""The `llama.cpp` engine: GGUF models on llama.cpp's own server, with continuous batching."""

import base64
import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ...core.values import Audio, Image, LoadSpec, Media, Part, Text
from ...models.gguf import Header, read_header
from ...models.shapes import shape_of_header
from ..chat.answers import Chances, Weights
from ..chat.constraint import JSON_LAYOUT
from ..chat.template import ChatTemplate, Prompt
from ..engine import (
    LIKELIEST_TOKENS,
    ChatEngine,
    Completion,
    Fragment,
    Scoring,
    Usage,
    shared_length,
    short_seed,
    token_biases,
)
from ..http.client import Reply, ServerError, exit_error, explained
from ..http.openai import content_part, likeliest_tokens
from .launch import launch, probe
from .patterns import with_plain_patterns

__all__ = ["load", "probe"]
PENALTY_WINDOW = 256
_LONG_TEXT = 1000  # characters
_OVERWHELMING_BIAS = 100
_WORD = Text("a")
_ROOM_POLL_SECONDS = 0.1


class LlamaServer(ChatEngine):
    def __init__(self, spec: LoadSpec) -> None:
        with ThreadPoolExecutor(1) as meanwhile:  # a large vocabulary takes Python half a second
            reading = meanwhile.submit(_header_of, spec)
            self._server = launch(spec)
        header = reading.result()
        shape = shape_of_header(header)
        self._spec = spec
        self._slots = spec.slots
        self._rewinds = not (shape.state_bytes or shape.window)
        self._checkpoints: collections.deque[int] = collections.deque(maxlen=self._slots)  # hashes of prompts' starts
        self._in_flight: Callable[[], int] = lambda: 1
        self._client = self._server.client
        self._marker = self._client.call("/props")["media_marker"]
        self.template = ChatTemplate.from_gguf(header, self._marker)
        self._vocabulary = header.vocabulary
        self._own_start = header.bos_token if self._tokenize("", add_special=True) else ""
        self._media_tokens: dict[object, int] = {}
        self._measuring = threading.Lock()
        self._room = threading.Condition()
        self._scoring_turn = threading.Lock()
        self._whole_letter = self._tokenize("a")[-1]
        self._reserved: list[int] = []
        layers = self._server.log.layers if self._server.log and spec.device.kind != "cpu" else None
        self._layers = layers
        if layers and layers.on_gpu < layers.total and spec.gpu_layers < 0:
            self.warnings = (
                f"llama.cpp found room for only {layers.on_gpu} of {layers.total} layers on {spec.device.name}. "
                "The rest run on the CPU, which is slower.",
            )

    def serve(self, in_flight: Callable[[], int]) -> None:
        self._in_flight = in_flight
        if self._server.process:
            raise exit_error(self._server.process, "llama-server")
        super().serve(in_flight)

    def count(self, prompt: Prompt) -> int:
        text = prompt.text.removeprefix(self._own_start).replace(self._marker, "")
        return len(self._tokenize(text, add_special=True)) + sum(map(self._measure, prompt.media))

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        usage = completion.usage
        if self._layers:
            usage.details["gpu_layers"] = self._layers.on_gpu
        with self._reserve(completion), explained("llama.cpp"):
            read_ahead = self._leave_checkpoint(completion)
            events = self._client.stream("/completion", self._body(completion), completion.abort)
            with contextlib.closing(events):
                for event in events:
                    usage.input_tokens = event["tokens_evaluated"]
                    if progress := event.get("prompt_progress"):
                        usage.cached_tokens = max(progress["cache"] - read_ahead, 0)
                        if not progress["cache"]:  # the server has dropped what we took it to have
                            self._checkpoints.clear()
                        completion.prefilled(progress["processed"], progress["total"])
                        continue
                    if event["stop"]:
                        _note_ending(event, usage)
                    tokens = min(event["tokens_predicted"], completion.sampling.max_new_tokens)
                    yield Fragment(event["content"], tokens)
                    if event["stop"]:
                        return
            raise ServerError(0, {"message": "the answer broke off"})

    def _leave_checkpoint(self, completion: Completion) -> int:
        """A model that cannot rewind goes back only to where a request began, so one begins at the question.

        Gives the tokens that were read for that. Beside other requests it is left out: they would empty its slot.
        """
        prompt = completion.prompt
        start = replace(prompt, text=prompt.text[: prompt.question_at])
        is_worth_it = prompt.media or prompt.question_at > _LONG_TEXT
        has_media_later = self._marker in prompt.text[len(start.text) :]
        if self._rewinds or not is_worth_it or self._in_flight() > 1 or has_media_later:
            return 0
        key = hash((start.text, start.media))
        if key in self._checkpoints:
            return 0
        shorter = self._tokens_after_media(start)
        longer = self._tokens_after_media(prompt)
        if longer[: len(shorter)] != shorter:  # no token ends there
            return 0
        ahead = Usage()
        self._read(replace(completion, schema=None, usage=ahead), start, n_predict=0)
        self._checkpoints.append(key)
        return (ahead.input_tokens or 0) - (ahead.cached_tokens or 0)

    def _tokens_after_media(self, prompt: Prompt) -> list[int]:
        return self._tokenize(prompt.text.rpartition(self._marker)[2])

    def score(self, scoring: Scoring) -> list[Weights]:
        completion = scoring.completion
        first = scoring.prompts[0]
        if self._layers:
            completion.usage.details["gpu_layers"] = self._layers.on_gpu
        has_media_to_reuse = bool(first.media) and len(scoring.prompts) > 1
        # Whenever a request starts, the server empties its idle slots, and their images would be encoded again.
        turn = self._scoring_turn if has_media_to_reuse else contextlib.nullcontext()
        with turn, self._reserve(completion), explained("llama.cpp"):
            if len(scoring.prompts) > 1:  # a recurrent model can go back only to where a request has ended
                self._read(completion, replace(first, text=self._shared_text(scoring.prompts)), n_predict=0)
            return scoring.by_looking(functools.partial(self._next_tokens, completion))

    def _shared_text(self, prompts: Sequence[Prompt]) -> str:
        """Up to a space, where a token ends too."""
        first = prompts[0].text
        length = min(shared_length(first, prompt.text) for prompt in prompts)
        media, marker, words = first[:length].rpartition(self._marker)
        return media + marker + words.rpartition(" ")[0]

    def _next_tokens(self, completion: Completion, prompt: Prompt) -> Chances:
        # The server gives no probabilities if the token that it picks is half a letter, so we make it pick a whole one.
        bias = [(self._whole_letter, _OVERWHELMING_BIAS)]
        events = self._read(completion, prompt, n_probs=LIKELIEST_TOKENS, logit_bias=bias)
        for event in events:
            for step in event.get("completion_probabilities", ()):
                return likeliest_tokens(step)
        raise ServerError(0, {"message": "the answer has no probabilities"})

    def _read(self, completion: Completion, prompt: Prompt, **options: object) -> list[Reply]:
        body = {**self._body(replace(completion, prompt=prompt)), **options}
        events = []
        for event in self._client.stream("/completion", body, completion.abort):
            if progress := event.get("prompt_progress"):
                completion.prefilled(progress["processed"], progress["total"])
            events.append(event)
        if not events or not events[-1]["stop"]:
            raise ServerError(0, {"message": "the answer broke off"})
        last = events[-1]
        completion.usage.add_reading(tokens=last["tokens_evaluated"], cached=last["timings"].get("cache_n", 0))
        return events

    def _body(self, completion: Completion) -> Reply:
        sampling = completion.sampling
        body = {
            "prompt": _prompt(completion.prompt.text.removeprefix(self._own_start), completion.prompt.media),
            "stream": True,
            "return_progress": True,
            "preserved_tokens": self.template.kept_tokens,
            "n_predict": sampling.max_new_tokens,
            "seed": short_seed(sampling.seed),
            "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],
            "temperature": sampling.temperature,
            "top_k": sampling.top_k if sampling.temperature else 1,
            "top_p": sampling.top_p,
            "min_p": sampling.min_p,
            "repeat_last_n": PENALTY_WINDOW,
            "repeat_penalty": sampling.repetition_penalty,
            "presence_penalty": sampling.presence_penalty,
            "frequency_penalty": sampling.frequency_penalty,
            "logit_bias": list(token_biases(sampling, self._tokenize, self._vocabulary).items()),
        }
        if completion.schema:
            # Only a server that was built with llguidance reads x-guidance.
            body["json_schema"] = with_plain_patterns(completion.schema) | {"x-guidance": JSON_LAYOUT}
        if self._spec.lora:
            body["lora"] = [{"id": 0, "scale": self._spec.lora_strength}]
        return body

    def _tokenize(self, text: str, add_special: bool = False) -> list[int]:
        with explained("llama.cpp"):
            return list(self._client.call("/tokenize", {"content": text, "add_special": add_special})["tokens"])

    def _measure(self, media: Media) -> int:
        """What it adds to a message. All of one size take the same."""
        size = (media.width, media.height) if isinstance(media, Image) else media.seconds
        with self._measuring, explained("llama.cpp"):
            if size not in self._media_tokens:
                self._media_tokens[size] = self._message_tokens(media, _WORD) - self._message_tokens(_WORD)
            return self._media_tokens[size]

    def _message_tokens(self, *parts: Part) -> int:
        message = {"role": "user", "content": [content_part(part) for part in parts]}
        return int(self._client.call("/chat/completions/input_tokens", {"messages": [message]})["input_tokens"])

    @contextlib.contextmanager
    def _reserve(self, completion: Completion) -> Iterator[None]:
        """The slots share one cache, and the server fails them all if it fills."""
        with self._room:
            while self._has_to_wait(completion):
                self._room.wait(_ROOM_POLL_SECONDS)
                completion.abort.check()
            self._reserved.append(completion.tokens)
        try:
            yield
        finally:
            with self._room:
                self._reserved.remove(completion.tokens)
                self._room.notify_all()

    def _has_to_wait(self, completion: Completion) -> bool:
        """For a slot, or for room in the cache. A request that is alone never waits."""
        if not self._reserved:
            return False
        lacks_a_slot = len(self._reserved) >= min(self._slots, completion.room.rows)
        lacks_cache = sum(self._reserved) + completion.tokens > self._spec.context
        return lacks_a_slot or lacks_cache


def _note_ending(event: Reply, usage: Usage) -> None:
    usage.finish_reason = "length" if event["stop_type"] == "limit" else "stop"
    timings = event["timings"]
    if drafted := timings.get("draft_n"):
        usage.details["draft_acceptance"] = round(timings["draft_n_accepted"] / drafted, 3)


def _header_of(spec: LoadSpec) -> Header:
    with open(spec.path, "rb") as file:
        return read_header(file.read, spec.label)


def _prompt(text: str, media: tuple[Media, ...]) -> object:
    files = [part.png if isinstance(part, Image) else part.wav for part in media if isinstance(part, Image | Audio)]
    if not files:
        return text
    return {"prompt_string": text, "multimodal_data": [base64.b64encode(data).decode() for data in files]}


load = LlamaServer
