"""What LLM Generate does, and what a node shows of its results."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from ...core.errors import InputError
from ...core.events import Answer, Json, Reasoning, Result
from ...core.options import WritingOptions
from ...core.values import Message, Text
from ...metadata import KEYS
from ...prompts.presets import Preset
from ...tasks.generate import History, Question, ask
from ..inputs import Lists, for_the_run, given, job, questions, text
from ..running import PIPELINE, watching
from .input_digest import input_digest
from .kept import kept_answers
from .variations import PROPERTY, Record, Run, Variation


@dataclass(frozen=True)
class Generated:
    answers: Sequence[tuple[Result, History]] = ()
    variations: int = 1  # of each item, which follow one another
    record: Record | None = None  # for the page to store in the workflow

    def shown(self) -> dict[str, list[object]]:
        more: dict[str, list[object]] = {
            "resident_llm_count": [self.variations],
            PROPERTY: [asdict(self.record)] if self.record else [],
        }
        return shown([result for result, _ in self.answers]) | more


def generate(lists: Lists, node_id: str, run: Run) -> Generated:
    if not (lists := given(lists)):
        return Generated()
    kept = kept_answers(text({"kept_answer": lists.get("kept_answer", [""])[0]}, "kept_answer"))
    shared = for_the_run(lists, "variations")
    count = WritingOptions().with_typed(shared).variations
    with watching(node_id) as (watcher, status):
        items = questions(lists, shared, node_id, watcher)
        if kept:
            return Generated(_kept(kept, items))
        asked = [varied for item in items for varied in item.variations(count)]
        status.expect(len(asked), asked[0].sampling.max_new_tokens)
        model = job(shared, node_id)
        if count == 1 or not run.has_node(node_id):  # a script's run has no workflow to store them in
            run.store(node_id, None)
            return Generated(ask(PIPELINE, model, asked, watcher), variations=count)
        inputs = input_digest(model, items, lists.get("preset", ()))
        record = run.record_of(node_id)
        if record and (record.inputs, record.count, len(record.answers)) == (inputs, count, len(asked)):
            answers = _recalled(record, asked)
        else:
            answers = ask(PIPELINE, model, asked, watcher)
            variations = [Variation(result.response, result.reasoning, [*result.warnings]) for result, _ in answers]
            record = Record(inputs=inputs, count=count, answers=variations)
        run.store(node_id, record)
        return Generated(answers, variations=count, record=record)


def _recalled(record: Record, asked: Sequence[Question]) -> list[tuple[Result, History]]:
    return [
        _without_a_model(number, question, variation)
        for number, (question, variation) in enumerate(zip(asked, record.answers, strict=True))
    ]


def _kept(answers: Sequence[str], items: Sequence[Question]) -> list[tuple[Result, History]]:
    if len(items) == 1:
        items = [items[0]] * len(answers)
    elif len(answers) == 1:
        items = [_all_in_one(items)]
    elif len(answers) != len(items):
        raise InputError(
            f"{len(answers)} answers are kept, but {len(items)} items arrived, so history cannot tell which is about "
            "which. Connect the same items again, or press Let the model write."
        )
    return [
        _without_a_model(number, item, Variation(answer, reasoning="", warnings=[]))
        for number, (answer, item) in enumerate(zip(answers, items, strict=True))
    ]


def _all_in_one(items: Sequence[Question]) -> Question:
    """A single kept answer stands for a whole batch, so its history holds the whole batch."""
    media = dict.fromkeys(read for item in items for read in item.media)
    documents = {id(document): document for item in items for document in item.documents}
    prompts = dict.fromkeys(item.prompt for item in items)
    return replace(items[0], prompt="\n\n".join(prompts), media=list(media), documents=list(documents.values()))


def _turns(question: Question) -> History:
    """What a model would have been given, up to its answer."""
    with contextlib.suppress(InputError):  # the preset lacks its picture or its sound, which a kept answer can spare
        return question.request().messages
    if question.media or question.documents:
        return replace(question, preset=Preset()).request().messages
    return (*question.history, Message("user", (Text(question.prompt),)))


def _without_a_model(item: int, question: Question, answer: Variation) -> tuple[Result, History]:
    metadata: dict[str, Json] = {**dict.fromkeys(KEYS), "warnings": [*answer.warnings], "kept": True}
    result = Result(item, (Reasoning(answer.reasoning), Answer(answer.response)), metadata)
    return result, (*_turns(question), Message("assistant", (Text(answer.response),)))


def shown(results: Sequence[Result], cards: Sequence[Sequence[object]] = ()) -> dict[str, list[object]]:
    """What the node displays, and keeps in the queue's history. Cards are pictures and scores, for each result."""
    return {
        "resident_llm": [
            {"response": result.response, "reasoning": result.reasoning, "metadata": result.metadata}
            | ({"cards": cards[at]} if cards else {})
            for at, result in enumerate(results)
        ],
        "text": [result.response for result in results],  # for app mode and the list of jobs
    }
