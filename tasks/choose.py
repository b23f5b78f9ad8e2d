"""LLM Choose's work: one of some labels, by probability where the engine gives one, and otherwise by a schema."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import AnswerError, InputError, UnsupportedError
from ..core.events import Result
from ..core.options import Sampling
from ..core.values import Job, Score
from ..core.watcher import Watcher
from ..llm_inputs import as_score
from ..pipeline import Pipeline
from ..targets.holding import model_held
from .answering import Answering
from .asking import Aside, Done, Steps, results, run_the_rest
from .question import Question

_CANNOT_SCORE = (UnsupportedError, AnswerError)


@dataclass(frozen=True)
class LabelQuestion:
    question: Question
    labels: Sequence[str]


@dataclass(frozen=True)
class Chosen:
    result: Result  # its response is the label
    index: int  # -1 for an item that failed
    shares: dict[str, float]  # by label; empty if it was not decided by probability


def choose(
    pipeline: Pipeline, job: Job, label_questions: Sequence[LabelQuestion], watcher: Watcher, done: Done | None = None
) -> list[Chosen]:
    done = {} if done is None else done
    scorings = {at: _scored(item) for at, item in enumerate(label_questions) if not item.question.reasoning}
    with model_held():
        with contextlib.suppress(*_CANNOT_SCORE):  # any other fault of an item comes again with its schema
            run_the_rest(pipeline, job, scorings, watcher, done)
        found = results(pipeline, job, list(map(_written, label_questions)), watcher, done=done)
    return [_chosen(result, item.labels) for result, item in zip(found, label_questions, strict=True)]


def _scored(item: LabelQuestion) -> Steps[Result]:
    item.question.require_no_fault()
    result = yield Aside(_as_score(item))
    [shares] = result.scores.shares()
    return result.with_response(item.labels[shares.index(max(shares))])


def _written(item: LabelQuestion) -> Steps[Result]:
    item.question.require_no_fault()
    result = yield from Answering(_with_schema(item)).run()
    return result.with_response(json.loads(result.response))


def _chosen(result: Result, labels: Sequence[str]) -> Chosen:
    if result.error:
        return Chosen(result, -1, {})
    shares = [dict(zip(labels, row, strict=True)) for row in result.scores.shares()]
    return Chosen(result, labels.index(result.response), next(iter(shares), {}))


def _as_score(item: LabelQuestion) -> Score:
    listed = ", ".join(f'"{label}"' if "," in label else label for label in item.labels)
    text = f"{item.question.prompt}\nAnswer with exactly one of: {listed}.".strip()
    return as_score(Answering(replace(item.question, prompt=text)).request(), [text], item.labels)


def _with_schema(item: LabelQuestion) -> Question:
    # A token is at least a byte, and reasoning takes half of whatever there is.
    room = 2 * max(len(json.dumps(label)) for label in item.labels) + (2048 if item.question.reasoning else 8)
    schema = json.dumps({"type": "string", "enum": item.labels}, ensure_ascii=False)
    return replace(
        item.question, schema=schema, sampling=Sampling(max_new_tokens=room, temperature=0), left_to_the_model=()
    )


def parse_labels(text: str) -> list[str]:
    """Reads labels, one a line. A single line may use commas or bars."""
    lines = [line for line in text.splitlines() if line.strip()]
    labels = [label.strip() for label in (re.split(r"[,|]", lines[0]) if len(lines) == 1 else lines) if label.strip()]
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise InputError("Give at least two labels, one a line, with none repeated.")
    return labels
