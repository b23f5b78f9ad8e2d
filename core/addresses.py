"""Servers' addresses, which may hold a password."""

import contextlib
import ipaddress
import re
from urllib.parse import urlsplit


def is_address(url: str) -> bool:
    """Whether the URL has a readable host and port. A bare slash in a password would pass for the host's end."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        return False


def without_login(url: str) -> str:
    return re.sub(r"(?<=//).*@", "", url)


def other_host(url: str) -> str:
    """Return the URL's host, or "" if that is this machine."""
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return "" if address.is_loopback or address.is_unspecified else host
    return "" if host == "localhost" else host
