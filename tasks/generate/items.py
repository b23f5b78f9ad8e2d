"""Lists of inputs to items, and items to answers."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ...core import limits
from ...core.checks import require_choice
from ...core.errors import InputError, LLMError
from ...core.events import Result
from ...core.values import Chat, Job, Message, Part, Text, with_results
from ...core.watcher import Watcher
from ...media.images import image_from_file
from ...pipeline import Pipeline
from ...prompts.presets import Preset
from ...targets.holding import model_held
from ...tools.toolbox import Toolbox
from ..answering import Answering
from ..asking import Done, Steps, directly, run_the_rest
from ..failures import flowing_on
from ..question import History, Lazy, Question
from ..tagging.vocabulary import with_vocabulary
from ..write.instructions import as_plain_preset
from ..write.writing import Writing
from .calling import Calling

T = TypeVar("T")
IMAGES_AS = ("separate", "together", "video")


def item_count(lists: dict[str, Sequence[object]]) -> int:
    """Counts the items. One value serves all items, and longer lists pair up."""
    lengths = {name: len(values) for name, values in lists.items() if len(values) > 1}
    if len(set(lengths.values())) > 1:
        described = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The lists do not pair up: {described}. Give each input one value, or lists of one length.")
    return max(lengths.values(), default=1)


def for_item(values: Sequence[T], index: int) -> T:
    return values[index if len(values) > 1 else 0]


def image_parts(path: Path, max_side: int) -> list[Part]:
    return [image_from_file(path, max_side)]


def numbered(images: Sequence[Lazy]) -> list[Lazy]:
    """Puts a number before each of several images, so that a question or an answer can name one."""

    def read(number: int, image: Lazy) -> list[Part]:
        return [Text(f"Image {number}:"), *image(), Text("\n")]

    return list(images) if len(images) == 1 else [functools.partial(read, *entry) for entry in enumerate(images, 1)]


def group_images(images: Sequence[Lazy], images_as: str, as_video: Lazy) -> list[list[Lazy]]:
    require_choice("images_as", images_as, IMAGES_AS)
    if not images:
        return [[]]
    if images_as == "together" and len(images) > limits.IMAGES_TOGETHER:
        raise InputError(
            f"{len(images)} images are over the limit of {limits.IMAGES_TOGETHER} together. Set images_as to "
            "separate or video."
        )
    if images_as == "separate":
        return [[image] for image in images]
    return [numbered(images)] if images_as == "together" else [[as_video]]


def task_for(question: Question, watcher: Watcher = Watcher()) -> Answering | Writing:
    if question.preset.modes and not question.schema:
        return Writing.of_preset(question, watcher)
    return Answering(replace(question, preset=as_plain_preset(question.preset)), watcher)


def ask(
    pipeline: Pipeline,
    job: Job,
    questions: Sequence[Question],
    watcher: Watcher,
    toolbox: Toolbox | None = None,
    *,
    count: int = 1,
    done: Done | None = None,
) -> list[tuple[Result, History]]:
    """Answers the questions, each `count` of which are variations of one.

    A failed item has a placeholder, and no history.
    """
    done = {} if done is None else done
    conversations: dict[int, History] = {}
    callings = [Calling(toolbox, question) for question in questions] if toolbox else []

    def answered(item: int) -> Steps[Result]:
        question = questions[item]
        question.require_no_fault()
        first = item - item % count
        if callings and item != first:
            callings[item].follow(callings[first], done.get(first))

        def send(request: Chat) -> Steps[Result]:
            conversations.setdefault(item, question.as_history(request.messages))
            return callings[item].send(request) if callings else directly(request)

        asked = with_vocabulary(pipeline, callings[item].question if callings else question, watcher)
        return (yield from task_for(asked, watcher).run(send))

    # A tool may place an order, so only an item's first variation calls, and the others wait for its results.
    leading = range(0, len(questions), count if toolbox else 1)
    errors: dict[int, LLMError] = {}
    with model_held(), _unanswered_calls_told(callings, leading, done):
        for places in (leading, [at for at in range(len(questions)) if at not in leading]):
            errors |= run_the_rest(pipeline, job, {at: answered(at) for at in places}, watcher, done)
    found = flowing_on(done, errors, count)
    if callings:
        found = [callings[result.item].with_its_calls(result) if result.error else result for result in found]
    return [(result, _history(conversations.get(result.item), questions[result.item], result)) for result in found]


def answer_the_rest(pipeline: Pipeline, job: Job, questions: Sequence[Question], watcher: Watcher, done: Done) -> None:
    """Adds the answers that `done` lacks, with no tools. An item that fails is left out."""

    def answered(question: Question) -> Steps[Result]:
        question.require_no_fault()
        return (yield from task_for(with_vocabulary(pipeline, question, watcher), watcher).run())

    run_the_rest(pipeline, job, dict(enumerate(map(answered, questions))), watcher, done)


@contextlib.contextmanager
def _unanswered_calls_told(callings: Sequence[Calling], places: range, done: Done) -> Iterator[None]:
    """Warns of the tool calls of items that failed or were stopped, since no answer shows them."""
    try:
        yield
    finally:
        for at in places if callings else ():
            if at not in done:
                callings[at].tell_of_its_calls()


def _history(conversation: History | None, question: Question, result: Result) -> History:
    if result.error:
        return ()
    conversation = conversation or conversation_for(question)
    return (*with_results(conversation, result.calls), Message("assistant", (Text(result.response),)))


def conversation_for(question: Question) -> History:
    """Gives what a model would have been sent, for an answer that it did not have to write in this run."""
    if task_for(question).without_a_model():
        return (Message("user", (Text(question.prompt),)),)
    with contextlib.suppress(InputError):  # the preset lacks its picture or its sound, which a kept answer can spare
        return question.as_history(task_for(question).request().messages)
    if question.media or question.documents:
        return question.as_history(task_for(replace(question, preset=Preset())).request().messages)
    return question.as_history((*question.history, Message("user", (Text(question.prompt),))))
