"""Ports for the servers that tests start, which can take many seconds to begin listening."""

import contextlib
import socket

import filelock

from . import CACHE

# Below those that systems give out by themselves, so that nothing takes a port while its server is starting.
_PORTS = range(20_000, 30_000)
_TURN = CACHE / "port-turn"


def reserved_port():
    """Ports are given in turn to all the processes that share the cache, so no two get the same."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{_TURN}.lock"):
        _TURN.touch()
        first = int(_TURN.read_text() or 0)
        for turn in range(first, first + len(_PORTS)):
            port = _PORTS[turn % len(_PORTS)]
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _TURN.write_text(str(turn + 1))
                return port
    raise OSError(f"Every port from {_PORTS[0]} to {_PORTS[-1]} is in use.")
