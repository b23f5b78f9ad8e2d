"""A user's own OpenAI-compatible server, such as Ollama or LM Studio. It renders the chat itself."""

import contextlib
from collections.abc import Generator

from ...core.errors import RemoteError
from ...core.options import Sampling
from ...core.settings import load_settings
from ...core.values import LoadSpec, Message, Text
from ...llm_reasoning import FORMATS, THINK
from ..chat.template import ChatTemplate, Prompt
from ..engine import Completion, Engine, Piece
from ..http.client import Reply, ServerClient, ServerError
from ..http.openai import chat_options, content_part, read_chunk

# The server's vocabulary is unknown, so the turn markers of the common families are defused.
_CONTROL_TOKENS = (
    "<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
    "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>", "<end_of_utterance>", "[INST]", "[/INST]",
    "[SYSTEM_PROMPT]", "<|user|>", "<|assistant|>", "<|system|>", "<｜User｜>", "<｜Assistant｜>",
    *(token for form in FORMATS for token in form.tokens),
)  # fmt: skip
_ANY_PARTS = (
    "{# <think></think> #}{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}{% for p "
    "in m.content %}{{ p.text or ('?' if p.type != 'video') }}{% endfor %}{% endif %}{% endfor %}."
)


class Endpoint(Engine):
    continues = False

    def __init__(self, spec: LoadSpec) -> None:
        self._name, self._model = spec.label, spec.path
        self._endpoint = load_settings().endpoints[spec.label]  # read here, so that the key travels nowhere
        self._client = ServerClient(self._endpoint.url, self._endpoint.key)
        self.template = ChatTemplate(_ANY_PARTS, {}, _CONTROL_TOKENS)

    def count(self, prompt: Prompt) -> int:
        return 0  # only the server knows, and it refuses what is too long

    def complete(self, completion: Completion) -> Generator[Piece, None, None]:
        count, thinking, finished = 0, False, False
        chunks = self._client.stream("/chat/completions", self._body(completion), completion.abort)
        try:
            with contextlib.closing(chunks):
                for chunk in chunks:
                    choice = read_chunk(chunk, completion.usage)
                    delta, finished = choice.get("delta") or {}, finished or bool(choice.get("finish_reason"))
                    thought, text = (
                        delta.get("reasoning_content") or delta.get("reasoning") or "",
                        delta.get("content") or "",
                    )
                    tagged = (THINK.opening if thought and not thinking else "") + thought
                    tagged += (THINK.closing if text and (thinking or thought) else "") + text
                    thinking = not text and (thinking or bool(thought))
                    count = (chunk.get("usage") or {}).get("completion_tokens") or count + bool(tagged)
                    if count:
                        yield Piece(tagged, count)
            if not finished:
                raise ServerError(0, {"message": "the answer broke off"})
        except ServerError as error:
            hint = {
                0: "Is the server running?",
                401: "Check its key.",
                404: "Check the model's name, and that the url ends in /v1.",
            }
            said = str(error).replace(self._endpoint.key or "\0", "[key]")
            raise RemoteError(
                f"The endpoint {self._name} failed: {said}. {hint.get(error.status, '')}".strip()
            ) from None

    def _body(self, completion: Completion) -> Reply:
        sampling, prompt = completion.sampling, completion.prompt
        body = {
            **chat_options(completion),
            "model": self._model,
            "messages": [_message(message) for message in prompt.messages],
        }
        body["chat_template_kwargs"] = dict(prompt.switches)
        body["repeat_penalty"] = sampling.repetition_penalty  # llama.cpp's and LM Studio's name for it
        if not dict(prompt.switches)["enable_thinking"]:
            body["reasoning_effort"] = "none"  # Ollama's switch
        if ids := {token: bias for token, bias in sampling.logit_bias if isinstance(token, int)}:
            body["logit_bias"] = ids
        if len(ids) < len(sampling.logit_bias):
            completion.usage.warnings.append(
                "An endpoint takes logit_bias only for token ids, so the words were left out."
            )
        if sampling.reasoning_budget:
            completion.usage.warnings.append("An endpoint has no reasoning_budget; max_new_tokens is its only limit.")
        if (sampling.top_k, sampling.min_p, sampling.repetition_penalty) != (Sampling.top_k, 0, 1):
            completion.usage.warnings.append(
                "top_k, min_p and repetition_penalty were sent, but not every server applies them."
            )
        return body


def _message(message: Message) -> Reply:
    [first, *more] = message.parts
    content = first.text if isinstance(first, Text) and not more else [content_part(part) for part in message.parts]
    return {"role": message.role, "content": content}


load = Endpoint
