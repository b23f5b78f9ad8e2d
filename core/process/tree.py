"""Starts a process so that it, and all that it starts, ends with this one even after SIGKILL."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

import psutil

from ..commands import PACK_FOLDER

_EXIT_SECONDS = 10
_GUARDING = "read _; kill -s KILL -- -"
_SECRETS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "MODAL_TOKEN_", "MODAL_ACCESS_TOKEN", "MODAL_OAUTH_", "MODAL_OIDC_")


def environment_without_secrets() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith(_SECRETS)}


def pack_command(python: str, *arguments: str) -> list[str]:
    isolation = ["-s"] if sys.flags.no_user_site else []  # as ComfyUI's portable build is started
    return [python or sys.executable, *isolation, "-X", "utf8", "-u", str(PACK_FOLDER), *arguments]


class ProcessTree:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.root = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._guard = Guard(self.root.pid)

    def kill(self) -> None:
        """Kill the tree, and wait until its processes are gone, and their memory with them."""
        descendants = []
        if self.root.returncode is None:
            with contextlib.suppress(psutil.Error):
                descendants = psutil.Process(self.root.pid).children(recursive=True)
        self._guard.kill()
        for process in descendants:  # a descendant may have left the process group
            with contextlib.suppress(psutil.Error):
                if not _is_a_guard(process):  # a guard must first kill its own group, and then ends by itself
                    process.kill()
        self.root.kill()
        end = time.monotonic() + _EXIT_SECONDS
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.root.wait(_EXIT_SECONDS)
        while any(map(_is_alive, descendants)) and time.monotonic() < end:
            time.sleep(0.01)


def _is_a_guard(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(word.startswith(_GUARDING) for word in process.cmdline())
    return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if sys.platform == "win32":

    class _Limits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows; only its flags are set."""

        _fields_ = (("times", ctypes.c_int64 * 2), ("flags", ctypes.c_uint32), ("rest", ctypes.c_byte * 124))

    class Guard:
        """A job object: Windows ends its processes when the last handle to it closes."""

        _KILL_ON_JOB_CLOSE = 0x2000
        _EXTENDED_LIMITS = 9
        _SET_QUOTA_AND_TERMINATE = 0x0101

        def __init__(self, pid: int) -> None:
            kernel = ctypes.WinDLL("kernel32")
            kernel.CreateJobObjectW.restype = ctypes.c_void_p
            kernel.OpenProcess.restype = ctypes.c_void_p
            self._kernel = kernel
            self._job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
            limits = _Limits(flags=self._KILL_ON_JOB_CLOSE)
            kernel.SetInformationJobObject(
                self._job, self._EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
            )
            is_inherited = False
            process = ctypes.c_void_p(kernel.OpenProcess(self._SET_QUOTA_AND_TERMINATE, is_inherited, pid))
            kernel.AssignProcessToJobObject(self._job, process)
            kernel.CloseHandle(process)

        def kill(self) -> None:
            self._kernel.CloseHandle(self._job)

else:

    class Guard:
        """A shell that kills the group when our end of its pipe closes. A thread in the child could be starved."""

        def __init__(self, pid: int) -> None:
            self._group = pid
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", f"{_GUARDING}{pid}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )

        def kill(self) -> None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)
            self._shell.kill()
            self._shell.communicate()
