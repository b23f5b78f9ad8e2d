"""Answers that come from the workflow rather than from a model, with the history that a follow-up needs."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.errors import InputError
from ...core.events import Result
from ...core.values import Message, Text
from ...tasks.failures import placeholder
from ...tasks.generate.items import conversation_for
from ...tasks.question import History, Question
from .texts import Text as SavedText


def kept_results(answers: Sequence[str | None]) -> list[Result]:
    return [
        placeholder(item, f"Item {item + 1} has no kept text.") if answer is None else SavedText(answer).as_result(item)
        for item, answer in enumerate(answers)
    ]


def history_of(question: Question, result: Result) -> History:
    return (*conversation_for(question), Message("assistant", (Text(result.response),)))


def as_kept(answers: Sequence[str | None], items: Sequence[Question]) -> list[tuple[Result, History]]:
    if len(items) == 1:
        items = [items[0]] * len(answers)
    elif len(answers) == 1:
        items = [_all_in_one(items)]
    elif len(answers) != len(items):
        raise InputError(
            f"{len(answers)} answers are kept, but {len(items)} items arrived, so history cannot tell which is about "
            "which. Connect the same items again, or press Let the model write."
        )
    return [(result, history_of(item, result)) for result, item in zip(kept_results(answers), items, strict=True)]


def _all_in_one(items: Sequence[Question]) -> Question:
    """Merges a batch into one question, since a single kept answer's history holds the whole batch."""
    media = dict.fromkeys(read for item in items for read in item.media)
    documents = {id(document): document for item in items for document in item.documents}
    prompts = dict.fromkeys(item.prompt for item in items)
    return replace(items[0], prompt="\n\n".join(prompts), media=list(media), documents=list(documents.values()))
