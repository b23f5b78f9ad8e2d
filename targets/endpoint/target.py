"""An endpoint from the user's settings as a target."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from ...backends.http.client import ServerError
from ...backends.process.worker import Worker
from ...backends.registry import ENDPOINT
from ...core import wire
from ...core.commands import advice
from ...core.errors import InputError, RemoteError
from ...core.events import Json, Outcome, Progress, Result
from ...core.options import MAX_TOKENS
from ...core.settings import Endpoint, Settings, load_settings, settings_path
from ...core.values import GIB, Device, Job, LoadSpec, Operation, Passage, Room
from ...core.watcher import Watcher
from ...dispatch import Dispatch, Feed
from ...metadata import describe_operation
from ...models.references import Elsewhere, parse_reference
from ...planning.demand import Demand, require_abilities
from ...resident_manager import Claim
from ..holding import after_the_job
from ..protocol import Target
from .faults import explain
from .kinds import OLLAMA
from .leftovers import Receipt, free_leftovers
from .served import EndpointWorker, ServedModel
from .survey import LoadedModel, Model, Server, survey

T = TypeVar("T")
_ROWS = 4  # few at once, since such servers queue the rest or run out of context
_UNLIMITED = 2 * MAX_TOKENS
_LEAST_CONTEXT = 4096
_ASKING_SECONDS = 60
# Guesses, for making room before a server loads a model. Afterwards it says what the model takes.
_RUNTIME_BYTES = GIB // 2
_BYTES_A_TOKEN = 128 * 1024


def require_endpoint(name: str, settings: Settings) -> Endpoint:
    if name not in settings.endpoints:
        known = f" You have {', '.join(settings.endpoints)}." if settings.endpoints else ""
        how = advice("Add it to Servers in the LLM sidebar.", f"Add [endpoints.{name}] to {settings_path()}.")
        raise InputError(f"There is no endpoint {name!r}. {how}{known}")
    return settings.endpoints[name]


def asking(name: str, question: Callable[[], T], watcher: Watcher) -> T:
    """Make a short call to a server, which Stop can leave, and put its errors into words."""
    try:
        return watcher.call(question, _ASKING_SECONDS)
    except ServerError as error:
        raise explain(name, error) from None
    except TimeoutError as error:
        raise RemoteError(f"The endpoint {name} gave {error}.") from None


class EndpointTarget(Target):
    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        reference = _reference(job)
        name = reference.name
        endpoint = require_endpoint(name, settings)
        if job.run_on_modal:
            raise InputError("An endpoint runs on its own server. Switch Run on Modal off, or choose another model.")
        asking(name, lambda: free_leftovers(self.host.folders(settings), settings), watcher)
        server = asking(name, lambda: survey(endpoint), watcher)
        feed.window = _ROWS
        run = _Run(
            target=self,
            reference=reference,
            job=job,
            settings=settings,
            watcher=watcher,
            endpoint=endpoint,
            server=server,
            model=asking(name, lambda: _model(server, reference), watcher),
            loaded=asking(name, lambda: server.loaded(reference.model), watcher),
        )
        return run.outcomes(feed)

    def sends_to(self, job: Job) -> str:
        reference = _reference(job)
        return require_endpoint(reference.name, load_settings()).sends_to(reference.model)

    def hears(self, job: Job, settings: Settings, watcher: Watcher) -> bool:
        """Assume that the model does not hear, since a server does not say."""
        return False

    def architecture(self, job: Job, settings: Settings, watcher: Watcher) -> str:
        return ""

    def is_ready(self, job: Job, operation: Operation) -> bool:
        if self.sends_to(job):
            return True
        reference = _reference(job)
        endpoint = require_endpoint(reference.name, load_settings())
        server = asking(reference.name, lambda: survey(endpoint), Watcher())
        if not server.unloads:
            return True
        loaded = asking(reference.name, lambda: server.loaded(reference.model), Watcher())
        return loaded is not None


def _reference(job: Job) -> Elsewhere:
    return cast(Elsewhere, parse_reference(job.model))  # any other kind picks another target


def _model(server: Server, reference: Elsewhere) -> Model:
    try:
        return server.model(reference.model) or Model(reference.model)  # some servers take unlisted names
    except ServerError as error:
        if error.status != 404:
            raise
        offered = ", ".join(model.name for model in server.models()) or "none"
        raise InputError(f"The endpoint {reference.name} has no model {reference.model}. It has {offered}.") from None


@dataclass
class _Run:
    target: EndpointTarget
    reference: Elsewhere
    job: Job
    settings: Settings
    watcher: Watcher
    endpoint: Endpoint
    server: Server
    model: Model
    loaded: LoadedModel | None  # what the server had loaded before this run
    _warnings: list[str] = field(default_factory=list)

    def outcomes(self, feed: Feed) -> Generator[Outcome, None, None]:
        has_passages = any(isinstance(part, Passage) for one in feed.upcoming(1) for part in one.parts())
        own = ("context_length",) if self._sets_context or has_passages else ()
        if unused := ", ".join(name for name in self.job.options.changed() if name not in own):
            self._warnings.append(f"An endpoint loads its own models, so {unused} did not apply.")
        context = self._context(Demand.of(self.job.options, feed.upcoming(_ROWS)).tokens)
        is_asked_for = self._ceiling == self.job.options.context_length
        way_out = (
            "raise context_length on LLM Model Options" if is_asked_for else "choose a model with a longer context"
        )
        with self._worker(context) as worker:
            while feed.peek(1):
                room = Room(item_tokens=context, cache_tokens=context, rows=_ROWS)
                dispatch = Dispatch(
                    worker=worker,
                    room=room,
                    ceiling=self._ceiling,
                    limited_by=way_out,
                    check=_check,
                    watcher=self.watcher,
                    retry_on_memory=False,
                )
                with contextlib.closing(dispatch.run(feed)) as outcomes:
                    for item, outcome in outcomes:
                        yield self._described(outcome, item.operation, context)
                context = self._context(dispatch.wanted_tokens)

    @property
    def _sets_context(self) -> bool:
        return self.server.kind is OLLAMA

    @property
    def _ceiling(self) -> int:
        if not self._sets_context:
            return _UNLIMITED
        return min(self.job.options.context_length or _UNLIMITED, self.model.longest_context or _UNLIMITED)

    def _context(self, tokens: int) -> int:
        """Choose the context. Any change makes Ollama load the model again, so sizes are few and a loaded one stays."""
        if not self._sets_context:
            return _UNLIMITED
        if self.loaded and tokens <= self.loaded.context <= self._ceiling:
            return self.loaded.context
        next_power_of_two = 1 << tokens.bit_length()
        return min(max(next_power_of_two, _LEAST_CONTEXT), self._ceiling)

    @contextlib.contextmanager
    def _worker(self, context: int) -> Iterator[Worker]:
        host = self.target.host
        manager = self.target.manager
        claim = self._claim(context)
        if reason := self._why_it_is_not_ours(claim):
            if not self.job.keep_loaded:
                self._warnings.append(f"keep_model_loaded is off, but nothing was unloaded: {reason}.")
            worker = EndpointWorker(self.reference.name, self.settings.stall_seconds)
            with contextlib.closing(self._with_engine_loaded(worker, claim.spec)):
                yield worker
            return
        if not self.loaded:  # the user may have unloaded the model on the server, so room has to be made afresh
            manager.unload(lambda resident: resident.claim.identity == claim.identity)
        try:
            with manager.lease(claim, self._start, self.watcher) as lease:
                served = cast(ServedModel, lease.resident.worker)  # nothing else has such an identity
                served.begin_run()
                host.residents_changed(manager)
                if not self.loaded:
                    self.watcher.emit(Progress("load", claim.spec.label))
                try:
                    yield served
                finally:
                    served.end_run()
        finally:
            if not self.job.keep_loaded:
                after_the_job(lambda: self._unload(claim))
            host.residents_changed(manager)

    def _unload(self, claim: Claim) -> None:
        self.target.manager.unload(lambda resident: resident.claim.identity == claim.identity, later=True)
        self.target.host.residents_changed(self.target.manager)

    def _why_it_is_not_ours(self, claim: Claim) -> str:
        name = self.reference.name
        if self.endpoint.sends_to(self.model.name):
            return f"the endpoint {name} runs it on another machine"
        if not self.server.unloads:
            return f"the endpoint {name} cannot be asked to"
        if self.loaded and not self.target.manager.serves(claim):
            return f"{self.server.kind.name} had this model loaded already, for somebody else"
        return ""

    def _claim(self, context: int) -> Claim:
        reference = self.reference
        host = self.target.host
        device = host.devices()[0]
        if device.kind == "cpu" and self.server.unloads:
            device = host.other_gpu() or device
        label = f"{reference.name}/{reference.model}"
        spec = LoadSpec(
            engine=self.server.kind.name, label=label, path=reference.model, device=device, context=self._ceiling
        )
        cached_tokens = context if self._sets_context else _LEAST_CONTEXT
        return Claim(
            spec=spec,
            identity=(self.endpoint, reference),
            least_context=0,
            at_load=self.model.size + _RUNTIME_BYTES,
            in_use=cached_tokens * _BYTES_A_TOKEN,
            reserve=0,
        )

    def _start(self, spec: LoadSpec) -> Worker:
        receipt = Receipt(self.target.host.folders(self.settings), self.reference.name, spec.path)
        size = self.model.size + _RUNTIME_BYTES
        return self._with_engine_loaded(ServedModel(receipt, self.settings.stall_seconds, self.server, size), spec)

    def _with_engine_loaded(self, worker: Worker, spec: LoadSpec) -> Worker:
        on_no_gpu = replace(spec, device=Device("cpu", "", 0))
        worker.ask(wire.Load(self.server.kind.module, on_no_gpu), self.watcher)
        return worker

    def _described(self, outcome: Outcome, operation: Operation, context: int) -> Outcome:
        fields: dict[str, Json] = {
            "engine": ENDPOINT.name,
            "engine_reason": f"The server is {self.server.kind.name}.",
            "target": "endpoint",
            "repository": self.model.name,
            "model": self.job.model.strip(),
            "context_length": context if self._sets_context else None,
        }
        if isinstance(outcome, Result):
            return describe_operation(outcome, operation, fields, self._warnings)
        return outcome


def _check(operation: Operation) -> None:
    require_abilities(ENDPOINT, operation.abilities())
