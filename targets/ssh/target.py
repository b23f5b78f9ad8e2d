"""A machine of the user's as a target. It runs the whole pipeline, so it pins, downloads and plans for itself."""

import contextlib
from collections.abc import Generator
from dataclasses import replace
from typing import cast

from ...core import wire
from ...core.errors import HubRefusedError, InputError
from ...core.events import Delta, Event, Json, Outcome, Progress, Result
from ...core.settings import Settings, load_settings
from ...core.values import Job
from ...core.watcher import Watcher
from ...dispatch import Feed
from ...llm_resolver import Resolver
from ...models.references import Elsewhere, Named, parse_reference
from ...models.sources.hub import hub_token
from ..holding import after_the_job
from ..protocol import Target
from ..remote.chunks import ChunkedRun
from .link import Link
from .links import linked, open_links, require_box
from .program import DroppedError
from .uploading import is_only_here, job_there

_UNLOAD_SECONDS = 30


class _RetryState:
    """What a run has got done since its connection last broke."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._streaming: set[int] = set()
        self._uploaded: dict[str, int] = {}
        self.is_worth_another_try = True

    def note(self, event: Event) -> None:
        if isinstance(event, Delta):
            self._streaming.add(event.item)
        elif isinstance(event, Progress) and event.stage == "upload":
            self.is_worth_another_try |= event.done > self._uploaded.get(event.detail, 0)
            self._uploaded[event.detail] = event.done
        self._watcher.emit(event)

    def note_an_answer(self, item: int) -> None:
        self._streaming.discard(item)
        self.is_worth_another_try = True

    def begin_again(self, name: str) -> None:
        self.is_worth_another_try = False
        while self._streaming:
            self._watcher.emit(Delta(self._streaming.pop(), restart=True))
        self._watcher.emit(Progress("wait", f"{name}, since the connection broke"))


class SshTarget(Target):
    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        """Run a job on its box. A connection that breaks is made again, as long as each gets something done."""
        name = _reference(job).name
        if job.run_on_modal:
            raise InputError(f"{job.model} runs on {name}. Switch Run on Modal off, or choose another model.")
        retry_state = _RetryState(watcher)
        watcher = replace(watcher, emit=retry_state.note)
        token = ""
        while feed.peek(1):
            try:
                with linked(name, settings, watcher) as link:
                    if token:
                        link.ask(wire.HubToken(token), watcher)
                    with contextlib.closing(self._outcomes(job, feed, link, settings, watcher)) as outcomes:
                        for outcome in outcomes:
                            retry_state.note_an_answer(outcome.item)
                            yield outcome
            except DroppedError:
                if not retry_state.is_worth_another_try:
                    raise
                retry_state.begin_again(name)
            except HubRefusedError:
                # The token leaves this machine only for a repository that refuses the box without it.
                if token or not hub_token():
                    raise
                token = hub_token()

    def _outcomes(
        self, job: Job, feed: Feed, link: Link, settings: Settings, watcher: Watcher
    ) -> Generator[Outcome, None, None]:
        resolver = Resolver(self.host.folders(settings), watcher)
        inner = _without_ssh_prefix(job, resolver)
        fields: dict[str, Json] = {"target": "ssh"}
        if is_only_here(inner.model, resolver):
            fields |= {"repository": inner.model, "model": inner.model}
        if is_only_here(job.options.lora, resolver):
            fields["lora"] = job.options.lora
        run = ChunkedRun(
            start=link.call,
            workers=1,
            place=link.name,
            job=job_there(inner, link, resolver),
            settings=settings,
            fields=fields,
            watcher=watcher,
        )
        try:
            with contextlib.closing(run.outcomes(feed)) as outcomes:
                for outcome in outcomes:
                    yield _with_box_name(outcome, link.name)
        finally:
            if not job.keep_loaded:
                after_the_job(lambda: _ask_to_unload(link, wire.Inquiry("release", run.job)))

    def sends_to(self, job: Job) -> str:
        return require_box(_reference(job).name, load_settings()).host

    def hears(self, job: Job, settings: Settings, watcher: Watcher) -> bool:
        if known := self._as_known_here(job, settings, watcher):
            return super().hears(known, settings, watcher)
        return bool(self._inquire("hears", job, settings, watcher))

    def architecture(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        if known := self._as_known_here(job, settings, watcher):
            return super().architecture(known, settings, watcher)
        return str(self._inquire("architecture", job, settings, watcher))

    def pinned(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        resolver = Resolver(self.host.folders(settings), watcher)
        inner = _without_ssh_prefix(job, resolver)
        if is_only_here(inner.model, resolver):
            return inner.model
        return f"ssh:{_reference(job).name}/{self._inquire('pinned', job, settings, watcher)}"

    @classmethod
    def unload_all(cls) -> int:
        return sum(map(unload, open_links()))

    def _as_known_here(self, job: Job, settings: Settings, watcher: Watcher) -> Job | None:
        resolver = Resolver(self.host.folders(settings), watcher)
        inner = _without_ssh_prefix(job, resolver)
        is_known = isinstance(resolver.parse(inner.model), Named) or is_only_here(inner.model, resolver)
        return inner if is_known else None

    def _inquire(self, subject: str, job: Job, settings: Settings, watcher: Watcher) -> Json:
        resolver = Resolver(self.host.folders(settings), watcher)
        with linked(_reference(job).name, settings, watcher) as link:
            inquiry = wire.Inquiry(subject, job_there(_without_ssh_prefix(job, resolver), link, resolver))
            try:
                return link.ask(inquiry, watcher)
            except HubRefusedError:
                if not hub_token():
                    raise
                link.ask(wire.HubToken(hub_token()), watcher)
                return link.ask(inquiry, watcher)


def unload(link: Link) -> int:
    return cast(int, _ask_to_unload(link, wire.Inquiry("unload"))) if link.state.get("residents") else 0


def _ask_to_unload(link: Link, inquiry: wire.Inquiry) -> Json:
    try:
        return Watcher().call(lambda: link.ask(inquiry, Watcher()), _UNLOAD_SECONDS)
    except (DroppedError, TimeoutError):
        link.close()  # the box's models go with its worker
        return 0


def _reference(job: Job) -> Elsewhere:
    return cast(Elsewhere, parse_reference(job.model))  # any other kind picks another target


def _without_ssh_prefix(job: Job, resolver: Resolver) -> Job:
    reference = _reference(job)
    if isinstance(resolver.parse(reference.model), Elsewhere):
        raise InputError(f"{reference.name} cannot pass {reference.model} on. Name a model that it can run itself.")
    return replace(job, model=reference.model)


def _with_box_name(outcome: Outcome, name: str) -> Outcome:
    if not isinstance(outcome, Result):
        return outcome
    return replace(outcome, metadata={**outcome.metadata, "model": f"ssh:{name}/{outcome.metadata['model']}"})
