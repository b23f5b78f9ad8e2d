"""A user's own OpenAI-compatible server, such as Ollama or LM Studio. It renders the chat itself."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import replace

from ...core.errors import LLMError, RemoteError, UnsupportedError
from ...core.options import Sampling
from ...core.settings import load_settings
from ...core.values import LoadSpec, Message, Text
from ...llm_reasoning import FORMATS, THINK
from ..chat.answers import Chances, Weights
from ..chat.template import ChatTemplate, Prompt
from ..engine import Completion, Engine, Piece, Scoring
from ..http.client import Reply, ServerClient, ServerError
from ..http.openai import chat_options, content_part, likeliest_tokens, read_chunk, read_steps, token_bytes

_MOST_TOP_TOKENS = 20  # OpenAI's and Ollama's limit
_SCORED_TOKENS = 8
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
        endpoint = load_settings().endpoints[spec.label]  # read here, so that the key travels nowhere
        self._client = ServerClient(endpoint.url, endpoint.key)
        self.template = ChatTemplate(_ANY_PARTS, {}, _CONTROL_TOKENS)

    def count(self, prompt: Prompt) -> int:
        return 0  # only the server knows, and it refuses what is too long

    def complete(self, completion: Completion) -> Generator[Piece, None, None]:
        count, thinking, finished = 0, False, False
        chunks = self._client.stream("/chat/completions", self._body(completion), completion.abort)
        with self._explained():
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

    def score(self, scoring: Scoring) -> list[Weights]:
        return [scoring.weigh(self._along_its_answer(scoring.completion, prompt).get) for prompt in scoring.prompts]

    def _along_its_answer(self, completion: Completion, prompt: Prompt) -> dict[str, Chances]:
        """It cannot be given the start of an answer, so all that can be known lies along the one that it writes."""
        completion.prefilled(0, 1)
        asking = {"logprobs": True, "top_logprobs": _MOST_TOP_TOKENS, "max_tokens": _SCORED_TOKENS}
        body = {**self._body(replace(completion, prompt=prompt)), **asking}
        with self._explained(refusal=UnsupportedError):  # some servers refuse to be asked for them
            steps = read_steps(self._client.stream("/chat/completions", body, completion.abort), completion.usage)
        if not steps or not likeliest_tokens(steps[0]):
            raise UnsupportedError(f"The endpoint {self._name} gives no probabilities. Choose a model that runs here.")
        written = itertools.accumulate(map(token_bytes, steps), initial=b"")
        return {
            start.decode("utf-8", "replace"): likeliest_tokens(step)
            for start, step in zip(written, steps, strict=False)
        }

    @contextlib.contextmanager
    def _explained(self, refusal: type[LLMError] = RemoteError) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            hint = {
                0: "Is the server running?",
                401: "Check its key.",
                404: "Check the model's name, and that the url ends in /v1.",
            }
            raise (refusal if error.status in (400, 403, 422, 501) else RemoteError)(
                f"The endpoint {self._name} failed: {error}. {hint.get(error.status, '')}".strip()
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
