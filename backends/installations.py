"""The copies of each engine on this machine: whether they work, and starting them."""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ..core import hardware, wire
from ..core.commands import pip_command, python_command, where_to_install
from ..core.errors import EngineError, EngineUnavailableError, StorageError
from ..core.events import Progress
from ..core.process.tree import pack_command
from ..core.settings import Settings
from ..core.storage import read_record, write_record
from ..core.values import Device, LoadSpec
from ..core.watcher import Watcher
from .engine import Gpu, Support
from .process.worker import Worker, child_environment
from .registry import ENGINES, EngineInfo

_RECORD_LAYOUT = 4  # the version of a remembered probe's record
_PROBE_SECONDS = 60


@dataclass(frozen=True)
class Installation:
    engine: EngineInfo
    program: str = ""  # a llama-server, in place of the engine's package
    is_managed: bool = False  # whether the pack installed it, or would
    expected: Support | None = field(default=None, compare=False)  # the support to assume while it is not installed yet


class InstalledEngines(Protocol):
    """What planning asks about the engines, here or on a rented machine."""

    def offered(self) -> Sequence[EngineInfo]: ...

    def installations(self, engine: EngineInfo) -> list[Installation]: ...

    def support(self, installation: Installation) -> Support: ...

    def python(self, engine: EngineInfo) -> str: ...


@dataclass(frozen=True)
class Engines:
    settings: Settings
    home: Path
    watcher: Watcher = Watcher()
    managed: Installation | None = None
    # Planning asks again for every build of every model, and checking a probe's record reads many files.
    _probed: dict[Installation, dict[str, Any]] = field(default_factory=dict, init=False, compare=False)

    def offered(self) -> Sequence[EngineInfo]:
        """The engines that `auto` may look at."""
        return [engine for engine in ENGINES.values() if not engine.needs_own_python or self._own_python(engine)]

    def installations(self, engine: EngineInfo) -> list[Installation]:
        """Return the engine's installations, best first."""
        if not engine.has_server_program:
            return [Installation(engine)]
        if self.settings.llama_server:
            return [Installation(engine, self.settings.llama_server)]
        on_the_path = shutil.which("llama-server")
        programs = (self.managed, Installation(engine, on_the_path) if on_the_path else None)
        return [*filter(None, programs), Installation(engine)]

    def python(self, engine: EngineInfo) -> str:
        return self._own_python(engine) or sys.executable

    def start(self, spec: LoadSpec) -> Worker:
        engine = ENGINES[spec.engine]
        self.watcher.emit(Progress("load", spec.label))
        places = {
            "RESIDENT_LLM_GUIDE_STATES": str(self.home / "guide-states"),
            "RESIDENT_LLM_HEAD_TRIALS": str(self.home / "head-trials"),
        }
        worker = self._spawn(engine, [], _environment(spec.program, spec.device) | places)
        loaded = worker.ask(wire.Load(engine.module, spec), self.watcher)
        worker.warnings = loaded.warnings if isinstance(loaded, wire.Loaded) else ()
        return worker

    def support(self, installation: Installation) -> Support:
        """Find what an installation supports. A child's answer is remembered until a package is added or removed."""
        if installation.expected:
            return installation.expected
        if installation not in self._probed:
            self._probed[installation] = self._record_of(installation)
        record = self._probed[installation]
        support = _support_in(record)
        if not support:
            problem = f"The {installation.engine.name} engine cannot start ({record.get('problem')})."
            raise EngineUnavailableError(f"{problem} {self._remedy(installation)}")
        return support

    def _record_of(self, installation: Installation) -> dict[str, Any]:
        program = installation.program
        path = self._record_path(installation)
        try:
            record = read_record(path)
        except (ValueError, StorageError):
            record = {}
        if not record or record.get("stamp") != _stamp(record.get("folders"), program):
            record = self._ask_child(installation)
            record["stamp"] = _stamp(record.get("folders"), program)
            if "folders" in record:
                with contextlib.suppress(StorageError):
                    write_record(path, record)
        return record

    def probe(self, installation: Installation) -> Support:
        """Ask a child afresh what an installation supports. Unlike `support`, a failure gives the bare reason."""
        record = self._ask_child(installation)
        support = _support_in(record)
        if not support:
            raise EngineError(str(record.get("problem")))
        return support

    def _record_path(self, installation: Installation) -> Path:
        """Where a probe is remembered. The file is named after the circumstances that its answer depends on."""
        engine = installation.engine
        visible = [value for name, value in sorted(os.environ.items()) if name.endswith("_VISIBLE_DEVICES")]
        machine = (hardware.fingerprint(), visible, os.environ.get("PYTHONPATH"))
        circumstances = (_RECORD_LAYOUT, engine.name, self.python(engine), installation.program, machine)
        digest = hashlib.sha256(repr(circumstances).encode()).hexdigest()
        return self.home / "engines" / f"{digest[:16]}.json"

    def _remedy(self, installation: Installation) -> str:
        engine = installation.engine
        if installation.is_managed:
            return f"Remove the fast engine, and install it again {where_to_install()}"
        if installation.program:
            return f"Check {installation.program}, or the llama_server setting."
        if engine.needs_own_python and not self._own_python(engine):
            commands = python_command(f"-m venv ~/{engine.name} && ~/{engine.name}/bin/pip install {engine.packages}")
            return f"Install it with: {commands}, then set {engine.python_setting} to ~/{engine.name}/bin/python"
        shared = "Other node packs may rely on the older libraries, and a GGUF model needs none of them. "
        install = f"Install it with: {pip_command(engine.packages, self.python(engine))}"
        return shared + install if engine.least_versions else install

    def _own_python(self, engine: EngineInfo) -> str:
        return str(getattr(self.settings, engine.python_setting, ""))

    def _ask_child(self, installation: Installation) -> dict[str, object]:
        engine = installation.engine
        self.watcher.emit(Progress("resolve", f"the {engine.name} engine"))
        arguments = ["probe", engine.module, *engine.least_versions]
        worker = self._spawn(engine, arguments, _environment(installation.program))
        return _reply(worker, self.watcher)

    def _spawn(self, engine: EngineInfo, arguments: Sequence[str], environment: dict[str, str]) -> Worker:
        words = pack_command(self.python(engine), "--child", *arguments)
        return Worker(f"The {engine.name} engine", words, environment, self.settings.stall_seconds)


@functools.cache
def vulkan_gpus() -> tuple[Gpu, ...]:
    """List Vulkan's GPUs, best first. This finds an AMD or Intel card before any engine can use it."""
    worker = Worker(
        "Vulkan",
        pack_command("", "--child", "probe", ".backends.llama_cpp.vulkan"),
        child_environment({}),
        _PROBE_SECONDS,
    )
    support = _support_in(_reply(worker, Watcher()))
    return tuple(support.gpus) if support else ()


def _environment(program: str, device: Device | None = None) -> dict[str, str]:
    return child_environment({"RESIDENT_LLM_LLAMA_SERVER": program}, device)


def _reply(worker: Worker, watcher: Watcher) -> dict[str, object]:
    try:
        with contextlib.closing(worker):
            reply = worker.ask(None, watcher)
    except EngineError as crash:
        return {"problem": str(crash)}
    return reply if isinstance(reply, dict) else {}


def _support_in(record: dict[str, Any]) -> Support | None:
    fields = record.get("support")
    if not fields:
        return None
    gpus = [Gpu(**gpu) for gpu in fields["gpus"]]
    return Support(**{**fields, "gpus": gpus})


def _stamp(folders: object, program: str) -> str:
    """Return a mark that changes when a package is installed or removed, or the program or our engine code changes."""
    package_folders = folders if isinstance(folders, list) else []
    own_code = sorted(Path(__file__).parent.rglob("*.py"))
    paths = [*package_folders, program, *own_code]
    return " ".join(str(os.stat(path).st_mtime_ns) for path in paths if os.path.exists(path))
