"""Streams a run's operations through a loaded model, a window at a time, and retries those that did not fit."""

import collections
import queue
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace

from .backends.process.worker import Inbox, Worker
from .core.commands import advice
from .core.errors import ContextError, LLMError, OutOfMemoryError
from .core.events import Delta, Failure, Outcome, Result
from .core.values import Chat, Operation, Passage, Room, Text
from .core.watcher import Watcher
from .llm_inputs import describe_reduction, shrink
from .planning.sizing import Plan

_MOST_BYTES_IN_A_TOKEN = 12  # on average over a text, with a wide margin


@dataclass
class Pending:
    index: int
    original: Operation
    operation: Operation  # with its media as reduced so far
    fitted_to: str = ""


class Feed:
    """A run's operations, pulled only as they are needed, so that a long run holds no more than a short one."""

    def __init__(self, operations: Iterable[Operation], window: int, expected: int = 0) -> None:
        self._source = (Pending(index, operation, operation) for index, operation in enumerate(operations))
        self._waiting: collections.deque[Pending] = collections.deque()
        self.window = window
        self.taken = False
        self.expected = len(operations) if isinstance(operations, Sized) else expected  # 0 if nobody knows
        # Fits an operation to the model. A target sets it once the model is known.
        self.adapt: Callable[[Operation], Operation] = lambda operation: operation

    def peek(self, count: int) -> list[Pending]:
        while len(self._waiting) < count:
            item = next(self._source, None)
            if item is None:
                break
            self._waiting.append(item)
        return list(self._waiting)[:count]

    def upcoming(self, count: int) -> list[Operation]:
        return [item.operation for item in self.peek(count)]

    def take(self, count: int) -> list[Pending]:
        self.taken = True
        items = [self._waiting.popleft() for _ in self.peek(count)]
        for item in items:
            if item.operation is item.original:
                item.operation = self.adapt(item.operation)
                item.original = item.operation
        return items

    def put_back(self, items: Iterable[Pending]) -> None:
        self._waiting.extendleft(sorted(items, key=lambda item: -item.index))


@dataclass
class Dispatch:
    """One stretch of a run. It ends when the feed does, or when an item needs a longer context than `room`."""

    worker: Worker
    room: Room
    ceiling: int
    limited_by: str  # what the user can change about the ceiling
    check: Callable[[Operation], None]
    watcher: Watcher
    retry_on_memory: bool = True
    wanted_tokens: int = 0
    _running: dict[int, Pending] = field(default_factory=dict)
    _inbox: Inbox = field(default_factory=queue.SimpleQueue)

    def run(self, feed: Feed) -> Generator[tuple[Pending, Outcome], None, None]:
        try:
            yield from self._submit(feed.take(self.room.rows))
            while self._running or (not self.wanted_tokens and feed.peek(1)):
                if self._can_submit(feed):
                    self.watcher.check()
                    # Later items go in one at a time, so that the next are decoded while the engine works.
                    count = 1 if self._running else self.room.rows
                    yield from self._submit(feed.take(count))
                    continue
                event = self.worker.receive(self._inbox, self.watcher)
                if isinstance(event, Result | Failure):
                    yield from self._settle(event, feed)
                elif event:
                    self.watcher.emit(event)
        except OutOfMemoryError:
            for index in self._running:
                self.watcher.emit(Delta(index, restart=True))
            feed.put_back(self._running.values())
            raise
        finally:
            self.worker.cancel(self._inbox)

    def _can_submit(self, feed: Feed) -> bool:
        if len(self._running) >= feed.window or self.wanted_tokens or not self._inbox.empty():
            return False
        upcoming = feed.upcoming(1)
        # Waiting in the engine, it would take the place of a picture that is about to be asked about again.
        must_wait = any(isinstance(one, Chat) and one.has_a_follow_up for one in upcoming)
        return bool(upcoming) and not (must_wait and len(self._running) >= self.room.rows)

    def _submit(self, items: list[Pending]) -> Iterator[tuple[Pending, Outcome]]:
        accepted = []
        for item in items:
            try:
                self.check(item.operation)
                accepted.append(item)
            except LLMError as error:
                yield item, Failure.of(item.index, error)
        self._running.update({item.index: item for item in accepted})
        self.worker.submit(self._inbox, [(item.index, item.operation) for item in accepted], self.room)

    def _settle(self, outcome: Outcome, feed: Feed) -> Iterator[tuple[Pending, Outcome]]:
        error = outcome.error() if isinstance(outcome, Failure) else None
        if isinstance(error, OutOfMemoryError) and self.retry_on_memory:
            raise error
        item = self._running.pop(outcome.item)
        if isinstance(outcome, Result) and item.operation is not item.original:
            reduction = describe_reduction(item.original, item.operation, item.fitted_to)
            yield item, replace(outcome, warnings=(reduction, *outcome.warnings))
        elif isinstance(error, OutOfMemoryError) and (smaller := shrink(item.operation, share=0.5)):
            yield from self._retry(item, smaller, fitted_to="in memory")
        elif isinstance(error, ContextError) and error.needed:
            yield from self._fit_to_context(item, error, feed)
        else:
            yield item, outcome

    def _fit_to_context(self, item: Pending, error: ContextError, feed: Feed) -> Iterator[tuple[Pending, Outcome]]:
        """Retry an item with a longer context if one can be had, else with smaller media, else fail it."""
        if error.needed <= self.ceiling:
            self.wanted_tokens = max(self.wanted_tokens, error.needed)
            self.watcher.emit(Delta(item.index, restart=True))  # a server may find out only as it writes
            feed.put_back([item])
        elif smaller := shrink(item.operation, self._share(item.operation, error.needed)):
            yield from self._retry(item, smaller, fitted_to=f"the context of {self.ceiling:,} tokens")
        else:
            refusal = too_long(item.operation, f"{error.needed:,} tokens ({error})", self.ceiling, self.limited_by)
            yield item, Failure.of(item.index, refusal)

    def _retry(self, item: Pending, smaller: Operation, fitted_to: str) -> Iterator[tuple[Pending, Outcome]]:
        self.watcher.emit(Delta(item.index, restart=True))
        retried = Pending(index=item.index, original=item.original, operation=smaller, fitted_to=fitted_to)
        yield from self._submit([retried])

    def _share(self, operation: Operation, needed: int) -> float:
        answer = operation.answer_tokens
        return (self.ceiling - answer) / max(needed - answer, 1)


def too_long(operation: Operation, needed: str, ceiling: int, limited_by: str) -> ContextError:
    has_whole_files = operation.file_count and not any(isinstance(part, Passage) for part in operation.parts())
    how = advice("set pages to relevant on LLM Load Files", "add --pages relevant")
    offer = f"To send only the passages that bear on your question, {how}. " if has_whole_files else ""
    if isinstance(operation, Chat) and (operation.tools or operation.rounds):
        offer += "Tools and their results count too: list fewer, or lower max_calls. "
    return ContextError(
        f"This request needs {needed}, but only {ceiling:,} are available. Nothing was cut. {offer}"
        f"Shorten the text, choose fewer pages, lower max_new_tokens or max_image_side, or {limited_by}."
    )


def limited_by(plan: Plan) -> str:
    if plan.ceiling == plan.choice.profile.shape.context:
        return "choose a model with a longer context"
    if plan.choice.options.context_length:
        return "raise context_length on LLM Model Options"
    return "use a smaller model or Run on Modal, since memory is what limits the context here"


def require_plausible_length(operations: Sequence[Operation], plan: Plan) -> None:
    """Refuse, before any download, operations that are all plainly too long.

    The tokenizer's exact count comes later.
    """

    def least(operation: Operation) -> int:
        texts = (part.text for part in operation.parts() if isinstance(part, Text) and not isinstance(part, Passage))
        text = sum(len(" ".join(text.split())) for text in texts)
        return text // _MOST_BYTES_IN_A_TOKEN + operation.answer_tokens + 1

    shortest = min(operations, key=least)
    tokens = least(shortest)
    if tokens > plan.ceiling:
        raise too_long(shortest, f"at least {tokens:,} tokens", plan.ceiling, limited_by(plan))
