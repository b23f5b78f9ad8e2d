"""The HTTP routes behind the model picker, the sidebar, text boxes and the review of a dataset."""

import importlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web
from server import PromptServer

from ...core.errors import BusyError, InputError, LLMError
from .lanes import Lane
from .owner import Caller, owner_code, show_code_in_the_console

_QUICK = Lane("with other calls", workers=4, most_waiting=64)
_LOOKING = Lane("looking at models", workers=2, most_waiting=16)
_LOADING = Lane("loading models", workers=4, most_waiting=0)  # so that each can be seen and stopped
_WRITING = Lane("writing into text boxes", workers=2, most_waiting=0)
_ASKING = Lane("asking endpoints", workers=4, most_waiting=32)
_FILES = Lane("with a dataset", workers=2, most_waiting=64)
_PICTURES = Lane("making thumbnails", workers=2, most_waiting=512)


@dataclass(frozen=True)
class _Route:
    method: str
    module: str
    lane: Lane
    is_owners: bool = False  # only for whoever owns the machine that runs ComfyUI


_ANNOUNCEMENT = "page"  # every page calls it by itself, so a visitor is not asked for a code
_OWNERS_ACTIONS = "allow_folder modal_consent page remove runtime_consent runtime_install runtime_remove runtime_stop"
_ROUTES = {
    name: route
    for names, route in (
        ("status runtime", _Route("GET", ".panel", _QUICK)),
        ("models engines", _Route("GET", ".panel", _LOOKING)),
        ("unload warm_stop", _Route("POST", ".panel", _QUICK)),
        ("pin", _Route("POST", ".panel", _LOOKING)),
        ("warm", _Route("POST", ".panel", _LOADING)),
        (_OWNERS_ACTIONS, _Route("POST", ".panel", _QUICK, is_owners=True)),
        ("captions captions_save captions_replace captions_redo", _Route("POST", ".review", _FILES)),
        ("captions_history captions_undo", _Route("POST", ".review", _FILES)),
        ("endpoints destination", _Route("GET", ".endpoints", _QUICK)),
        ("endpoint_models", _Route("POST", ".endpoints", _ASKING)),
        ("endpoint_add endpoint_key endpoint_remove", _Route("POST", ".endpoints", _QUICK, is_owners=True)),
        ("endpoint_address", _Route("POST", ".endpoints", _QUICK, is_owners=True)),
        ("endpoint_add_program endpoint_test", _Route("POST", ".endpoints", _ASKING, is_owners=True)),
        ("presets", _Route("GET", ".text_boxes", _QUICK)),
        ("write", _Route("POST", ".text_boxes", _WRITING)),
        ("write_stop", _Route("POST", ".text_boxes", _QUICK)),
        ("samples", _Route("POST", ".samples", _FILES)),
        ("captions_thumbnail", _Route("GET", ".review", _PICTURES)),
    )
    for name in names.split()
}


async def _require_owner(request: web.Request, is_unasked: bool) -> None:
    if await _QUICK.run(Caller.of(request).is_owner):
        return
    if not is_unasked:
        show_code_in_the_console()
    refusal = {
        "error": "Only the owner of this ComfyUI can do that. Use a browser on its machine, or the owner's code.",
        "needs_owner_code": not is_unasked,
    }
    raise web.HTTPForbidden(text=json.dumps(refusal), content_type="application/json")


async def _body(request: web.Request) -> dict[str, object]:
    try:
        # Another site's page cannot send this content type without the browser asking us first.
        body = await request.json() if request.content_type == "application/json" else None
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise InputError("The request must be a JSON object, sent as application/json.")
    return body


def _handler(name: str, route: _Route) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        try:
            if route.is_owners:
                await _require_owner(request, is_unasked=name == _ANNOUNCEMENT)
            body = request.query if route.method == "GET" else await _body(request)
            reply = await route.lane.run(
                lambda: getattr(importlib.import_module(route.module, __package__), name)(body)
            )
        except LLMError as error:
            return web.json_response({"error": str(error)}, status=503 if isinstance(error, BusyError) else 400)
        if isinstance(reply, bytes):
            return web.Response(
                body=reply, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"}
            )
        return web.json_response(reply)

    return handle


def register_routes() -> None:
    owner_code()  # so that a program finds its file
    for name, route in _ROUTES.items():
        PromptServer.instance.routes.route(route.method, f"/resident_llm/{name}")(_handler(name, route))
