"""An MCP server as its instructions give it: an address, a command line, or JSON that is meant for another program."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ..core.errors import InputError

_TAKEN_FROM_JSON = ("command", "args", "env", "url", "headers")  # never another program's list of allowed tools
_NOT_FOLLOWED = ("cwd", "envFile")
_FENCE_OR_PROMPT = re.compile(r"\A```\w*\n|\n```\Z|\A\$ ")
_CONTINUATION = re.compile(r"[ \t][\\^`][ \t]*\r?\n")  # in sh, cmd and PowerShell
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\|\\\\|\.\\")
_VARIABLE = re.compile(r"(\w+)=(.*)", re.DOTALL)


def server_fields(pasted: str) -> dict[str, Any]:
    text = _FENCE_OR_PROMPT.sub("", pasted.strip()).strip()
    if placeholder := re.search(r"\$\{[^}]*\}", text):
        raise InputError(f"Put the real value in place of {placeholder[0]}.")
    if text.startswith(("http://", "https://")):
        return {"url": text}
    if re.match(r'\{|"[^"]*"\s*:\s*[{"]', text):
        return _from_json(text if text.startswith("{") else f"{{{text.rstrip(',')}}}")
    return _from_a_command(_CONTINUATION.sub(" ", text))


def _from_a_command(line: str) -> dict[str, Any]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if _WINDOWS_PATH.search(line):
        lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError:
        raise InputError("A quote in that command is not closed.") from None
    variables = {}
    while words and (variable := _VARIABLE.fullmatch(words[0])):
        variables[variable[1]] = variable[2]
        del words[0]
    if not words:
        raise InputError("Paste the server's whole command, its address, or its JSON.")
    return {"command": words[0], "args": words[1:], "env": variables}


def _from_json(text: str) -> dict[str, Any]:
    advice = r"Check its brackets and commas, and write each \ of a path as / or \\."
    try:
        servers = list(_servers_in(json.loads(text)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not valid JSON ({error}). {advice}") from None
    if len(servers) != 1:
        raise InputError("That JSON must hold exactly one server, with a command or a url.")
    [server] = servers
    if re.search(r'"[A-Za-z]:\\[^\\]', text):  # D:\notes is valid JSON, with a line break in it
        raise InputError(f"A path in that JSON would be misread. {advice}")
    if unfollowed := [key for key in _NOT_FOLLOWED if server.get(key)]:
        raise InputError(f"{unfollowed[0]} is not supported. Take it out, and give full paths in args and keys in env.")
    return {key: server[key] for key in _TAKEN_FROM_JSON if key in server}


def _servers_in(part: object) -> Iterator[dict[str, Any]]:
    if not isinstance(part, dict):
        return
    if "serverUrl" in part:  # Windsurf's name for url
        yield {**part, "url": part["serverUrl"]}
    elif part.keys() & {"command", "url"}:
        yield part
    else:
        for inner in part.values():
            yield from _servers_in(inner)
