"""Our values in the shape of OpenAI's chat protocol, for the engines that are servers and for endpoints."""

import base64
import json
import math
from collections.abc import Iterable

from ...core.values import Audio, Image, Part, Text
from ..chat.answers import Chances, summed
from ..engine import Completion, Usage, short_seed
from .client import Reply

# The finish reasons of an answer that its server did not break off. Gateways pass on their providers' own words.
AT_THE_END = frozenset({"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete"})
AT_THE_LIMIT = frozenset({"length", "max_tokens", "model_length"})


def content_part(part: Part) -> Reply:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{_base64(part.png)}"}}
    if isinstance(part, Audio):
        return {"type": "input_audio", "input_audio": {"data": _base64(part.wav), "format": "wav"}}
    frames = ",".join(_base64(frame.png) for frame in part.frames)
    # vLLM takes a list of frames only under the type video/jpeg, whatever format they have.
    return {"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{frames}"}}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def chat_options(completion: Completion) -> Reply:
    """Return a request's options for vLLM. An endpoint gets only the fields that its kind takes."""
    sampling = completion.sampling
    options: Reply = {
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": sampling.max_new_tokens,
        "temperature": sampling.temperature,
        "seed": short_seed(sampling.seed),
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "min_p": sampling.min_p,
        "repetition_penalty": sampling.repetition_penalty,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
    }
    if completion.schema:
        options["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": json.loads(completion.schema)},
        }
    return options


def finish_reason_of(choice: Reply) -> str:
    return str(choice.get("finish_reason") or "").lower()


def read_chunk(chunk: Reply, usage: Usage) -> Reply:
    """Notes the input's tokens and an ending at the limit, and gives the chunk's choice."""
    if counts := chunk.get("usage"):
        usage.input_tokens = counts.get("prompt_tokens")
        details = counts.get("prompt_tokens_details") or {}
        usage.cached_tokens = details.get("cached_tokens", usage.cached_tokens)
    choices = chunk.get("choices") or [{}]
    choice: Reply = choices[0]
    if finish_reason_of(choice) in AT_THE_LIMIT:
        usage.finish_reason = "length"
    return choice


def token_bytes(entry: Reply) -> bytes:
    if entry.get("bytes"):
        return bytes(entry["bytes"])
    return str(entry["token"]).encode("utf-8", "replace")


def likeliest_tokens(step: Reply) -> Chances:
    """Read the next tokens' chances from one position's log-probabilities."""
    return summed((token_bytes(entry), math.exp(entry["logprob"])) for entry in step.get("top_logprobs") or ())


def read_steps(chunks: Iterable[Reply], usage: Usage) -> list[Reply]:
    """Return the log-probabilities at each position of an answer, and add its counts to `usage`."""
    own = Usage()
    steps: list[Reply] = []
    for chunk in chunks:
        logprobs = read_chunk(chunk, own).get("logprobs") or {}
        steps.extend(logprobs.get("content") or ())
    usage.add_input(own.input_tokens or 0, own.cached_tokens or 0)
    return steps
