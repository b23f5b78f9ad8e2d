"""`@route` declares a route where it is written. One handler of ComfyUI's serves them all."""

import enum
import importlib
import json
import pkgutil
import threading
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from server import PromptServer

from ...core.errors import BusyError, InputError, LLMError
from ...core.missing_packages import missing_packages_explained
from ...core.watcher import Watcher
from .bodies import Body
from .lanes import QUICK, Lane
from .owner import Caller, owner_code, show_code_in_the_console

Reply = Mapping[str, object]
Handler = TypeVar("Handler", bound=Callable[..., Reply | bytes])  # bytes are a JPEG


class Who(enum.Enum):
    ANYONE = enum.auto()
    OWNER = enum.auto()  # of the machine that runs ComfyUI
    OWNER_UNASKED = enum.auto()  # every page calls it by itself, so a visitor is refused without being asked for a code


@dataclass(frozen=True)
class _Route:
    method: str
    who: Who
    lane: Lane
    handler: Callable[..., Reply | bytes]
    body: type[Body] | None
    is_watched: bool

    def call(self, fields: Mapping[str, Any], watcher: Watcher) -> Reply | bytes:
        body = [self.body.read(fields)] if self.body else []
        return self.handler(*body, watcher) if self.is_watched else self.handler(*body)


_ROUTES: dict[str, _Route] = {}
_imported = threading.Event()
_importing = threading.Lock()


def route(method: str, *, who: Who, lane: Lane = QUICK) -> Callable[[Handler], Handler]:
    """The function's name is the route's. Its parameter `body`, if it has one, gives the type of the request.

    A parameter `watcher` says Stop once the caller has hung up, as the page does on Cancel.
    """

    def declare(handler: Handler) -> Handler:
        hints = typing.get_type_hints(handler)
        _ROUTES[handler.__name__] = _Route(
            method=method, who=who, lane=lane, handler=handler, body=hints.get("body"), is_watched="watcher" in hints
        )
        return handler

    return declare


def register_routes() -> None:
    owner_code()  # so that a program finds its file
    for method in ("GET", "POST"):
        PromptServer.instance.routes.route(method, "/resident_llm/{name}")(_handle)


async def _handle(request: web.Request) -> web.Response:
    try:
        with missing_packages_explained():
            reply = await _reply_to(request)
    except LLMError as error:
        return web.json_response({"error": str(error)}, status=503 if isinstance(error, BusyError) else 400)
    if isinstance(reply, bytes):
        return web.Response(body=reply, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})
    return web.json_response(reply)


async def _reply_to(request: web.Request) -> Reply | bytes:
    found = await _route_of(request)
    await _require_permission(request, found.who)
    fields = dict(request.query) if found.method == "GET" else await _json_object(request)
    watcher = Watcher(stopped=lambda: request.transport is None)
    return await found.lane.run(lambda: found.call(fields, watcher))


async def _route_of(request: web.Request) -> _Route:
    if not _imported.is_set():
        await QUICK.run(_import_routes)
    found = _ROUTES.get(request.match_info["name"])
    if not found:
        raise web.HTTPNotFound
    method = "GET" if request.method == "HEAD" else request.method
    if method != found.method:
        raise web.HTTPMethodNotAllowed(request.method, [found.method])
    return found


def _import_routes() -> None:
    """At the first request rather than at ComfyUI's start, since they import most of the pack."""
    package = importlib.import_module(".", __package__)
    with _importing:
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f".{module.name}", __package__)
    _imported.set()


async def _require_permission(request: web.Request, who: Who) -> None:
    if who is Who.ANYONE or await QUICK.run(Caller.of(request).is_owner):
        return
    if who is Who.OWNER:
        show_code_in_the_console()
    refusal = {
        "error": "Only the owner of this ComfyUI can do that. Use a browser on its machine, or the owner's code.",
        "needs_owner_code": who is Who.OWNER,
    }
    raise web.HTTPForbidden(text=json.dumps(refusal), content_type="application/json")


async def _json_object(request: web.Request) -> dict[str, object]:
    try:
        # Another site's page cannot send this content type without the browser asking us first.
        body = await request.json() if request.content_type == "application/json" else None
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise InputError("The request must be a JSON object, sent as application/json.")
    return body
