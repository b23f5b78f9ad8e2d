"""Peers that are asked exactly what a node asked of our engine: the same text, the same pictures, in the same order."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import requests

from resident_llm.backends.chat.template import ChatTemplate
from resident_llm.core import wire
from resident_llm.core.values import Message, Score, Text
from resident_llm.models.gguf import read_header

MARKER = "<picture>"


class Ask(NamedTuple):
    text: str  # rendered, with MARKER for each picture
    pictures: list[str]  # in base64
    tokens: int  # that our side wrote, and so the most that a peer writes


class Work(NamedTuple):
    """Steps follow one another. The items of a step go at once, and the asks of an item in turn."""

    steps: list[list[list[Ask]]]

    @property
    def asks(self):
        return [ask for step in self.steps for item in step for ask in item]

    def unchecked(self):
        """Only each item's first request for a text, without the questions about it or a second try."""
        firsts = [[[ask for ask in item if ask.tokens > 1][:1] for item in step] for step in self.steps]
        return Work([[item for item in step if item] for step in firsts if any(step)])

    def beginning_with(self, text):
        """Another text for the first request, which keeps its pictures and the length of its answer."""
        [[first, *later_asks], *other_items], *later_steps = self.steps
        return Work([[[first._replace(text=text), *later_asks], *other_items], *later_steps])

    def first_tokens(self):
        """Enough to warm a side: one token for each ask, so that it has read the guide and the checks' rules."""
        return Work([[[ask._replace(tokens=1) for ask in item] for item in step] for step in self.steps])


class Recording:
    def __init__(self, comfy, gguf):
        self._comfy = comfy
        with gguf.open("rb") as file:
            self._template = ChatTemplate.from_gguf(read_header(file.read, gguf.name), MARKER)

    def take(self):
        runs = wire.decode(self._comfy.http.get(f"{self._comfy.url}/recorded").content)
        return Work([[list(self._asks(item)) for item in run] for run in runs])

    def rendered(self, text):
        return self._template.render([Message("user", (Text(text),))], reasoning=False).text

    def about_a_picture(self, text):
        return self.rendered(text).replace(text, MARKER + text)

    def _asks(self, item):
        for operation, outcome in zip(item[::2], item[1::2], strict=True):
            conversations = operation.conversations() if isinstance(operation, Score) else [operation.messages]
            for messages in conversations:
                prompt = self._template.render(messages, reasoning=False, has_a_guide=bool(operation.guide_messages))
                pictures = [base64.b64encode(image.png).decode() for image in prompt.media]
                yield Ask(prompt.text, pictures, max(outcome.metadata["output_tokens"], 1))


class Timing(NamedTuple):
    seconds: float
    tokens: int  # written
    read: int = 0  # tokens, from a cache or not
    reading: float = 0  # seconds that went into no answer's writing, where the peer tells


class Answer(NamedTuple):
    tokens: int
    read: int
    writing: float = 0  # seconds


def replay(work, answer, *, at_once=True):
    """`answer` takes an Ask, and gives an Answer."""

    def answered(item):
        answers = [answer(ask) for ask in item]
        return answers, time.perf_counter() - sum(one.writing for one in answers)

    start = time.perf_counter()
    answers, reading = [], 0
    for step in work.steps:
        step_start = time.perf_counter()
        with ThreadPoolExecutor(len(step) if at_once else 1) as pool:
            items = list(pool.map(answered, step))
        answers += [one for item, _ in items for one in item]
        if at_once:
            reading += max(read_until for _, read_until in items) - step_start
        else:
            reading += time.perf_counter() - step_start - sum(one.writing for item, _ in items for one in item)
    tells = any(one.writing for one in answers)
    written, read = sum(one.tokens for one in answers), sum(one.read for one in answers)
    return Timing(time.perf_counter() - start, written, read, reading if tells else 0)


def _post(url, body):
    reply = requests.post(url, json=body, timeout=3600)
    assert reply.ok, reply.text
    return reply.json()


def ask_bare_engine(server, ask):
    prompt = ask.text.replace(MARKER, server.marker)
    if ask.pictures:
        prompt = {"prompt_string": prompt, "multimodal_data": ask.pictures}
    body = {"prompt": prompt, "n_predict": ask.tokens, "ignore_eos": True, "temperature": 0, "top_k": 1}
    reply = _post(f"{server.url}/completion", body)
    return Answer(reply["tokens_predicted"], reply["tokens_evaluated"], reply["timings"]["predicted_ms"] / 1000)


def ask_plain_loop(plain, ask):
    """For one picture and a question. llama-cpp-python takes pictures only through its own template."""
    [picture] = ask.pictures
    question = ask.text.partition(MARKER)[2].rpartition("<end_of_utterance>")[0]
    [(read, written)] = plain.loop([(question, f"data:image/png;base64,{picture}")], ask.tokens)
    return Answer(written, read)
