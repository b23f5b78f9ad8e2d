"""Runs a job on Modal: pinned here, staged there on a CPU, then generated in chunks on GPU workers."""

import functools
from collections.abc import Generator
from dataclasses import replace

import modal

from ...core import wire
from ...core.events import Json, Outcome, Progress
from ...core.settings import Settings
from ...core.values import Job
from ...dispatch import Feed
from ...llm_resolver import Resolver
from ...metadata import describe_files
from ...planning.demand import Demand
from ...planning.own_sampling import with_own_sampling
from ...planning.sizing import Choice
from ..remote.chunks import CallInbox, ChunkedRun
from ..remote.own_files import job_on_a_copy, local_name
from . import sdk
from .calls import Call
from .contract import APPS, WORKERS
from .deployment import ensure_deployed
from .gpus import choose_gpu
from .weights import place

# Compiling takes billed minutes, and saves some milliseconds a step. This is about 200 answers of the usual length.
_TOKENS_THAT_REPAY_COMPILING = 100_000


def run_on_modal(job: Job, feed: Feed, settings: Settings, resolver: Resolver) -> Generator[Outcome, None, None]:
    watcher = resolver.watcher
    home = resolver.folders.home
    demand = Demand.of(job.options, feed.upcoming(settings.batch_size))
    choice, gpu = choose_gpu(job, demand, settings, resolver)
    feed.adapt = functools.partial(with_own_sampling, choice)  # the worker does not know the model's catalogue name
    ensure_deployed(choice.engine.name, home, watcher)
    folders = [place(snapshot, settings, home, watcher) for snapshot in choice.snapshots]
    # The limits come from the settings alone, so a workflow cannot exceed them.
    function = modal.Function.from_name(APPS[choice.engine.name], WORKERS[choice.engine.name], client=sdk.client())
    worker = function.with_options(
        gpu=gpu,
        max_containers=settings.modal_max_containers,
        scaledown_window=min(max(settings.modal_idle_seconds, 2), 1200),
        timeout=max(settings.modal_run_seconds, 10),
    )
    fields: dict[str, Json] = {**describe_files(choice), "target": "modal", "modal_gpu": gpu}
    files = tuple(
        f"{folder}/{file.name}"
        for folder, snapshot in zip(folders, choice.snapshots, strict=True)
        for file in snapshot.files
    )

    def start(order: wire.Run, inbox: CallInbox) -> Call:
        watcher.emit(Progress("wait", f"a {gpu} on Modal"))
        return Call(worker, order, settings.modal_run_seconds, inbox)

    run = ChunkedRun(
        start=start,
        workers=settings.modal_max_containers,
        place="Modal",
        job=_job_there(job, _with_mode(choice, feed), folders),
        files=files,
        settings=settings,
        fields=fields,
        warnings=choice.warnings,
        watcher=watcher,
    )
    yield from run.outcomes(feed)


def _with_mode(choice: Choice, feed: Feed) -> Choice:
    """Settle vllm_mode by the whole run. A worker sees only a chunk, and would count each as another run."""
    if not choice.engine.compiles or choice.options.vllm_mode != "auto":
        return choice
    [first] = feed.upcoming(1)
    repays = feed.expected * first.answer_tokens >= _TOKENS_THAT_REPAY_COMPILING
    return replace(choice, options=replace(choice.options, vllm_mode="throughput" if repays else "eager"))


def _job_there(job: Job, choice: Choice, folders: list[str]) -> Job:
    """Return the job as the worker is to see it: its volume holds local models, so it never asks the Hub."""
    lora = ""
    if choice.adapter:
        _, file_name = choice.adapter
        lora = local_name(folders[1], file_name)  # in the order of `choice.snapshots`
    options = replace(choice.options, lora=lora, modal_gpu="auto", device="auto")
    return job_on_a_copy(Job(options=options), choice.profile, folders[0])
