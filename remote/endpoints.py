"""Runs a job on an endpoint from the user's settings. Nothing stays resident here."""

import contextlib
from collections.abc import Generator

from ..backends.process.worker import Worker, child_environment, pack_command
from ..core import wire
from ..core.errors import InputError
from ..core.events import Json, Outcome, Result
from ..core.options import MAX_TOKENS
from ..core.settings import Settings, settings_path
from ..core.values import Device, Job, LoadSpec, Room
from ..core.watcher import Watcher
from ..dispatch import Dispatch, Feed
from ..metadata import describe_operation
from ..sources.references import OnEndpoint

_ROOM = Room(
    2 * MAX_TOKENS, 2 * MAX_TOKENS, rows=4
)  # few at once, since such servers queue the rest or run out of context


def run_on_endpoint(
    job: Job, reference: OnEndpoint, feed: Feed, settings: Settings, watcher: Watcher
) -> Generator[Outcome, None, None]:
    if reference.name not in settings.endpoints:
        raise InputError(
            f"There is no endpoint {reference.name!r}. Add it to {settings_path()}:\n"
            f'[endpoints.{reference.name}]\nurl = "http://127.0.0.1:11434/v1"'
        )
    if job.run_on_modal:
        raise InputError("An endpoint runs on its own server. Switch Run on Modal off, or choose another model.")
    unused = job.options.changed()
    warnings = [f"An endpoint loads its own models, so {', '.join(unused)} did not apply."] if unused else []
    fields: dict[str, Json] = {
        "engine": "endpoint",
        "target": "endpoint",
        "repository": reference.model,
        "model": job.model.strip(),
    }
    worker = Worker(
        f"The endpoint {reference.name}", pack_command("", "--child"), child_environment({}), settings.stall_seconds
    )
    with contextlib.closing(worker):
        worker.ask(
            wire.Load("..endpoint.server", LoadSpec("endpoint", reference.name, reference.model, Device("cpu", "", 0))),
            watcher,
        )
        feed.window = _ROOM.rows
        with contextlib.closing(
            Dispatch(worker, _ROOM, _ROOM.item_tokens, "", lambda operation: None, watcher, False).run(feed)
        ) as outcomes:
            for item, outcome in outcomes:
                yield (
                    describe_operation(outcome, item.operation, fields, warnings)
                    if isinstance(outcome, Result)
                    else outcome
                )
