"""Adding and removing MCP servers, and choosing which of their tools workflows may use. Only the owner gets here."""

import re
from collections.abc import Sequence

from ..core.errors import InputError
from ..core.settings import McpServer, checked_form, editing_table, load_settings
from ..core.values import Tool
from ..core.watcher import Watcher
from .mcp_link import McpLink, require_server
from .mcp_pasted import server_fields


def add(name: str, typed: str, watcher: Watcher) -> list[Tool]:
    """Adds a server, and returns its tools. It is saved only if it works, and with none of its tools allowed."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise InputError("A server's name has only letters, digits, - and _, such as: notes.")
    if name in load_settings().mcp:
        raise InputError(f"There is a server {name} already. Remove that one, or choose another name.")
    server = checked_form(McpServer, server_fields(typed), "The server")
    tools = tools_of(name, server, watcher)
    watcher.check()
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
