"""The process that works on untrusted input. Calls come in on standard input, and what they yield goes out."""

import importlib
import os
import pickle
from collections.abc import Iterator

from .. import wire
from ..errors import EngineError, LLMError
from ..events import Failure
from .inside import private_pipes, show_no_dialogs

_LONGEST_MESSAGE = 500


def _replies(module: str, function: str, arguments: tuple[object, ...]) -> Iterator[object]:
    try:
        work = getattr(importlib.import_module(module, "resident_llm"), function)
        yield from work(*arguments)
    except LLMError as error:
        yield wire.Ended(Failure.of(item=-1, error=error))
    except Exception as error:
        message = f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE]
        yield wire.Ended(Failure.of(item=-1, error=EngineError(message)))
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
