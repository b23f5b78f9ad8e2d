"""LLM Write Prompt's work, free of ComfyUI: look at the pictures, plan the takes, and write each prompt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core.errors import InputError, LLMError
from ...core.events import Progress, Result
from ...core.options import AUTO_SPEECH_MODEL
from ...core.values import DEFAULT_MODEL, Job
from ...core.watcher import Watcher
from ...pipeline import Pipeline
from ...prompts.presets import Preset
from ...prompts.prompt_syntax import bare, split_tags
from ...targets.holding import model_held
from ..asking import Done, Steps, as_an_aside, failing, results, run_the_rest
from ..failures import flowing_on
from ..revise.with_cast import revising
from ..speech.hearing import Hearing
from ..tagging.vocabulary import with_vocabulary
from . import takes
from .idea import Idea
from .looking import look, looking, quietly, with_a_picture_of_their_own
from .order import Order
from .ratios import ratio_in
from .variations import variations
from .watching import with_footage
from .writing import Writing


def write(
    pipeline: Pipeline,
    job: Job,
    orders: Sequence[Order],
    count: int,
    watcher: Watcher,
    *,
    done: Done | None = None,
    speech_model: str = AUTO_SPEECH_MODEL,
) -> list[Result]:
    """Writes `count` variations of each order, which follow one another. An order that fails does so alone."""
    done = {} if done is None else done
    errors = write_the_rest(pipeline, job, orders, count, watcher, done=done, speech_model=speech_model)
    return flowing_on(done, errors, count)


def write_the_rest(
    pipeline: Pipeline,
    job: Job,
    orders: Sequence[Order],
    count: int,
    watcher: Watcher,
    *,
    done: Done,
    speech_model: str,
) -> dict[int, LLMError]:
    """Adds the variations that `done` lacks, and gives the errors of those that failed."""
    places = {at: range(at * count, (at + 1) * count) for at in range(len(orders))}
    due = {at: order for at, order in enumerate(orders) if not all(place in done for place in places[at])}
    watcher.emit(Progress("count", "", 0, len(due) * count))
    job = _with_its_rewriter(job, orders)
    faults = _faults_of(due)

    def sound() -> dict[int, Order]:
        return {at: order for at, order in due.items() if at not in faults}

    with model_held():
        watched, unwatched = with_footage(Hearing(pipeline, job, speech_model, watcher), sound())
        due |= watched
        faults |= unwatched
        # An engine holds only a few pictures, so in a list each is described just before its prompt is written.
        look_later = with_a_picture_of_their_own(sound()) if count == 1 else set()
        look_now = {at: order for at, order in sound().items() if at not in look_later}
        shown, unseen = look(pipeline, job, look_now, quietly(watcher, Progress("survey", "the pictures")))
        faults |= unseen
        plans = _plan(pipeline, job, sound(), count, quietly(watcher, Progress("plan", "the variations")))
        tasks = {place: failing(fault) for at, fault in faults.items() for place in places[at]}
        limited: dict[int, Writing] = {}
        for at, order in sound().items():
            brief = order.brief()
            own = replace(order, question=with_vocabulary(pipeline, order.question, watcher, brief.guide))
            if at in look_later:
                tasks[at] = _looking_and_writing(own, watcher)
                continue
            seen = replace(brief, pictures=tuple(shown[picture] for picture in order.pictures) or brief.pictures)
            writings = dict(zip(places[at], variations(own, seen, plans[at], watcher), strict=True))
            tasks |= {place: writing.run() for place, writing in writings.items()}
            limited |= writings if count > 1 and order.options.vary.strip() else {}
        tasks |= _as_edits(pipeline, job, limited, quietly(watcher, Progress("plan", "the first take")), done)
        return run_the_rest(pipeline, job, dict(sorted(tasks.items())), watcher, done)


def revise(pipeline: Pipeline, job: Job, order: Order, change: str, watcher: Watcher) -> list[Result]:
    """Changes the prompt that stands in the place of the order's idea."""
    return results(pipeline, job, [revising(order.question, order.guide, change.strip(), order.cast)], watcher)


def negative_for(guide: Preset, prompts: Sequence[str]) -> str:
    """Without what a prompt asks for, such as a blurry photo."""
    tags = (bare(tag) for tag in split_tags(guide.negative))
    asked = " ".join(prompts)
    return ", ".join(tag for tag in tags if not re.search(rf"(?<!no )\b{re.escape(tag)}\b", asked, re.IGNORECASE))


def as_lines(prompts: Sequence[str]) -> str:
    return "\n".join(" ".join(prompt.split()) for prompt in prompts)


def ratio_of(result: Result) -> str:
    report = result.metadata.get("report")
    return ratio_in(report) if isinstance(report, list) else ""


def report_of(written: Sequence[Result]) -> str:
    reports = []
    for number, result in enumerate(written, 1):
        checks = result.metadata.get("report")
        unchecked = "Failed" if result.error else "Kept as it was, with no new check"
        lines = list(map(str, checks)) if isinstance(checks, list) else [unchecked]
        heading = [f"Prompt {number}"] if len(written) > 1 else []
        reports.append("\n".join([*heading, *lines]))
    warnings = dict.fromkeys(warning for result in written for warning in result.warnings)
    return "\n\n".join([*reports, *warnings])


def _with_its_rewriter(job: Job, orders: Sequence[Order]) -> Job:
    """A model that the user chose outranks the guide's."""
    rewriter = orders[0].guide.rewriter
    return replace(job, model=rewriter) if rewriter and job.model == DEFAULT_MODEL else job


def _faults_of(orders: Mapping[int, Order]) -> dict[int, LLMError]:
    faults: dict[int, LLMError] = {}
    for at, order in orders.items():
        try:
            order.brief()
        except InputError as error:
            faults[at] = error
    return faults


def _plan(
    pipeline: Pipeline, job: Job, orders: Mapping[int, Order], count: int, watcher: Watcher
) -> dict[int, list[str]]:
    """Gives each order's takes. They are blank where nothing may vary, or the model planned none."""
    tasks = {}
    for at, order in orders.items():
        brief = order.brief()
        vary = order.options.vary.strip() or ("" if brief.guide.is_for_a_rewriter else takes.aspects_of(brief))
        idea = " ".join(Idea.of(order.question.prompt, brief).plain.split())
        if count > 1 and vary and (idea or order.pictures):
            tasks[at] = takes.planning(
                idea or "a picture comes to life", vary, count=count, seed=order.question.sampling.seed
            )
    plans: Done = {}
    run_the_rest(pipeline, job, tasks, watcher, plans)
    return {at: takes.takes_in(plans[at].response if at in plans else "", count) for at in orders}


def _looking_and_writing(order: Order, watcher: Watcher) -> Steps[Result]:
    [picture] = order.pictures
    description = yield from looking(picture, order, as_an_aside)
    [writing] = variations(order, replace(order.brief(), pictures=(description.response,)), [""], watcher)
    return (yield from writing.run())


def _source_key(writing: Writing) -> tuple[int, str]:
    """Is equal for the takes of one order whose choices fell alike."""
    return id(writing.question.media), writing.question.prompt


def _as_edits(
    pipeline: Pipeline, job: Job, writings: Mapping[int, Writing], watcher: Watcher, done: Done
) -> dict[int, Steps[Result]]:
    """Writes each first take, and gives tasks that edit it. Takes written apart would differ in everything."""
    firsts = {_source_key(writing): place for place, writing in reversed([*writings.items()])}
    errors = run_the_rest(pipeline, job, {place: writings[place].run() for place in firsts.values()}, watcher, done)
    tasks = {}
    for place, writing in writings.items():
        first = firsts[_source_key(writing)]
        if first in errors:
            tasks[place] = failing(errors[first])
        elif writing.brief.take:
            change = f"{writing.brief.take}, in place of {writings[first].brief.take}"
            question = replace(writing.question, prompt=done[first].response)
            tasks[place] = revising(question, writing.brief.guide, change, writing.brief.cast)
    return tasks
