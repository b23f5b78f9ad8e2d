"""The process that works on untrusted input. Calls come in on standard input, and what they yield goes out."""

import importlib
import os
import pickle
from collections.abc import Iterator

from .. import wire
from ..errors import EngineError, LLMError
from ..events import Failure
from .inside import private_pipes, show_no_dialogs


def _replies(module: str, function: str, arguments: tuple[object, ...]) -> Iterator[object]:
    try:
        yield from getattr(importlib.import_module(module, "resident_llm"), function)(*arguments)
    except LLMError as error:
        yield wire.Ended(Failure.of(-1, error))
    except Exception as error:
        yield wire.Ended(Failure.of(-1, EngineError(f"{type(error).__name__}: {error}"[:500])))
    else:
        yield wire.Ended()


def main() -> int:
    show_no_dialogs()
    calls, output = private_pipes()
    for unread in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), unread)
    # A Windows environment's python.exe only starts the real one, whose id the parent cannot know.
    output.write(b"\n%d\n" % os.getpid())
    output.flush()
    while True:
        for reply in _replies(*pickle.load(calls)):
            output.write(wire.encode(reply))
        output.flush()
