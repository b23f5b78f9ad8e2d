"""What is done with a model besides asking it: pulling, updating, warming up and previewing."""

import contextlib
from dataclasses import replace

from PIL import Image as Pillow

from ...core.errors import UnsupportedError
from ...core.events import Result, Warned
from ...core.options import Sampling
from ...core.settings import load_settings
from ...core.values import Chat, Job
from ...core.watcher import Watcher
from ...llm_inputs import build_chat
from ...llm_profiles import Profile
from ...media.images import bounded
from ...pipeline import Pipeline
from ...planning.demand import Demand
from ...targets.local.templates import rendered, stage_with_sound_template


def pull(pipeline: Pipeline, job: Job, watcher: Watcher, *, update: bool = False) -> Profile:
    """Downloads the build that a run would choose."""
    settings = load_settings()
    planner = pipeline.planning.planner(settings, watcher)
    planner = replace(planner, resolver=replace(planner.resolver, update=update))
    ready = pipeline.planning.prepare(planner, planner.inspect(job), Demand(job.options))
    for warning in (*ready.plan.warnings, *ready.warnings):
        watcher.emit(Warned(warning))
    stage_with_sound_template(ready.plan.choice, needs=(), limit_gib=settings.download_limit_gib, watcher=watcher)
    return ready.plan.choice.profile


def warm_up(pipeline: Pipeline, job: Job, watcher: Watcher) -> list[Result]:
    """Loads a model and runs each kind of request that it takes, so that the first real one is at full speed."""
    job = replace(job, keep_loaded=True)
    brief = Sampling(max_new_tokens=8, temperature=0)
    results = pipeline.answer(job, [build_chat("Name a colour.", brief)], watcher)
    image = bounded(Pillow.new("RGB", (512, 512), "red"), 512)
    with contextlib.suppress(UnsupportedError):  # a text model refuses before any work is done
        results += pipeline.answer(job, [build_chat("Name this colour.", brief, media=[image])], watcher)
    return results


def preview(pipeline: Pipeline, job: Job, request: Chat, watcher: Watcher) -> str:
    """Renders the text that the model would get. Only its tokenizer files are downloaded."""
    planner = pipeline.planning.foreseeing_planner(load_settings(), watcher)
    plan = planner.best(planner.inspect(job), Demand.of(job.options, [request]))
    return rendered(plan.choice.profile, request, watcher)
