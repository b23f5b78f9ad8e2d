"""Proof that a route's caller owns the machine. Headers prove nothing, since a proxy can send any.

Either the system shows that the connection ends in the user's own browser, which relays nobody else, or the caller
knows the owner's code, which only the machine's console and the user's own files give.
"""

import contextlib
import functools
import hmac
import ipaddress
import os
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from aiohttp import web

from ...core.settings import owner_code_path

CODE_HEADER = "X-Resident-LLM-Owner"
_CODE_BYTES = 16
_SHOWN_EVERY_SECONDS = 10
_STANDARD_ERROR = 2
# Chrome, Edge, Brave, Opera and ComfyUI's desktop app all connect from a process with this argument.
_CHROMIUM_NETWORK = "--utility-sub-type=network.mojom.NetworkService"
_OTHER_BROWSERS = frozenset(
    {
        "firefox", "firefox-bin", "firefox-esr", "librewolf", "waterfox", "floorp", "zen", "zen-bin",
        "com.apple.webkit.networking", "webkitnetworkprocess",
    }
)  # fmt: skip

Address = tuple[str, int]


@dataclass(frozen=True)
class Caller:
    code: str
    address: Address | None
    reached: Address | None  # our end of the connection
    is_our_page: bool  # by headers that a browser does not let a page forge

    @classmethod
    def of(cls, request: web.Request) -> "Caller":
        same_origin = request.headers.get("Origin", f"//{request.host}").endswith(f"//{request.host}")
        return cls(
            code=request.headers.get(CODE_HEADER, "").strip(),
            address=_end_of(request, "peername"),
            reached=_end_of(request, "sockname"),
            is_our_page=same_origin and _cannot_be_rebound(request.url.host or ""),
        )

    def is_owner(self) -> bool:
        """It may look through every process, so it is not for the server's own thread."""
        if hmac.compare_digest(self.code.encode("utf-8", "replace"), owner_code().encode()):
            return True
        return self.is_our_page and self._is_the_users_browser()

    def _is_the_users_browser(self) -> bool:
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if _is_a_browser(process) and self._ends_in(process):
                    return bool(process.username() == psutil.Process().username())
        return False

    def _ends_in(self, process: psutil.Process) -> bool:
        ends = ((_address(line.laddr), _address(line.raddr)) for line in process.net_connections("tcp") if line.raddr)
        return any(end == (self.address, self.reached) for end in ends)


@functools.cache
def owner_code() -> str:
    """Kept beside the settings, so that a page or a program needs it only once."""
    path = owner_code_path()
    with contextlib.suppress(OSError, ValueError):
        stored = path.read_text("ascii").strip()
        if len(stored) >= 2 * _CODE_BYTES:
            return stored
    code = secrets.token_hex(_CODE_BYTES)
    with contextlib.suppress(OSError):  # on a read-only disk, it lasts until ComfyUI ends
        _write_privately(path, code)
    return code


def show_code_in_the_console() -> None:
    _show_once_in(int(time.monotonic() // _SHOWN_EVERY_SECONDS))


@functools.lru_cache(maxsize=1)
def _show_once_in(period: int) -> None:
    # Past `print` and `logging`, whose lines ComfyUI serves to every visitor.
    with contextlib.suppress(OSError):
        os.write(_STANDARD_ERROR, f"\nResident LLM: the owner's code is {owner_code()}\n".encode())


def _write_privately(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="ascii", opener=functools.partial(os.open, mode=0o600)) as file:
        file.write(text)


def _is_a_browser(process: psutil.Process) -> bool:
    name = process.name().lower().removesuffix(".exe")
    return name in _OTHER_BROWSERS or _CHROMIUM_NETWORK in " ".join(process.cmdline())


def _cannot_be_rebound(host: str) -> bool:
    """Another site can point its own name at this machine, and would then be the page's origin."""
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return host == "localhost"


def _end_of(request: web.Request, name: str) -> Address | None:
    end = request.get_extra_info(name)
    return _address(end) if isinstance(end, tuple) else None


def _address(end: tuple[object, ...]) -> Address:
    """A socket that takes both kinds writes an IPv4 address as an IPv6 one."""
    return str(end[0]).removeprefix("::ffff:"), int(str(end[1]))
