"""Has the model say what the connected pictures show, before any prompt is written."""

import collections
import contextlib
from collections.abc import Mapping
from dataclasses import replace

from ...core.errors import AnswerError, LLMError
from ...core.events import Delta, Event, Outcome, Progress, Result
from ...core.options import Sampling
from ...core.values import Chat, Job, Message, Text
from ...core.watcher import Watcher
from ...pipeline import Pipeline
from ...prompts.guides import Mode
from ...prompts.presets import Preset
from ..answering import Answering
from ..asking import Done, Send, Steps, directly, run_the_rest
from ..question import Lazy, Question
from .instructions import ECHOES
from .layout import lines_in
from .order import Order
from .variations import variations

_LOOKING = Preset(
    name="look",
    instruction="Describe this picture in one or two plain sentences: who or what it shows, their colours, and where.",
    output="paragraph",
)
_NO_PROMPT_YET = "The idea comes later, so write no prompt yet."
_SAMPLING = Sampling(max_new_tokens=80, temperature=0)


def quietly(watcher: Watcher, progress: Progress) -> Watcher:
    """Text that only prepares the prompts is not shown as an answer."""

    def emit(event: Event) -> None:
        watcher.emit(progress if isinstance(event, Delta | Outcome) else event)

    return Watcher(emit, watcher.stopped)


def with_a_picture_of_their_own(orders: Mapping[int, Order]) -> set[int]:
    """Gives the orders with one picture to describe, which no other order has."""
    uses = collections.Counter(picture for order in orders.values() for picture in _to_describe(order))
    return {at for at, order in orders.items() if [uses[picture] for picture in _to_describe(order)] == [1]}


def look(
    pipeline: Pipeline, job: Job, orders: Mapping[int, Order], watcher: Watcher
) -> tuple[dict[Lazy, str], dict[int, LLMError]]:
    """Gives what each picture shows, and the orders with one that failed."""
    shown = {picture: "" for order in orders.values() for picture in order.pictures}
    tasks = {picture: looking(picture, order) for order in orders.values() for picture in _to_describe(order)}
    pictures = [*tasks]
    answers: Done = {}
    errors = run_the_rest(pipeline, job, dict(enumerate(tasks.values())), watcher, answers)
    unseen = {pictures[at]: error for at, error in errors.items()}
    faults = {at: unseen[one] for at, order in orders.items() for one in order.pictures if one in unseen}
    return shown | {pictures[at]: result.response for at, result in answers.items()}, faults


def looking(picture: Lazy, order: Order, send: Send = directly) -> Steps[Result]:
    """An order's only picture is described under its guide, so that the prompt can be written on the same reading."""
    by_itself = Answering(Question("", _SAMPLING, preset=_LOOKING, media=[picture]))
    if len(order.pictures) == 1:
        with contextlib.suppress(AnswerError):
            result = by_itself.finish((yield from send(_under_the_guide(order))))
            if not _follows_the_guide(result.response, order.brief().mode):
                return result
    return (yield from by_itself.run(send))


def _to_describe(order: Order) -> list[Lazy]:
    return [] if order.brief().guide.is_for_a_rewriter else order.pictures


def _under_the_guide(order: Order) -> Chat:
    """Makes the request for the order's prompt, with another question at its end."""
    [writing] = variations(order, replace(order.brief(), pictures=("",)), [""], Watcher())
    request = writing.request()
    *guide, last = request.messages
    asking = Message(last.role, (*last.parts[:-1], Text(f"{_NO_PROMPT_YET} {_LOOKING.instruction}")))
    return Chat(
        messages=(*guide, asking),
        sampling=_SAMPLING,
        stops_at_loop=True,
        guide_messages=request.guide_messages,
        has_a_follow_up=True,
    )


def _follows_the_guide(answer: str, mode: Mode) -> bool:
    """Whether the model wrote the guide's form, or copied from its examples, in place of looking."""
    has_a_label = any(line.label for line in lines_in(answer, (*mode.parts, *ECHOES)))
    is_copied = any(shows in answer for example in mode.examples for shows in example.pictures)
    return has_a_label or is_copied or answer.startswith("{")
