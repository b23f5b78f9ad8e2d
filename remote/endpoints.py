"""An endpoint from the user's settings as a target. Nothing stays resident here."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass

from ..backends.process.worker import Worker, child_environment
from ..backends.registry import ENDPOINT
from ..core import wire
from ..core.errors import InputError
from ..core.events import Json, Outcome, Result
from ..core.options import MAX_TOKENS
from ..core.process.tree import pack_command
from ..core.settings import Settings, settings_path
from ..core.values import Device, Job, LoadSpec, Operation, Room
from ..core.watcher import Watcher
from ..dispatch import Dispatch, Feed
from ..metadata import describe_operation
from ..planning.demand import require_abilities
from ..sources.references import OnEndpoint

# Few at once, since such servers queue the rest or run out of context.
_ROOM = Room(2 * MAX_TOKENS, 2 * MAX_TOKENS, rows=4)


@dataclass(frozen=True)
class EndpointTarget:
    reference: OnEndpoint

    def run(self, job: Job, feed: Feed, settings: Settings, watcher: Watcher) -> Generator[Outcome, None, None]:
        name, model = self.reference.name, self.reference.model
        self._require_usable(job, settings)
        unused = ", ".join(job.options.changed())
        warnings = [f"An endpoint loads its own models, so {unused} did not apply."] if unused else []
        fields: dict[str, Json] = {
            "engine": ENDPOINT.name,
            "target": "endpoint",
            "repository": model,
            "model": job.model.strip(),
        }
        feed.window = _ROOM.rows
        worker = Worker(
            f"The endpoint {name}", pack_command("", "--child"), child_environment({}), settings.stall_seconds
        )
        dispatch = Dispatch(worker, _ROOM, _ROOM.item_tokens, "", _check, watcher, retry_on_memory=False)
        with contextlib.closing(worker), contextlib.closing(dispatch.run(feed)) as outcomes:
            worker.ask(wire.Load(ENDPOINT.module, LoadSpec(ENDPOINT.name, name, model, Device("cpu", "", 0))), watcher)
            for item, outcome in outcomes:
                if isinstance(outcome, Result):
                    outcome = describe_operation(outcome, item.operation, fields, warnings)
                yield outcome

    def _require_usable(self, job: Job, settings: Settings) -> None:
        if (name := self.reference.name) not in settings.endpoints:
            raise InputError(
                f"There is no endpoint {name!r}. Add it to {settings_path()}:\n"
                f'[endpoints.{name}]\nurl = "http://127.0.0.1:11434/v1"'
            )
        if job.run_on_modal:
            raise InputError("An endpoint runs on its own server. Switch Run on Modal off, or choose another model.")


def _check(operation: Operation) -> None:
    require_abilities(ENDPOINT, operation.abilities())
