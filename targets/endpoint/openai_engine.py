"""A server that speaks OpenAI's protocol. It renders the chat itself."""

import contextlib
import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

from ...backends.chat.answers import Chances, Weights
from ...backends.chat.call_forms import FORMS
from ...backends.chat.template import ChatTemplate, Prompt
from ...backends.engine import ChatEngine, Completion, Fragment, Scoring
from ...backends.http.client import Reply, ServerClient, ServerError
from ...backends.http.openai import (
    AT_THE_END,
    AT_THE_LIMIT,
    content_part,
    finish_reason_of,
    likeliest_tokens,
    read_chunk,
    read_steps,
    token_bytes,
)
from ...core.errors import BrokenOffError, LLMError, RemoteError, UnsupportedError
from ...core.settings import load_settings
from ...core.values import LoadSpec, Message, Text
from ...llm_reasoning import FORMATS, THINK
from .calls import CallsSoFar, messages_of, refuses_tools, size_of_calls
from .faults import explain, filtered, seconds_to_wait
from .fields import BOX, OptionalFields
from .kinds import KINDS

_AT_A_CALL = ("tool_calls", "tool_use", "function_call")
_MOST_TOP_TOKENS = 20  # OpenAI's and Ollama's limit
_SCORED_TOKENS = 8
_LEAST_TOKENS_A_WORD = 0.8  # no tokenizer does with fewer tokens
_MOST_CHARACTERS_A_WORD = 4
_MOST_CHARACTERS_A_TOKEN = 16
_MOST_UNCOUNTED_TOKENS = 65_536
_MOST_EMPTY_CHUNKS = 10_000  # the most in a row
# The server's vocabulary is unknown, so the turn markers of the common families are defused.
_CONTROL_TOKENS = (
    "<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
    "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>", "<end_of_utterance>", "[INST]", "[/INST]",
    "[SYSTEM_PROMPT]", "<|user|>", "<|assistant|>", "<|system|>", "<｜User｜>", "<｜Assistant｜>", "[img]", "[img-",
    "</tool_response>", "<tool_response|>", "[/TOOL_RESULTS]",
    *(token for form in FORMATS for token in form.tokens),
    *(token for form in FORMS for token in form.tokens),
)  # fmt: skip
_ANY_PARTS = (
    "{# <think></think> #}{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}{% for p "
    "in m.content %}{{ p.text or ('?' if p.type != 'video') }}{% endfor %}{% endif %}{% endfor %}."
)


class OpenAiEngine(ChatEngine):
    continues = False
    may_cut_input = True

    def __init__(self, spec: LoadSpec) -> None:
        self._name = spec.label.partition("/")[0]
        self._model = spec.path
        self._endpoint = load_settings().endpoints[self._name]  # read here, so that the key travels nowhere
        self._client = ServerClient(self._endpoint.url, self._endpoint.key)
        self._fields = OptionalFields(self._name, KINDS[spec.engine])
        self.template = ChatTemplate(_ANY_PARTS, {}, _CONTROL_TOKENS)
        self._takes_tools = True  # until it refuses them
        self._wants_thoughts_back = False

    @property
    def takes_tools(self) -> bool:
        return self._takes_tools

    def count(self, prompt: Prompt) -> int:
        return 0  # only the server knows, and it refuses what is too long

    def complete(self, completion: Completion) -> Generator[Fragment, None, None]:
        count = 0
        thinking = False
        boxed = ""
        calls = CallsSoFar()
        with contextlib.closing(self._chunks(completion, asking={}, refusal=RemoteError)) as chunks:
            for chunk in chunks:
                delta = read_chunk(chunk, completion.usage).get("delta") or {}
                thought, text = _thought_and_text(delta)
                calls.add(delta)
                self._wants_thoughts_back |= bool(delta.get("reasoning_content"))
                tagged = THINK.opening + thought if thought and not thinking else thought
                if text and (thinking or thought):
                    tagged += THINK.closing
                thinking = not text and (thinking or bool(thought))
                counted = (chunk.get("usage") or {}).get("completion_tokens")
                if counted:
                    count = counted
                elif tagged or text:  # until the server gives its count, a chunk is taken for a token
                    count += 1
                if self._fields.boxes(completion):
                    boxed += text
                    text = ""
                if counted or tagged or text or boxed or size_of_calls(delta):
                    yield Fragment(tagged + text, count)
        if boxed:
            yield Fragment(_unboxed(boxed), count)
        if completion.prompt.tools:
            yield Fragment("", count, calls.whole())
        self._require_whole_input(completion)

    def score(self, scoring: Scoring) -> list[Weights]:
        weights = []
        for prompt in scoring.prompts:
            chances_after = self._chances_along_answer(scoring.completion, prompt)
            weights.append(scoring.weigh(chances_after.get))
        self._require_whole_input(scoring.completion)
        return weights

    def _chances_along_answer(self, completion: Completion, prompt: Prompt) -> dict[str, Chances]:
        """Have the server answer, and return the next tokens' chances after each start of that answer.

        A server cannot be given the start of an answer, so all that can be known lies along the one that it writes.
        """
        completion.prefilled(0, 1)
        sampling = replace(completion.sampling, max_new_tokens=_SCORED_TOKENS)
        asking = {"logprobs": True, "top_logprobs": _MOST_TOP_TOKENS}  # some servers refuse to be asked for them
        chunks = self._chunks(replace(completion, prompt=prompt, sampling=sampling), asking, UnsupportedError)
        steps = read_steps(chunks, completion.usage)
        if not steps or not likeliest_tokens(steps[0]):
            raise UnsupportedError(f"The endpoint {self._name} gives no probabilities. Choose a model that runs here.")
        written = itertools.accumulate(map(token_bytes, steps), initial=b"")
        return {
            start.decode("utf-8", "replace"): likeliest_tokens(step)
            for start, step in zip(written, steps, strict=False)
        }

    def _chunks(self, completion: Completion, asking: Reply, refusal: type[LLMError]) -> Generator[Reply, None, None]:
        """Yield the chunks of a whole answer. A busy server is asked again, until the answer has begun."""
        if completion.sampling.reasoning_budget:
            completion.usage.warnings.append("An endpoint has no reasoning_budget; max_new_tokens is its only limit.")
        for retries in itertools.count():
            has_begun = False
            is_whole = False
            try:
                with contextlib.closing(self._stream(completion, asking)) as chunks:
                    for chunk in self._within_bounds(chunks, completion):
                        choice = (chunk.get("choices") or [{}])[0]
                        if not has_begun:  # some servers do not stream, and send the whole message
                            choice.setdefault("delta", choice.get("message") or {})
                        self._require_unfiltered(choice)
                        is_whole |= self._ends_well(choice, may_call=bool(completion.prompt.tools))
                        has_begun |= _has_content(choice)
                        yield chunk
                if is_whole:
                    return
                raise BrokenOffError(f"The answer of the endpoint {self._name} broke off. Run again.")
            except ServerError as error:
                if has_begun:
                    raise BrokenOffError(f"The answer of the endpoint {self._name} broke off: {error}.") from None
                if completion.prompt.tools and refuses_tools(error):
                    self._takes_tools = False
                    raise UnsupportedError(f"The endpoint {self._name} refused the tools: {error}") from None
                seconds = seconds_to_wait(error, retries)
                if seconds is None:
                    raise explain(self._name, error, refusal) from None
            completion.waiting_for(f"the endpoint {self._name}, which is busy ({seconds:.0f} s)")
            completion.abort.sleep(seconds)

    def _stream(self, completion: Completion, asking: Reply) -> Generator[Reply, None, None]:
        prompt = completion.prompt
        messages = [*map(_message, prompt.messages), *messages_of(prompt.rounds, self._wants_thoughts_back)]
        if prompt.tools:
            asking = {**asking, "tools": [tool.declaration for tool in prompt.tools]}
        while True:
            optional = self._fields.of(completion)
            body = {"model": self._model, "messages": messages, "stream": True, **optional, **asking}
            with contextlib.closing(self._client.stream("/chat/completions", body, completion.abort)) as chunks:
                try:
                    first = list(itertools.islice(chunks, 1))
                except ServerError as error:
                    if self._fields.learn(error, optional):
                        continue
                    raise
                completion.usage.warnings += self._fields.warnings(completion)
                yield from itertools.chain(first, chunks)
                return

    def _within_bounds(self, chunks: Iterable[Reply], completion: Completion) -> Iterator[Reply]:
        """Pass chunks on, and cut off a server that never ends.

        Some servers leave their reasoning out of max_new_tokens, so the bound lies far past that.
        """
        most_tokens = completion.sampling.max_new_tokens + _MOST_UNCOUNTED_TOKENS
        tokens = 0.0
        empty = 0
        for chunk in chunks:
            choice = (chunk.get("choices") or [{}])[0]
            delta = choice.get("delta") or {}
            characters = sum(map(len, _thought_and_text(delta))) + size_of_calls(delta)
            tokens += max(characters / _MOST_CHARACTERS_A_TOKEN, bool(characters))
            empty = 0 if characters else empty + 1
            if tokens > most_tokens:
                raise RemoteError(f"The endpoint {self._name} kept writing far past max_new_tokens, and was cut off.")
            if empty > _MOST_EMPTY_CHUNKS:
                raise RemoteError(f"The endpoint {self._name} kept sending parts with no text, and was cut off.")
            yield chunk

    def _require_unfiltered(self, choice: Reply) -> None:
        reason = choice.get("finish_reason")
        if str(reason).startswith("content_filter"):
            raise filtered(self._name, reason)
        if (choice.get("delta") or {}).get("refusal"):
            raise filtered(self._name, "the model refused")

    def _ends_well(self, choice: Reply, may_call: bool) -> bool:
        reason = finish_reason_of(choice)
        is_at_a_call = may_call and reason in _AT_A_CALL
        if reason and reason not in AT_THE_END | AT_THE_LIMIT and not is_at_a_call:
            raise BrokenOffError(f"The answer of the endpoint {self._name} broke off ({reason}). Run again.")
        return bool(reason)

    def _require_whole_input(self, completion: Completion) -> None:
        usage = completion.usage
        parts = (part for message in completion.prompt.messages for part in message.parts)
        words = sum(_words_in(part.text) for part in parts if isinstance(part, Text))
        read = (usage.input_tokens or 0) + (usage.cached_tokens or 0)  # some leave what was cached out of the count
        if self.may_cut_input and 0 < read < words * _LEAST_TOKENS_A_WORD:
            raise RemoteError(
                f"The endpoint {self._name} read only {read:,} tokens of {words:,} words, so it cut the input. "
                "Raise the context length on that server, or shorten the text."
            )


def _thought_and_text(delta: Reply) -> tuple[str, str]:
    """Return a delta's thought and its text. Mistral gives both as a list of parts."""
    content = delta.get("content")
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    thoughts = [delta.get("reasoning_content") or delta.get("reasoning"), *(part.get("thinking") for part in parts)]
    return _text_in(thoughts), _text_in(content)


def _text_in(content: object) -> str:
    if isinstance(content, list):
        return "".join(map(_text_in, content))
    if isinstance(content, dict):
        return _text_in(content.get("text"))
    return content if isinstance(content, str) else ""


def _has_content(choice: Reply) -> bool:
    delta = choice.get("delta") or {}
    return any(value for key, value in delta.items() if key != "role")


def _words_in(text: str) -> int:
    """Count a text's words, by characters for Chinese and Japanese, which set no spaces."""
    unspaced = re.findall("[\u3040-\u30ff\u3400-\u9fff]", text)
    return len(text.split()) + len(unspaced) // _MOST_CHARACTERS_A_WORD


def _unboxed(text: str) -> str:
    try:
        return json.dumps(json.loads(text)[BOX], ensure_ascii=False)
    except (ValueError, LookupError, TypeError):  # the text is checked against the schema afterwards
        return text


def _message(message: Message) -> Reply:
    [first, *more] = message.parts
    if isinstance(first, Text) and not more:
        return {"role": message.role, "content": first.text}
    return {"role": message.role, "content": [content_part(part) for part in message.parts]}


load = OpenAiEngine
