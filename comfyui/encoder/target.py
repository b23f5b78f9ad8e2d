"""A pipeline whose every run goes to one text encoder."""

from collections.abc import Generator
from typing import Any

from ...backends.chat.tool_user import ToolUser
from ...backends.engine import Abort
from ...core.errors import AnswerError, InputError, UnsupportedError
from ...core.events import Failure, Json, Outcome
from ...core.options import MAX_TOKENS
from ...core.settings import Settings
from ...core.values import Chat, Job, Room
from ...core.watcher import Watcher
from ...dispatch import Feed
from ...metadata import describe_operation
from ...pipeline import Pipeline
from ...targets.protocol import Target
from ..running import HOST, PIPELINE
from .engine import EncoderEngine

_ROOM = Room(item_tokens=MAX_TOKENS, cache_tokens=MAX_TOKENS, rows=1)
_LACKING = ("frequency_penalty", "logit_bias")


class EncoderTarget(Target):
    def __init__(self, clip: Any) -> None:
        super().__init__(HOST, PIPELINE.manager)
        self._engine = EncoderEngine(clip)
        self._clip = clip

    def sends_to(self, job: Job) -> str:
        return ""

    def hears(self, job: Job, settings: Settings, watcher: Watcher) -> bool:
        return False

    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        if job.run_on_modal:
            raise InputError("A text encoder writes on this machine. Switch Run on Modal off, or disconnect clip.")
        while taken := feed.take(1):
            watcher.check()
            [item] = taken
            try:
                yield self._answer(item.index, _as_chat(item.operation), watcher)
            except AnswerError as error:
                yield Failure.of(item.index, error)

    def _answer(self, item: int, chat: Chat, watcher: Watcher) -> Outcome:
        result = ToolUser(self._engine, item, chat, watcher.emit, Abort()).respond(_ROOM)
        fields: dict[str, Json] = {
            "engine": "text encoder",
            "model": self._engine.writer.name,
            "target": "local",
            "device": str(self._clip.patcher.load_device),
        }
        return describe_operation(result, chat, fields)


class EncoderPipeline(Pipeline):
    def __init__(self, clip: Any) -> None:
        super().__init__(HOST)
        self._target = EncoderTarget(clip)
        self.for_speech = PIPELINE

    def target_for(self, job: Job, settings: Settings) -> Target:
        return self._target


def pipeline_for(clip: Any) -> Pipeline:
    """Gives the pipeline for a text encoder, or the usual one for None. An encoder that cannot write is refused."""
    return PIPELINE if clip is None else EncoderPipeline(clip)


def _as_chat(operation: object) -> Chat:
    if not isinstance(operation, Chat):
        raise UnsupportedError("A text encoder can only write.")
    if lacking := [name for name in _LACKING if name in operation.sampling.changed()]:
        raise UnsupportedError(f"A text encoder does not take {lacking[0]}. Reset it on LLM Sampling.")
    return operation
