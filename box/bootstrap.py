"""The first program on a box. It makes a private environment, asks for the pack's code, and becomes the worker.

It arrives as text, before anything is installed, so it imports only what comes with Python.
"""

import base64
import contextlib
import errno
import fcntl
import hashlib
import importlib.util
import io
import json
import os
import platform
import re
import select
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

ROOT = Path.home() / ".resident-llm"
_ENVIRONMENT = ROOT / f"python{sys.version_info.major}.{sys.version_info.minor}"
_PYTHON = _ENVIRONMENT / "bin" / "python"
_PIP_CACHE = ROOT / "pip-cache"  # kept until an install has ended, so that a stopped one downloads less
_POLL_SECONDS = 0.2
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SHOWN_LINES = 4
Report = Callable[[str], None]  # gets what is being done, or "", and raises to stop the work


class SetupError(Exception):
    pass


def is_installed(packages: Sequence[str]) -> bool:
    return _installed_marker(packages).exists()


def install(packages: Sequence[str], report: Report) -> None:
    with _explained(), _install_lock(report):
        if is_installed(packages):
            return
        begun = _installed_marker(packages).with_suffix(".begun")
        again = ["--force-reinstall"] if begun.exists() else []  # a package may be half there
        begun.touch()
        _run([str(_PYTHON), "-I", "-u", "-m", "pip", "install", "--prefer-binary", *again, *packages], report)
        begun.rename(_installed_marker(packages))
        shutil.rmtree(_PIP_CACHE, ignore_errors=True)


def _installed_marker(packages: Sequence[str]) -> Path:
    return _ENVIRONMENT / f"installed-{hashlib.sha256(repr(list(packages)).encode()).hexdigest()[:12]}"


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _OUT_OF_ROOM:
            raise SetupError(f"The disk that holds {ROOT} is full. Free some space there, and try again.") from error
        raise SetupError(f"Cannot use {error.filename or ROOT}: {error.strerror}.") from error


@contextlib.contextmanager
def _install_lock(report: Report) -> Iterator[None]:
    """Hold the install lock, since two machines may use one box."""
    ROOT.mkdir(exist_ok=True)
    ROOT.chmod(0o700)
    with (ROOT / "install.lock").open("w") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            report("after another install")
            select.select([], [], [], _POLL_SECONDS)
        yield


def _run(words: Sequence[str], report: Report) -> None:
    scratch = ROOT / "scratch"  # /tmp is often in memory, and too small for torch
    scratch.mkdir(exist_ok=True)
    variables = {"TMPDIR": str(scratch), "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_USER": "0", "PIP_NO_INPUT": "1"}
    inherited = {name: value for name, value in os.environ.items() if name not in ("PIP_TARGET", "PIP_PREFIX")}
    log = []
    process = subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"PIP_CACHE_DIR": str(_PIP_CACHE), **inherited, **variables},
        bufsize=0,
    )
    try:
        while process.stdout:
            if not select.select([process.stdout], [], [], _POLL_SECONDS)[0]:
                report("")
            elif line := process.stdout.readline().decode("utf-8", "replace"):
                log.append(line.strip())
                report(_progress_in(log[-1]))
            else:
                process.wait()
                break
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(scratch, ignore_errors=True)
    if any(os.strerror(code) in line for code in _OUT_OF_ROOM for line in log):
        raise OSError(errno.ENOSPC, "")
    if process.returncode:
        last_words = " ".join(line for line in log[-_SHOWN_LINES:] if line)
        raise SetupError(f"pip could not install the packages. Check that it can reach PyPI. It said: {last_words}")


def _progress_in(line_of_pip: str) -> str:
    if line_of_pip.startswith("Installing collected"):
        return "the downloaded packages"
    package = re.match(r"Collecting ([\w.-]+)", line_of_pip)
    return package[1] if package else ""


def _say(**message: object) -> None:
    print(f"resident-llm {json.dumps(message)}", flush=True)


def _report(doing: str) -> None:
    if select.select([sys.stdin], [], [], 0)[0]:  # the client sends nothing meanwhile, so it has hung up
        raise SystemExit(1)
    _say(**{"progress": doing} if doing else {})  # the client takes silence for a hang


def _fetch(what: str, folder: Path) -> None:
    _say(needs=what)
    zipfile.ZipFile(io.BytesIO(base64.b64decode(sys.stdin.readline()))).extractall(folder)


def _make_environment() -> None:
    is_made = _ENVIRONMENT / "made"
    if is_made.exists() and _PYTHON.exists():  # an upgrade of the system may have taken the Python that it links to
        return
    _report("a private Python environment")
    venv.create(_ENVIRONMENT, clear=True, symlinks=True)
    if importlib.util.find_spec("ensurepip"):
        _run([str(_PYTHON), "-I", "-m", "ensurepip"], _report)
    else:  # as on Debian and Ubuntu
        _fetch("pip", next(_ENVIRONMENT.glob("lib/*/site-packages")))
    is_made.touch()


def _place_code(folder: Path) -> None:
    if folder.exists():
        return
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        _fetch("code", Path(scratch, "whole"))
        Path(scratch, "whole").rename(folder)


def main() -> None:
    order = json.loads(sys.stdin.readline())
    if order["only_look"]:
        free = shutil.disk_usage(ROOT if ROOT.exists() else ROOT.parent).free
        _say(found={"system": platform.system(), "python": platform.python_version(), "free": free})
        return
    code = ROOT / "code" / order["code"]
    try:
        with _explained(), _install_lock(_report):
            _make_environment()
            _place_code(code)
        install(order["packages"], _report)
    except SetupError as problem:
        _say(problem=str(problem))
        return
    os.environ.setdefault("RESIDENT_LLM_SETTINGS", str(ROOT / "settings.toml"))
    os.execv(_PYTHON, [str(_PYTHON), "-I", "-X", "utf8", "-u", str(code), "--box", str(order["patience"])])


if __name__ == "__main__":
    main()
