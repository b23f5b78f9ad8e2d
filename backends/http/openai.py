"""Our values in the shape of OpenAI's chat protocol, for vLLM and for endpoints."""

import base64
import json

from ...core.values import Audio, Image, Part, Text
from ..engine import Completion, Usage, short_seed
from .client import Reply


def content_part(part: Part) -> Reply:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        return {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{base64.b64encode(part.png).decode()}"},
        }
    if isinstance(part, Audio):
        return {"type": "input_audio", "input_audio": {"data": base64.b64encode(part.wav).decode(), "format": "wav"}}
    frames = ",".join(base64.b64encode(frame.png).decode() for frame in part.frames)
    return {"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{frames}"}}  # vLLM's form for frames


def chat_options(completion: Completion) -> Reply:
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


def read_chunk(chunk: Reply, usage: Usage) -> Reply:
    """Notes the counts and the finish reason, and gives the chunk's choice."""
    if counts := chunk.get("usage"):
        usage.input_tokens = counts.get("prompt_tokens")
        usage.cached_tokens = (counts.get("prompt_tokens_details") or {}).get("cached_tokens", usage.cached_tokens)
    choice: Reply = (chunk.get("choices") or [{}])[0]
    if choice.get("finish_reason") == "length":
        usage.finish_reason = "length"
    return choice
