"""The child process that holds one model: commands in on standard input, events out on standard output.

Started with `probe`, it only reports what its engine supports.
"""

import dataclasses
import faulthandler
import gc
import importlib
import importlib.metadata
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, BinaryIO

from ...core import wire
from ...core.errors import EngineError, EngineUnavailableError, LLMError, OutOfMemoryError
from ...core.events import Failure, Outcome
from ...core.process.inside import private_pipes, show_no_dialogs
from ...core.values import Chat, Classify, Operation, Room, Score, Transcribe
from ..chat.scorer import Scorer
from ..chat.tool_user import ToolUser
from ..engine import Abort, Engine, is_out_of_memory
from ..single_steps import SingleStep

_HANDLERS: dict[type[Operation], Any] = {Chat: ToolUser, Score: Scorer, Transcribe: SingleStep, Classify: SingleStep}
_WHOLE_RUN = -1  # the item of a failure that belongs to no one request
_ERROR_CHARACTERS = 1500


def as_llm_error(error: Exception) -> LLMError:
    if isinstance(error, LLMError):
        return error
    traceback.print_exception(error)
    described = f"{type(error).__name__}: {str(error).strip()[:_ERROR_CHARACTERS]}"
    if is_out_of_memory(error):
        return OutOfMemoryError(described)
    if isinstance(error, ImportError):
        return EngineUnavailableError(described)
    return EngineError(described)


class Child:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies = replies
        self._writing = threading.Lock()
        self._running: dict[int, Abort] = {}

    def send(self, event: object) -> None:
        line = wire.encode(event)
        with self._writing:
            self._replies.write(line)
            self._replies.flush()

    def run(self, commands: Iterator[object]) -> None:
        load = next(commands)
        if not isinstance(load, wire.Load):
            raise EngineError("The engine was not told what to load.")
        engine: Engine = _imported(load.module).load(load.spec)
        self.send(wire.Loaded(engine.load_warnings()))
        threading.Thread(target=self._serve_commands, args=(engine, commands), daemon=True).start()
        engine.serve(lambda: len(self._running))

    def _serve_commands(self, engine: Engine, commands: Iterator[object]) -> None:
        try:
            for command in commands:
                self._carry_out(engine, command)
        except Exception as error:  # such as an unreadable command, which the parent would wait on in vain
            self.send(Failure.of(_WHOLE_RUN, as_llm_error(error)))
        os._exit(0)

    def _carry_out(self, engine: Engine, command: object) -> None:
        if isinstance(command, wire.Submit):
            self._running.update({item: Abort() for item, _ in command.items})
            for item, operation in command.items:
                arguments = (engine, item, operation, command.room)
                threading.Thread(target=self._respond, args=arguments, daemon=True).start()
        elif isinstance(command, wire.Cancel):
            for item in command.items:
                if abort := self._running.get(item):
                    abort.set()

    def _respond(self, engine: Engine, item: int, operation: Operation, room: Room) -> None:
        outcome: Outcome
        try:
            handler_class = _HANDLERS[type(operation)]
            abort = self._running[item]
            handler = handler_class(engine, item, operation, self.send, abort)
            outcome = handler.respond(room)
        except Exception as error:
            outcome = Failure.of(item, as_llm_error(error))
        del self._running[item]
        self.send(outcome)


def _imported(module: str) -> ModuleType:
    """Import an engine without collecting garbage, which is a quarter of the time that Transformers takes."""
    gc.disable()
    try:
        return importlib.import_module(module, "resident_llm")
    finally:
        gc.freeze()
        gc.enable()


def _require_versions(least_versions: Sequence[str]) -> None:
    """Check the libraries' versions before the engine's import, which fails obscurely on one that is too old."""
    for wanted in least_versions:
        from packaging.version import Version  # only an engine that names versions is sure to have it

        package, _, least = wanted.partition(">=")
        found = importlib.metadata.version(package)
        if Version(found) < Version(least):
            raise ModuleNotFoundError(f"it needs {package} {least} or newer, and {found} is installed")


def _probe(module: str, *least_versions: str) -> dict[str, object]:
    """Report what an engine module supports, or its problem.

    The parent remembers a report until one of its `folders` changes. A report without that key is not remembered.
    """
    folders = [entry for entry in sys.path if entry.endswith("-packages")]
    try:
        _require_versions(least_versions)
        support = dataclasses.asdict(_imported(module).probe())
    except ModuleNotFoundError as error:
        return {"problem": str(error), "folders": folders}
    except LLMError as error:
        return {"problem": str(error)}
    except Exception as error:  # a broken native library raises anything on import
        return {"problem": f"{type(error).__name__}: {error}"}
    return {"support": support, "folders": folders}


def main() -> int:
    faulthandler.enable(all_threads=False)
    show_no_dialogs()
    commands, replies = private_pipes()
    child = Child(replies)
    if sys.argv[2:3] == ["probe"]:
        child.send(_probe(*sys.argv[3:]))
        os._exit(0)
    try:
        child.run(map(wire.decode, commands))
    except Exception as error:
        failure = Failure.of(_WHOLE_RUN, as_llm_error(error))
        sys.stderr.flush()
        child.send(failure)
    except SystemExit as reason:  # an engine raises it when it has lost its GPU
        print(reason, file=sys.stderr, flush=True)
    os._exit(1)  # an engine's threads may never join
