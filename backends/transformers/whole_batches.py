"""The base of engines whose requests run as one whole batch. It gathers that, and handles Stop and lack of memory."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

import torch

from ...core.errors import OutOfMemoryError, StoppedError
from ...core.values import LoadSpec, Room
from ..chat.scheduler import Request, Scheduler
from ..engine import Abort, Engine, is_out_of_memory
from .loading import cap_memory, torch_device

_ALIVE_SECONDS = 1.0


class BatchMember(Request):
    def __init__(self, room: Room, abort: Abort, alive: Callable[[], None]) -> None:
        super().__init__(room, abort)
        self.alive = alive


M = TypeVar("M", bound=BatchMember)


class WholeBatches(Engine, ABC, Generic[M]):
    def __init__(self, spec: LoadSpec, *, tokens_a_member: int, checkpoints: Iterable[torch.nn.Module]) -> None:
        """Stop is heeded before each of the layers in `checkpoints`."""
        self._spec = spec
        self._tokens_a_member = tokens_a_member
        self._most_rows = sys.maxsize
        self._running: Sequence[M] = ()
        self._alive_at = 0.0
        self._scheduler: Scheduler[M] = Scheduler(self._run, self._joins)
        for layer in checkpoints:
            layer.register_forward_pre_hook(self._check_for_stop)

    @abstractmethod
    def _work_on(self, batch: list[M]) -> None: ...

    def serve(self, in_flight: Callable[[], int]) -> None:
        with torch.inference_mode():
            self._scheduler.serve(in_flight)

    def _joins(self, batch: list[M], member: M) -> bool:
        return len(batch) < min(self._most_rows, member.room.cache_tokens // self._tokens_a_member)

    def _check_for_stop(self, *_: object) -> None:
        if not any(member.wanted for member in self._running):
            raise StoppedError("Stopped.")
        if time.monotonic() - self._alive_at > _ALIVE_SECONDS:
            self._alive_at = time.monotonic()
            self._running[0].alive()

    def _run(self, batch: list[M]) -> None:
        """Halves a batch that runs out of memory."""
        cap_memory(self._spec, batch[0].room.memory_cap)
        self._running = batch
        try:
            return self._work_on(batch)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            reason = str(error)[:300]
        finally:
            if self._spec.device.kind != "cpu":
                torch.get_device_module(torch_device(self._spec)).empty_cache()
        if len(batch) == 1:
            raise OutOfMemoryError(f"{self._spec.label} ran out of memory on {self._spec.device.label}: {reason}")
        self._most_rows = len(batch) // 2
        self._scheduler.put_back(batch)
