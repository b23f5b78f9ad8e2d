"""Threads for our routes, apart from ComfyUI's own, so that a stuck call holds up only others of its kind."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ...core.errors import BusyError

T = TypeVar("T")


class Lane:
    def __init__(self, work: str, workers: int, most_waiting: int) -> None:
        self._work = work
        self._most = workers + most_waiting
        self._free = asyncio.Semaphore(workers)
        self._taken = 0

    async def run(self, call: Callable[[], T]) -> T:
        if self._taken >= self._most:
            raise BusyError(f"Resident LLM is still busy {self._work}. Try again in a moment.")
        self._taken += 1
        # The call keeps its place even if its client hangs up, since its thread cannot be ended.
        return await asyncio.shield(self._in_turn(call))

    async def _in_turn(self, call: Callable[[], T]) -> T:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        try:
            async with self._free:
                # Not a pool's thread, which ComfyUI would wait for when it exits.
                threading.Thread(target=run, name="resident-llm-route", daemon=True).start()
                return await asyncio.wrap_future(future)
        finally:
            self._taken -= 1


QUICK = Lane("with other calls", workers=4, most_waiting=64)
LOOKING = Lane("looking at models", workers=2, most_waiting=16)
LOADING = Lane("loading models", workers=4, most_waiting=0)  # so that each can be seen and stopped
WRITING = Lane("writing into text boxes", workers=2, most_waiting=0)
ASKING = Lane("asking endpoints", workers=4, most_waiting=32)
FILES = Lane("with a dataset", workers=2, most_waiting=64)
PICTURES = Lane("making thumbnails", workers=2, most_waiting=512)
