"""Adding and removing MCP servers, and choosing which of their tools workflows may use. Only the owner gets here."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError
from ..core.settings import McpServer, checked_form, editing_table, load_settings
from ..core.values import Tool
from ..core.watcher import Watcher
from .mcp_link import McpLink, require_server

_TAKEN_FROM_JSON = ("command", "args", "env", "url", "headers")  # never another program's list of allowed tools


def add(name: str, typed: str, watcher: Watcher) -> list[Tool]:
    """It is saved only if it works, and with none of its tools allowed."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise InputError("A server's name has only letters, digits, - and _, such as: notes.")
    if name in load_settings().mcp:
        raise InputError(f"There is a server {name} already. Remove that one, or choose another name.")
    server = checked_form(McpServer, _fields(typed.strip()), "The server")
    tools = tools_of(name, server, watcher)
    with editing_table("mcp") as entries:
        entries[name] = server.model_dump(mode="json", exclude_defaults=True)
    return tools


def tools_of(name: str, server: McpServer, watcher: Watcher) -> list[Tool]:
    with McpLink.opened(name, server, watcher) as link:
        return list(link.tools.values())


def allow(name: str, tools: Sequence[str]) -> None:
    with editing_table("mcp") as entries:
        changed = {**require_server(name, load_settings()).model_dump(), "tools": tools}
        entries[name]["tools"] = list(checked_form(McpServer, changed, "The server").tools)


def remove(name: str) -> None:
    with editing_table("mcp") as entries:
        require_server(name, load_settings())
        del entries[name]


def _fields(typed: str) -> dict[str, Any]:
    """From an address, a command line, or the JSON that a server's instructions give for other programs."""
    if typed.startswith(("http://", "https://")):
        return {"url": typed}
    try:
        if re.match(r'\{|"[^"]*"\s*:\s*[{"]', typed):
            return _only_server(json.loads(typed if typed.startswith("{") else f"{{{typed.rstrip(',')}}}"))
        command, *arguments = [word.strip("\"'") for word in shlex.split(typed, posix=False)]  # for backslashes
    except (ValueError, RecursionError):
        raise InputError("Paste the server's whole command, its address, or its JSON with all the brackets.") from None
    return {"command": command, "args": arguments}


def _only_server(document: dict[str, Any]) -> dict[str, Any]:
    while not document.keys() & {"command", "url"}:
        inner = [value for value in document.values() if isinstance(value, dict)]
        if len(inner) != 1:
            raise InputError("That JSON must hold exactly one server, with a command or a url.")
        [document] = inner
    return {key: document[key] for key in _TAKEN_FROM_JSON if key in document}
