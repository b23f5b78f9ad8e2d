"""The tools that a run has: which may be used, and how a call of one is checked and run."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.commands import advice
from ..core.encodings import encodable
from ..core.errors import InputError, ToolError
from ..core.events import Progress
from ..core.options import ToolOptions
from ..core.settings import Settings, load_settings, settings_path
from ..core.values import ToolCall
from ..core.watcher import Watcher
from ..media.documents import Document
from ..structured.schemas import broken_rule
from .document_search import documents_tool
from .installed import ComfyFolders, loras_tool, models_tool
from .mcp_link import McpLink, require_server
from .offers import OfferedTool, Returned
from .wildcards import wildcards_tool

DOCUMENTS = "documents"
BUILT_IN = {
    "loras": "Your LoRAs, with their trigger words",
    "models": "The names of your checkpoints and other models",
    "wildcards": "Your wildcard files and their entries",
    DOCUMENTS: "Search in the connected files, which are then not sent whole",
}
_LONGEST_NAME = 60  # OpenAI takes 64


def require_allowed(names: Sequence[str], settings: Settings) -> None:
    if not names:
        raise InputError(f"No tool is named. Write one a line, such as {', '.join(BUILT_IN)}.")
    for name in names:
        server, slash, tool = name.partition("/")
        if not slash and name not in BUILT_IN:
            raise InputError(f"There is no tool {name!r}. There are {', '.join(usable_tools(settings))}.")
        if slash and tool not in require_server(server, settings).tools:
            how = advice(
                "The owner can tick it under Tools in the LLM sidebar.",
                f"The owner can add it to tools in [mcp.{server}] of {settings_path()}.",
            )
            raise InputError(f"Workflows may not use the tool {name}. {how}")


def usable_tools(settings: Settings) -> list[str]:
    return [*BUILT_IN, *(f"{name}/{tool}" for name, server in settings.mcp.items() for tool in server.tools)]


@dataclass(frozen=True)
class Toolbox:
    options: ToolOptions
    shared: Sequence[OfferedTool]  # the tools that every question of a run may call
    watcher: Watcher

    @classmethod
    @contextlib.contextmanager
    def opened(cls, options: ToolOptions, comfy_folders: ComfyFolders, watcher: Watcher) -> Iterator["Toolbox"]:
        """Opens the chosen tools. Their servers run until the block ends."""
        settings = load_settings()
        require_allowed(options.tools, settings)
        built_in = (
            loras_tool(comfy_folders, watcher),
            models_tool(comfy_folders),
            wildcards_tool(comfy_folders, watcher),
        )
        offered = [one for one in built_in if one.listed_as in options.tools]
        links: dict[str, McpLink] = {}
        with contextlib.ExitStack() as servers:
            for name in dict.fromkeys(name for name in options.tools if name not in BUILT_IN):
                server = name.partition("/")[0]
                if server not in links:
                    links[server] = servers.enter_context(McpLink.opened(server, settings.mcp[server], watcher))
                offered.append(_of_a_server(name, links[server]))
            yield cls(options, offered, watcher)

    def offered(self, documents: Sequence[Document]) -> dict[str, OfferedTool]:
        """Returns the tools by the name that the model gets: a tool's own, where that is plain and no other has it."""
        searching = [documents_tool(documents)] if DOCUMENTS in self.options.tools else []
        tools = [*self.shared, *searching]
        # "none" is taken: a model that calls through a JSON schema answers with it when it needs no tool.
        short_names = ["none", *(one.tool.name for one in tools)]
        named: dict[str, OfferedTool] = {}
        for one in tools:
            name = one.tool.name if short_names.count(one.tool.name) == 1 else one.listed_as
            name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]
            if name in named:
                name += f"_{len(named)}"
            named[name] = replace(one, tool=replace(one.tool, name=name))
        return named

    def run(self, call: ToolCall, offered: Mapping[str, OfferedTool]) -> Returned:
        """Checks a call and runs it. A bad call is never run: its error goes to the model, which may try again."""
        if not call.name:
            return Returned("That call could not be read. Write it again, in the right form.", is_error=True)
        if call.name not in offered:
            return Returned(f"There is no tool {call.name}. There are only: {', '.join(offered)}.", is_error=True)
        one = offered[call.name]
        if call.is_garbled:
            return Returned("The arguments are not a JSON object. Correct them, and call again.", is_error=True)
        arguments = _without_meaningless_nulls(call.fields, json.loads(one.tool.parameters))
        if broken := broken_rule(json.dumps(arguments), one.tool.parameters, self.watcher):
            return Returned(f"The arguments break the rule {broken}. Correct them, and call again.", is_error=True)
        self.watcher.emit(Progress("call", f"{one.listed_as} {call.arguments[:80]}"))
        text, is_error = one.run(arguments)
        return Returned(encodable(text).strip() or "(nothing)", is_error)


def _without_meaningless_nulls(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Drops the nulls that models write for what they mean to leave out, unless the tool gives null a meaning."""
    fields = schema.get("properties", {})
    return {name: value for name, value in arguments.items() if value is not None or "null" in str(fields.get(name))}


def _of_a_server(listed_as: str, link: McpLink) -> OfferedTool:
    server, _, name = listed_as.partition("/")
    if name not in link.tools:
        raise ToolError(f"The MCP server {server} has no tool {name}. It has {', '.join(link.tools)[:500] or 'none'}.")
    return OfferedTool(listed_as, link.tools[name], functools.partial(link.call, name))
