"""The `llama.cpp` engine: GGUF models on llama.cpp's own server, with continuous batching."""

import base64
import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ...core.events import Json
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
    short_seed,
    token_biases,
)
from ..http.client import Reply, ServerError, exit_error, explained
from ..http.openai import content_part, likeliest_tokens
from .guide_states import GuideStates
from .head_trial import launch_the_fastest
from .launch import probe
from .patterns import with_plain_patterns
from .slots import ANY_SLOT, Slots, Ticket
from .starts import common_start

__all__ = ["load", "probe"]
PENALTY_WINDOW = 256
_LONG_TEXT = 1000  # characters
_OVERWHELMING_BIAS = 100
_WORD = Text("a")


class LlamaServer(ChatEngine):
    def __init__(self, spec: LoadSpec) -> None:
        with ThreadPoolExecutor(1) as meanwhile:  # a large vocabulary takes Python half a second
            reading = meanwhile.submit(_header_of, spec)
            self._server, spec = launch_the_fastest(spec)
        header = reading.result()
        shape = shape_of_header(header)
        self._spec = spec
        self._rewinds = not (shape.state_bytes or shape.window)
        self._checkpoints: collections.deque[int] = collections.deque(maxlen=spec.slots)  # hashes of prompts' starts
        self._client = self._server.client
        properties = self._client.call("/props")
        self._marker = properties["media_marker"]
        self.template = ChatTemplate.from_gguf(header, self._marker)
        self._vocabulary = header.vocabulary
        self._own_start = header.bos_token if self._tokenize("", add_special=True) else ""
        self._media_tokens: dict[object, int] = {}
        self._measuring = threading.Lock()
        self._scoring_turn = threading.Lock()
        self._whole_letter = self._tokenize("a")[-1]
        self._slots = Slots(
            self._server,
            count=spec.slots,
            context=spec.context,
            marker=self._marker,
            read_ahead=self._read_ahead,
            guides=GuideStates(spec, properties["build_info"], self._marker),
        )
        layers = self._server.log.layers if self._server.log and spec.device.kind != "cpu" else None
        self._details: dict[str, Json] = {"speculative": spec.speculative}
        if layers:
            self._details["gpu_layers"] = layers.on_gpu
        if layers and layers.on_gpu < layers.total and spec.gpu_layers < 0:
            self.warnings = (
                f"llama.cpp found room for only {layers.on_gpu} of {layers.total} layers on {spec.device.name}. "
                "The rest run on the CPU, which is slower.",
            )

    def serve(self, in_flight: Callable[[], int]) -> None:
        self._slots.in_flight = in_flight
        if self._server.process:
            raise exit_error(self._server.process, "llama-server")
        super().serve(in_flight)

    def count(self, prompt: Prompt) -> int:
        text = prompt.text.removeprefix(self._own_start).replace(self._marker, "")
        return len(self._tokenize(text, add_special=True)) + sum(map(self._measure, prompt.media))

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        usage = completion.usage
        usage.details |= self._details
        with explained("llama.cpp"), self._slots.admitted(completion, may_share=True) as ticket:
            if completion.has_a_follow_up:
                self._leave_checkpoint(ticket)
            read_ahead = (usage.input_tokens or 0) - (usage.cached_tokens or 0)
            events = self._send(ticket, completion.prompt, self._body(completion))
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

    def _send(self, ticket: Ticket, prompt: Prompt, body: Reply) -> Generator[Reply, None, None]:
        events = self._client.stream("/completion", {**body, "id_slot": ticket.slot}, ticket.completion.abort)
        ticket.slot = ANY_SLOT
        with contextlib.closing(events):
            for event in events:
                self._slots.note_start(ticket)
                if event["stop"]:
                    self._slots.media.note(event["id_slot"], prompt)
                yield event

    def _read_ahead(self, ticket: Ticket, shared: Prompt | None) -> None:
        prompt = ticket.completion.prompt
        has_its_own_slot = len(shared.text) > prompt.question_at if shared else self._slots.in_flight() == 1
        if has_its_own_slot:
            self._leave_checkpoint(ticket)
        if shared:
            ticket.slot = self._read(ticket, shared, n_predict=0)[-1]["id_slot"]

    def _leave_checkpoint(self, ticket: Ticket) -> None:
        """Make a request begin at the question: a model that cannot rewind goes back only to where a request began."""
        prompt = ticket.completion.prompt
        start = replace(prompt, text=prompt.text[: prompt.question_at])
        is_worth_it = prompt.media or prompt.question_at > _LONG_TEXT
        has_media_later = self._marker in prompt.text[len(start.text) :]
        key = hash((start.text, start.media))
        if self._rewinds or not is_worth_it or has_media_later or key in self._checkpoints:
            return
        shorter = self._tokens_after_media(start)
        longer = self._tokens_after_media(prompt)
        if longer[: len(shorter)] == shorter:  # a token ends there
            ticket.slot = self._read(ticket, start, n_predict=0)[-1]["id_slot"]
            self._checkpoints.append(key)

    def _tokens_after_media(self, prompt: Prompt) -> list[int]:
        return self._tokenize(prompt.text.rpartition(self._marker)[2])

    def score(self, scoring: Scoring) -> list[Weights]:
        completion = scoring.completion
        first = scoring.prompts[0]
        completion.usage.details |= self._details
        has_media_to_reuse = bool(first.media) and len(scoring.prompts) > 1
        # Scorings take turns: a slot is idle between two questions, and if another request took it, the images would be
        # encoded again.
        turn = self._scoring_turn if has_media_to_reuse else contextlib.nullcontext()
        with turn, explained("llama.cpp"), self._slots.admitted(completion, may_share=False) as ticket:
            if len(scoring.prompts) > 1:  # a recurrent model can go back only to where a request has ended
                self._read(ticket, common_start(scoring.prompts, self._marker), n_predict=0)
            return scoring.by_looking(functools.partial(self._next_tokens, ticket))

    def _next_tokens(self, ticket: Ticket, prompt: Prompt) -> Chances:
        # The server gives no probabilities if the token that it picks is half a letter, so we make it pick a whole one.
        bias = [(self._whole_letter, _OVERWHELMING_BIAS)]
        events = self._read(ticket, prompt, n_probs=LIKELIEST_TOKENS, logit_bias=bias)
        for event in events:
            for step in event.get("completion_probabilities", ()):
                return likeliest_tokens(step)
        raise ServerError(0, {"message": "the answer has no probabilities"})

    def _read(self, ticket: Ticket, prompt: Prompt, **options: object) -> list[Reply]:
        """Send a prompt and return the server's events.

        Its tokens are added to the usage of the ticket's completion.
        """
        completion = ticket.completion
        body = {**self._body(replace(completion, prompt=prompt, schema=None)), **options}
        events = []
        for event in self._send(ticket, prompt, body):
            if progress := event.get("prompt_progress"):
                completion.prefilled(progress["processed"], progress["total"])
            events.append(event)
        if not events or not events[-1]["stop"]:
            raise ServerError(0, {"message": "the answer broke off"})
        last = events[-1]
        completion.usage.add_input(tokens=last["tokens_evaluated"], cached=last["timings"].get("cache_n", 0))
        return events

    def _body(self, completion: Completion) -> Reply:
        sampling = completion.sampling
        body = {
            "prompt": _prompt(completion.prompt.text.removeprefix(self._own_start), completion.prompt.media),
            "stream": True,
            "return_progress": True,
            "preserved_tokens": [*self.template.kept_tokens, *completion.prompt.call_tokens],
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
        """Count the tokens that an image or a sound adds to a message. All media of one size take the same."""
        size = (media.width, media.height) if isinstance(media, Image) else media.seconds
        with self._measuring, explained("llama.cpp"):
            if size not in self._media_tokens:
                self._media_tokens[size] = self._message_tokens(media, _WORD) - self._message_tokens(_WORD)
            return self._media_tokens[size]

    def _message_tokens(self, *parts: Part) -> int:
        message = {"role": "user", "content": [content_part(part) for part in parts]}
        return int(self._client.call("/chat/completions/input_tokens", {"messages": [message]})["input_tokens"])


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
