"""One MCP server, for the length of one run."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ..core import limits
from ..core.commands import advice
from ..core.errors import InputError, ToolError
from ..core.events import Progress
from ..core.process.isolated import Budget, Helper
from ..core.redaction import keep_secret, redacted
from ..core.settings import McpServer, Settings, settings_path
from ..core.values import Tool
from ..core.watcher import Watcher
from . import mcp_client
from .offers import Returned

T = TypeVar("T")
_LEAVING_SECONDS = 3


def require_server(name: str, settings: Settings) -> McpServer:
    if name not in settings.mcp:
        how = advice("Add it under Tools in the LLM sidebar.", f"Add [mcp.{name}] to {settings_path()}.")
        known = f" You have {', '.join(settings.mcp)}." if settings.mcp else ""
        raise InputError(f"There is no MCP server {name!r}. {how}{known}")
    return settings.mcp[name]


class McpLink:
    def __init__(self, name: str, server: McpServer, watcher: Watcher) -> None:
        self._name = name
        self._server = server
        self._watcher = watcher
        self._helper = Helper()
        self.tools: dict[str, Tool] = {}

    @classmethod
    @contextlib.contextmanager
    def opened(cls, name: str, server: McpServer, watcher: Watcher) -> Iterator["McpLink"]:
        """Connects for a block. After Stop or a failure the server is ended at once, and otherwise gets a moment."""
        keep_secret(*server.secrets)
        watcher.emit(Progress("connect", f"the MCP server {name}"))
        link = cls(name, server, watcher)
        with contextlib.closing(link._helper):
            link._connect()
            yield link
            with contextlib.suppress(ToolError):
                link._ask(mcp_client.disconnect, seconds=_LEAVING_SECONDS, late="did not leave")

    def _connect(self) -> None:
        seconds = limits.TOOL_START_SECONDS
        late = f"did not answer within {seconds:g} s of its start. Check that it is an MCP server, and try again."
        sdk_folder = settings_path().with_name(f"mcp-sdk-{sys.implementation.cache_tag}")  # wheels suit one Python
        arguments = (self._name, self._server.model_dump(), str(sdk_folder))
        listed = self._ask(mcp_client.connect, *arguments, seconds=seconds, late=late)
        self.tools = {tool.name: tool for tool in listed}

    def call(self, tool: str, arguments: dict[str, Any]) -> Returned:
        seconds = self._server.seconds
        late = (
            f"did not answer {tool} within {seconds:g} s, and was ended. If it needs longer, raise seconds in "
            f"[mcp.{self._name}] of the settings."
        )
        [(text, is_error)] = self._ask(mcp_client.call, tool, arguments, seconds=seconds, late=late)
        return Returned(redacted(text), is_error)

    def _ask(self, function: Callable[..., Iterable[T]], *arguments: object, seconds: float, late: str) -> list[T]:
        end = time.monotonic() + seconds

        def is_stopped() -> bool:
            if time.monotonic() > end:
                raise ToolError(f"The MCP server {self._name} {late}")
            return self._watcher.stopped()

        budget = Budget(f"Reading the MCP server {self._name}", math.inf, advice="It was ended.", error=ToolError)
        return self._helper.run(function, *arguments, budget=budget, watcher=Watcher(stopped=is_stopped))
