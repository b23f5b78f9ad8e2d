"""This process's connection to each box. It is made when it is needed, and closed when it has been idle."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from ...core.commands import advice, command
from ...core.errors import InputError, UnknownHostError
from ...core.settings import OwnBox, Settings
from ...core.watcher import Watcher
from .link import Link

_IDLE_SECONDS = 900


@dataclass
class _Held:
    link: Link
    users: int = 0
    timer: threading.Timer | None = None


_HELD: dict[tuple[str, OwnBox], _Held] = {}
_LOCK = threading.Lock()


def require_box(name: str, settings: Settings) -> OwnBox:
    if name not in settings.hosts:
        how = advice("Add it to Other machines in the LLM sidebar.", f"Add it with: {command('hosts add')}")
        known = f" You have {', '.join(settings.hosts)}." if settings.hosts else ""
        raise InputError(f"There is no machine {name!r}.{known} {how}")
    return settings.hosts[name]


def open_links() -> list[Link]:
    return [held.link for held in _HELD.copy().values() if not held.link.problem]


@contextlib.contextmanager
def linked(name: str, settings: Settings, watcher: Watcher) -> Iterator[Link]:
    key = (name, require_box(name, settings))
    with _LOCK:
        if key not in _HELD or _HELD[key].link.problem:
            _HELD[key] = _Held(Link(*key))
        held = _HELD[key]
        held.users += 1
        if held.timer:
            held.timer.cancel()
    try:
        _wait_for(held.link, watcher)
        yield held.link
    finally:
        # Stop during the set-up ends the set-up.
        _release(held, (settings.idle_unload_seconds or _IDLE_SECONDS) if held.link.state else 0)


def _wait_for(link: Link, watcher: Watcher) -> None:
    try:
        link.wait_until_ready(watcher)
    except UnknownHostError as error:
        how = advice("Press Check beside it in the LLM sidebar", f"Run {command(f'hosts check {link.name}')}")
        raise UnknownHostError(f"{error} {how}, and trust its key.") from None


def _release(held: _Held, idle_seconds: float) -> None:
    def close_if_idle() -> None:
        with _LOCK:
            if not held.users:
                held.link.close()

    with _LOCK:
        held.users -= 1
        if not held.users:
            held.timer = threading.Timer(idle_seconds, close_if_idle)
            held.timer.daemon = True
            held.timer.start()
