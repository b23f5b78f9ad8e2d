"""Puts off the unloading that `keep_model_loaded` off asks for, until a job's last run has ended, however it ends."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_PUT_OFF: ContextVar[contextlib.ExitStack | None] = ContextVar("put_off", default=None)


@contextlib.contextmanager
def model_held() -> Iterator[None]:
    with contextlib.ExitStack() as put_off:
        put_off.callback(_PUT_OFF.reset, _PUT_OFF.set(put_off))
        yield


def after_the_job(unload: Callable[[], object]) -> None:
    if put_off := _PUT_OFF.get():
        put_off.callback(unload)
    else:
        unload()
