"""The HTTP routes behind the model picker and the sidebar."""

import asyncio
import importlib
import ipaddress
from collections.abc import Awaitable, Callable

from aiohttp import web
from server import PromptServer

from ..core.errors import InputError, LLMError

_READS = ("status", "models", "engines", "runtime")
_ACTIONS = ("unload", "warm", "pin")
_LOCAL_ACTIONS = (
    "allow_folder",
    "modal_consent",
    "page",
    "runtime_consent",
    "runtime_install",
    "runtime_remove",
    "runtime_stop",
)


def _is_local(request: web.Request) -> bool:
    """A proxy's or a tunnel's visitors also arrive from loopback, so their headers are looked at too."""
    forwarded = any(name in request.headers for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP"))
    named_here = request.url.host in ("localhost", "127.0.0.1", "::1")
    same_page = request.headers.get("Origin", f"//{request.host}").endswith(f"//{request.host}")
    return bool(
        request.remote
        and ipaddress.ip_address(request.remote).is_loopback
        and named_here
        and same_page
        and not forwarded
    )


async def _body(request: web.Request) -> dict[str, object]:
    try:
        # Another site's page cannot send this content type without the browser asking us first.
        body = await request.json() if request.content_type == "application/json" else None
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise InputError("The request must be a JSON object, sent as application/json.")
    return body


def _handler(name: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        if name in _LOCAL_ACTIONS and not _is_local(request):
            return web.json_response({"error": "This can be done only on the machine that runs ComfyUI."}, status=403)
        try:
            arguments = [] if name in _READS else [await _body(request)]
            reply = await asyncio.to_thread(
                lambda: getattr(importlib.import_module(".panel", __package__), name)(*arguments)
            )
        except LLMError as error:
            return web.json_response({"error": str(error)}, status=400)
        return web.json_response(reply)

    return handle


def register_routes() -> None:
    routes = PromptServer.instance.routes
    for name in (*_READS, *_ACTIONS, *_LOCAL_ACTIONS):
        routes.route("GET" if name in _READS else "POST", f"/resident_llm/{name}")(_handler(name))
