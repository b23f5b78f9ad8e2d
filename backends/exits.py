"""What a process's exit code, or the refusal to start it, means."""

import contextlib
import signal
import sys

KILLED = -9  # the exit code after SIGKILL, which Windows' `signal` module does not have
_LACKS_A_LIBRARY = (0xC0000135, 0xC0000139)
_ACCESS_VIOLATION = 0xC0000005
_BLOCKED_LIBRARY = 0xC0E90002
_BLOCKED_PROGRAM = 4551  # as a WinError
# What was built with Visual Studio 17.10 or later crashes in the first lock that it takes under an older runtime.
_LEAST_RUNTIME = (14, 40)
_OLD_RUNTIME = (
    "Microsoft's Visual C++ runtime is missing or too old. Install it from aka.ms/vs/17/release/vc_redist.x64.exe"
)
_BLOCKED = (
    "Windows' Smart App Control blocked it, since it is not signed. That is set in Windows Security, under "
    "App & browser control"
)


def describe_exit(code: int) -> str:
    if -signal.NSIG < code < 0:
        return signal.strsignal(-code) or f"signal {-code}"
    if code in _LACKS_A_LIBRARY or (code == _ACCESS_VIOLATION and _has_an_old_runtime()):
        return _OLD_RUNTIME
    if code == _BLOCKED_LIBRARY:
        return _BLOCKED
    if code < 256:
        return f"exit code {code}"
    return f"exit code {hex(code)}"  # Windows' status codes are known in this form


def describe_refusal(error: OSError) -> str:
    return _BLOCKED if getattr(error, "winerror", None) == _BLOCKED_PROGRAM else str(error.strerror)


def blames_the_system(message: str) -> bool:
    """Whether Windows is at fault. Any other build would then fail alike, and this one may work tomorrow."""
    return _OLD_RUNTIME in message or _BLOCKED in message


def _has_an_old_runtime() -> bool:
    if sys.platform == "win32":
        import winreg

        path = r"SOFTWARE\Microsoft\VisualStudio\14.0\VC\Runtimes\x64"
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return tuple(winreg.QueryValueEx(key, name)[0] for name in ("Major", "Minor")) < _LEAST_RUNTIME
    return False
