"""The MCP SDK, inside a helper process that talks to one server. Whatever that sends, ComfyUI's own process is safe."""

import collections
import contextlib
import json
import os
import site
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Any

import psutil

from ..core import limits
from ..core.addresses import other_host
from ..core.commands import pip_command
from ..core.errors import EngineUnavailableError, LLMError, ToolError
from ..core.process.tree import Guard
from ..core.values import Tool

_LOG_TAIL_BYTES = 300  # how many bytes of a server's log are kept
_SDK = "mcp>=2.4,<3"
_ANY_OBJECT = {"type": "object"}


class _Session:
    """The connection to the server. A helper has one, for as long as it lives."""

    def __init__(self) -> None:
        self.name = ""
        self.command = ""
        self.stack = contextlib.ExitStack()
        self.portal: Any = None
        self.client: Any = None
        self.log: collections.deque[int] = collections.deque(maxlen=_LOG_TAIL_BYTES)
        self.logging: threading.Thread | None = None
        self.status = 0  # the status of the last HTTP reply
        self.guards: list[Guard] = []


_SESSION = _Session()


def connect(name: str, server: dict[str, Any], sdk_folder: str) -> Iterator[Tool]:
    """Starts the session, and yields all of the server's tools."""
    sys.path.insert(0, sdk_folder)  # ahead of ComfyUI's packages, which may be too old for the SDK
    site.addsitedir(sdk_folder)  # pywin32 is found through a .pth file
    try:
        from anyio.from_thread import start_blocking_portal
        from mcp import Client
    except ImportError as error:
        command = pip_command(f'--upgrade --no-warn-conflicts --target "{sdk_folder}" "{_SDK}"')
        raise EngineUnavailableError(
            "MCP servers need one more package. This command puts it in a folder of its own, so that no other pack "
            f"is affected. Run it in a terminal, and try again: {command}"
        ) from error
    session = _SESSION
    session.name = name
    session.command = server["command"]
    session.portal = session.stack.enter_context(start_blocking_portal())
    transport = _over_http(server) if server["url"] else _over_pipes(server)
    with _explained("could not be reached" if server["url"] else "did not start"):
        session.client = session.stack.enter_context(session.portal.wrap_async_context_manager(Client(transport)))
        yield from map(_as_tool, session.portal.call(_listed))


def call(name: str, arguments: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Calls a tool. Yields its text, and whether that tells of an error."""
    import mcp

    with _explained(f"broke off during {name}"):
        try:
            result = _SESSION.portal.call(_SESSION.client.call_tool, name, arguments)
        except mcp.MCPError as error:
            if error.code != mcp.types.INVALID_PARAMS:
                raise
            yield error.message[: limits.TOOL_RESULT_CHARACTERS], True
            return
    text = "\n".join(map(_as_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if len(text) > limits.TOOL_REPLY_CHARACTERS:
        raise ToolError(
            f"The MCP server {_SESSION.name} answered {name} with {len(text):,} characters, over the limit of "
            f"{limits.TOOL_REPLY_CHARACTERS:,}. Ask for less."
        )
    yield text, bool(result.is_error)


def disconnect() -> Iterator[None]:
    _SESSION.stack.close()
    yield None


async def _listed() -> list[Any]:
    page = await _SESSION.client.list_tools()
    tools = list(page.tools)
    cursors = set()
    while page.next_cursor and page.next_cursor not in cursors:  # some servers give the same cursor for ever
        cursors.add(page.next_cursor)
        page = await _SESSION.client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _as_tool(tool: Any) -> Tool:
    import jsonschema

    schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}  # Gemini refuses $schema
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError:  # the server still checks the arguments by itself
        schema = _ANY_OBJECT
    return Tool(tool.name, (tool.description or tool.title or "").strip(), json.dumps(schema, ensure_ascii=False))


def _as_text(block: Any) -> str:
    if block.type == "text":
        return str(block.text)
    if block.type == "resource_link":
        return str(block.uri)
    if block.type == "resource" and hasattr(block.resource, "text"):
        return str(block.resource.text)
    return f"[The tool's {block.type} is left out, since only text can be returned.]"


@contextlib.asynccontextmanager
async def _over_pipes(server: dict[str, Any]) -> AsyncIterator[Any]:
    from mcp import StdioServerParameters, stdio_client

    parameters = StdioServerParameters(
        command=server["command"], args=list(server["args"]), env=dict(server["env"]), cwd=os.path.expanduser("~")
    )
    log, log_input = os.pipe()
    _SESSION.logging = threading.Thread(target=_keep_log_tail, args=(log,), daemon=True)
    _SESSION.logging.start()
    with open(log_input, "w") as errors:
        async with stdio_client(parameters, errors) as streams:
            errors.close()
            if os.name != "nt":  # the SDK gives the server a process group of its own, which ours does not cover
                _SESSION.guards = [Guard(child.pid) for child in psutil.Process().children()]
            yield streams


def _keep_log_tail(log: int) -> None:
    while data := os.read(log, 2**16):
        _SESSION.log.extend(data[-_LOG_TAIL_BYTES:])


@contextlib.asynccontextmanager
async def _over_http(server: dict[str, Any]) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async def note_status(response: Any) -> None:
        _SESSION.status = response.status_code

    async with (
        httpx2.AsyncClient(
            headers=dict(server["headers"]),
            timeout=None,  # the parent keeps the time
            trust_env=bool(other_host(server["url"])),  # a proxy is not for this machine
            event_hooks={"response": [note_status]},
        ) as client,
        streamable_http_client(server["url"], http_client=client, max_sse_event_size=None) as streams,
    ):
        yield streams


@contextlib.contextmanager
def _explained(what_happened: str) -> Iterator[None]:
    try:
        yield
    except LLMError:
        raise
    except Exception as error:
        raise ToolError(f"The MCP server {_SESSION.name} {what_happened}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    while inner := getattr(error, "exceptions", None):
        error = inner[0]
    if isinstance(error, FileNotFoundError):
        return (
            f"its program, {_SESSION.command}, was not found. Put a path with spaces in quotes. If it needs Node.js or "
            "uv, install that, and restart ComfyUI."
        )
    if _SESSION.status in (401, 403):
        return f"it refused the key (HTTP {_SESSION.status}). Add it again with the header that its instructions name."
    if _SESSION.logging:
        _SESSION.logging.join(1)
    said = " ".join(bytes(_SESSION.log).decode("utf-8", "replace").split())
    reason = str(error)[:_LOG_TAIL_BYTES].rstrip(".") or type(error).__name__
    return f"{reason}. Its last words: {said}" if said else f"{reason}."
