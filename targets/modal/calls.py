"""One call to a Modal function: its events stream back through a queue, and leaving early cancels it."""

import asyncio
import contextlib
import queue
import threading
import time
from datetime import datetime, timezone
from typing import TypeAlias

import modal

from ...core import wire
from ...core.errors import RemoteError
from ..remote.chunks import CallInbox
from . import sdk
from .contract import TOKEN_PARTITION

Remote: TypeAlias = "modal.Function[[bytes, str], None, None]"
_LOOKUP_TRIES = 5
MOST_STARTS = 3
KEEPS_DYING = "Modal's container keeps dying, so the call was cancelled. See the app's logs on modal.com."
_STATS_SECONDS = 5  # how often Modal is asked for its count of dead containers, and how long it may take
_START_SECONDS = 900  # a scarce GPU and a cold image, at worst
_SPAWN_SECONDS = 120
_CANCEL_SECONDS = 30


class Call:
    def __init__(self, function: Remote, payload: object, seconds: float, inbox: CallInbox, token: str = "") -> None:
        self._inbox = inbox
        self._token = token
        self._over = threading.Event()
        self._future = sdk.start(self._run(function, wire.encode(payload), seconds + _START_SECONDS))

    def cancel(self) -> None:
        self._future.cancel()

    def join(self, until: float) -> None:
        self._over.wait(max(until - time.monotonic(), 0))

    async def _run(self, function: Remote, payload: bytes, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._call(function, payload), seconds)
        except asyncio.TimeoutError:
            late = RemoteError(
                f"Modal gave no result within {seconds:g} s, so the call was cancelled. See the app's "
                "logs on modal.com."
            )
            self._inbox.put((self, late))
        except Exception as error:
            self._inbox.put((self, sdk.explain(error, "running the request")))
        finally:
            self._over.set()

    async def _call(self, function: Remote, payload: bytes) -> None:
        async with modal.Queue.ephemeral(client=sdk.client()) as events:
            # Each start of a container takes one copy of the Hub's token. The rest go with the queue.
            if self._token:
                await events.put_many.aio([self._token] * MOST_STARTS, partition=TOKEN_PARTITION, partition_ttl=3600)
            # Shielded: a spawn that is cancelled halfway could start a call that we had no handle to cancel.
            spawning = asyncio.ensure_future(_spawn(function, payload, events.object_id))
            try:
                call = await asyncio.shield(spawning)
                await self._relay(call, events, _DeadContainers(function))
            except BaseException:
                with contextlib.suppress(Exception):
                    call = await asyncio.wait_for(spawning, _SPAWN_SECONDS)
                    await asyncio.wait_for(call.cancel.aio(), _CANCEL_SECONDS)
                raise

    async def _relay(self, call: "modal.FunctionCall[None]", events: modal.Queue, dead: "_DeadContainers") -> None:
        returned = False
        starts = 0
        while True:
            try:
                lines = await events.get_many.aio(100, timeout=1)
            except queue.Empty:
                if returned:
                    raise RemoteError(
                        "The Modal call ended without a result. See the app's logs on modal.com."
                    ) from None
                with contextlib.suppress(TimeoutError):  # `get` raises what ended the call, if anything has
                    await call.get.aio(timeout=0)
                    returned = True
                if not starts and await dead.count() >= MOST_STARTS:
                    raise RemoteError(KEEPS_DYING) from None
                continue
            for event in map(wire.decode, lines):
                if isinstance(event, wire.Started):  # Modal runs a preempted call again
                    starts += 1
                if starts > MOST_STARTS:
                    raise RemoteError(KEEPS_DYING)
                self._inbox.put((self, event))
                if isinstance(event, wire.Ended):
                    return


class _DeadContainers:
    """Counts dead containers. One that dies before it takes the call says nothing, and Modal starts more, for ever."""

    def __init__(self, function: Remote) -> None:
        self._function = function
        self._since = datetime.now(timezone.utc)
        self._looked_at = time.monotonic()

    async def count(self) -> int:
        """Return how many containers have died, or 0 if Modal was asked too recently or did not answer."""
        if time.monotonic() - self._looked_at > _STATS_SECONDS:
            self._looked_at = time.monotonic()
            with contextlib.suppress(
                modal.exception.Error, asyncio.TimeoutError
            ):  # the call's own deadline still ends it
                stats = await asyncio.wait_for(self._function.stats.aio(since=self._since), _STATS_SECONDS)
                return stats.container_error_count
        return 0


async def _spawn(function: Remote, payload: bytes, queue_id: str) -> "modal.FunctionCall[None]":
    for _ in range(_LOOKUP_TRIES - 1):
        with contextlib.suppress(modal.exception.NotFoundError):  # a look-up can miss just after a deploy
            return await function.spawn.aio(payload, queue_id)
        await asyncio.sleep(1)
    return await function.spawn.aio(payload, queue_id)
