"""Ollama through its own API. Through OpenAI's, it takes no context length, and drops what does not fit."""

import base64
import contextlib
import json
import re
from collections.abc import Generator

from ...backends.engine import Completion
from ...backends.http.client import Reply, ServerClient, ServerError
from ...core.errors import BrokenOffError, ContextError, UnsupportedError
from ...core.values import Audio, Image, LoadSpec, Message, Round, Text
from .faults import explain
from .fields import figures_for, wants_reasoning
from .kinds import OLLAMA
from .openai_engine import OpenAiEngine

_TOO_LONG = "exceeds the (available )?context"
_SENSES = {Image: ("vision", "images or video"), Audio: ("audio", "audio")}


class Ollama(OpenAiEngine):
    may_cut_input = False  # each request tells Ollama not to cut its input

    def __init__(self, spec: LoadSpec) -> None:
        super().__init__(spec)
        self._client = ServerClient(self._endpoint.root, self._endpoint.key)
        self._longest = spec.context
        try:
            shown = self._client.call("/api/show", {"model": self._model})
        except ServerError as error:
            raise explain(self._name, error) from None
        self._capabilities = shown.get("capabilities") or ()
        self._takes_tools = "tools" in self._capabilities
        self._always_thinks = (shown.get("details") or {}).get("family") == "gptoss"

    def _stream(self, completion: Completion, asking: Reply) -> Generator[Reply, None, None]:
        context = completion.room.item_tokens
        sampling = completion.sampling
        try:
            body = {**self._body(completion), **asking}
            with contextlib.closing(self._client.stream("/api/chat", body, completion.abort)) as lines:
                for line in lines:
                    is_cut = line.get("done_reason") == "length" and line.get("eval_count", 0) < sampling.max_new_tokens
                    if is_cut:
                        needed = line.get("prompt_eval_count", 0) + sampling.max_new_tokens
                        if needed > context:
                            raise ContextError("as Ollama counts them", needed)
                    yield _as_chunk(line)
                    if line.get("done"):
                        return
            raise BrokenOffError(
                "Ollama broke the answer off, as it does when one word keeps repeating. Try another seed."
            )
        except ServerError as error:
            if not re.search(_TOO_LONG, str(error)):
                raise
            if counted := re.search(r"\((\d+) tokens\)", str(error)):
                raise ContextError("as Ollama counts them", int(counted[1]) + sampling.max_new_tokens) from None
            guess = min(2 * context, self._longest) if context < self._longest else context * 5 // 4
            raise ContextError("a guess, since Ollama says only that it is too long", guess) from None

    def _body(self, completion: Completion) -> Reply:
        sampling = completion.sampling
        warnings = completion.usage.warnings
        options = {OLLAMA.spellings.get(name, name): value for name, value in figures_for(OLLAMA, sampling).items()}
        body: Reply = {
            "model": self._model,
            "messages": [self._message(message) for message in completion.prompt.messages],
            "options": {**options, "num_ctx": completion.room.item_tokens, "num_predict": sampling.max_new_tokens},
            "truncate": False,
            "shift": False,
        }
        if completion.prompt.tools:
            body["tools"] = [tool.declaration for tool in completion.prompt.tools]
            body["messages"] += [message for one in completion.prompt.rounds for message in _messages_of(one)]
        if completion.schema:
            body["format"] = json.loads(completion.schema)
        if "thinking" in self._capabilities:
            least_thought = "low" if self._always_thinks else False
            body["think"] = True if wants_reasoning(completion) else least_thought
        elif wants_reasoning(completion):
            warnings.append("Ollama knows no reasoning mode of this model, so enable_reasoning changed nothing.")
        if sampling.logit_bias:
            warnings.append("Ollama has no logit_bias, so it was left out.")
        return body

    def _message(self, message: Message) -> Reply:
        """Convert a message. Ollama puts its media before its text, so each one's place is named by its number."""
        several = sum(not isinstance(part, Text) for part in message.parts) > 1
        text = ""
        files = []
        for part in message.parts:
            if isinstance(part, Text):
                text += part.text
            elif isinstance(part, Image | Audio):
                capability, noun = _SENSES[type(part)]
                if capability not in self._capabilities:  # Ollama would answer as if no media had been sent
                    raise UnsupportedError(f"{self._model} in Ollama does not take {noun}. Choose a model that does.")
                data = part.png if isinstance(part, Image) else part.wav
                files.append(base64.b64encode(data).decode())
                if several and text:
                    text += f" (see {type(part).__name__.lower()} {len(files)})"
        return {"role": message.role, "content": text, "images": files}


def _messages_of(one: Round) -> list[Reply]:
    calls = [{"function": {"name": call.label, "arguments": call.fields}} for call in one.calls]
    results: list[Reply] = [{"role": "tool", "tool_name": call.label, "content": call.result} for call in one.calls]
    return [{"role": "assistant", "content": "", "thinking": one.thought, "tool_calls": calls}, *results]


def _as_chunk(line: Reply) -> Reply:
    """One of Ollama's lines, in the shape of OpenAI's chunks."""
    message = line.get("message") or {}
    choice = {
        "delta": {
            "content": message.get("content"),
            "reasoning": message.get("thinking"),
            "tool_calls": message.get("tool_calls"),
        },
        "logprobs": {"content": line.get("logprobs")},
        "finish_reason": line.get("done_reason"),
    }
    counts = {"prompt_tokens": line.get("prompt_eval_count"), "completion_tokens": line.get("eval_count")}
    return {"choices": [choice], "usage": counts if line.get("done") else None}


load = Ollama
