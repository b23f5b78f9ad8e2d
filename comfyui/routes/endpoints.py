"""The routes for endpoints."""

import contextlib

from ...core.addresses import other_host, without_login
from ...core.checks import require_choice
from ...core.errors import InputError, RemoteError
from ...core.settings import load_settings
from ...core.values import Job
from ...targets.endpoint import setup
from ...targets.endpoint.target import require_endpoint
from ...targets.endpoint.typed_addresses import server_of
from ..running import PIPELINE
from .bodies import Body
from .lanes import ASKING
from .library import NamedModel
from .registry import Reply, Who, route


class NamedEndpoint(Body):
    name: str


class NewEndpoint(NamedEndpoint):
    url: str
    key: str = ""


class Change(NamedEndpoint):
    url: str = ""
    key: str | None = None  # an empty key forgets the saved one, and none at all keeps it


class Trial(NamedEndpoint):
    url: str | None = None  # with one, it tries what would be saved
    key: str | None = None
    is_new: bool = False


@route("GET", who=Who.ANYONE)
def endpoints() -> Reply:
    """Only the server is told, since the rest of an address may be a secret."""
    return {
        "endpoints": [
            {"name": name, "server": server_of(one.url), "sends_to": other_host(one.url), "has_key": bool(one.key)}
            for name, one in load_settings().endpoints.items()
        ]
    }


@route("POST", who=Who.OWNER)
def endpoint_address(body: NamedEndpoint) -> Reply:
    return {"url": without_login(require_endpoint(body.name, load_settings()).url)}


@route("GET", who=Who.ANYONE)
def destination(body: NamedModel) -> Reply:
    job = Job(body.model)
    with contextlib.suppress(InputError):  # the name is still being typed
        return {"sends_to": PIPELINE.target_for(job, load_settings()).sends_to(job)}
    return {"sends_to": ""}


@route("POST", who=Who.ANYONE, lane=ASKING)
def endpoint_models(body: NamedEndpoint) -> Reply:
    offered = setup.models_of(body.name)
    endpoint = load_settings().endpoints[body.name]
    return {
        "models": [
            {
                "name": f"endpoint:{body.name}/{model.name}",
                "bytes": model.size,
                "sends_to": endpoint.sends_to(model.name),
            }
            for model in offered
        ]
    }


@route("POST", who=Who.OWNER)
def endpoint_add(body: NewEndpoint) -> Reply:
    setup.add(body.name.strip(), url=body.url.strip(), key=body.key)
    return endpoints()


@route("POST", who=Who.OWNER, lane=ASKING)
def endpoint_add_program(body: NamedEndpoint) -> Reply:
    require_choice("name", body.name, tuple(setup.PROGRAMS))
    setup.add_program(body.name)
    return endpoints()


@route("POST", who=Who.OWNER)
def endpoint_key(body: Change) -> Reply:
    setup.change(body.name, url=body.url, key=body.key)
    return endpoints()


@route("POST", who=Who.OWNER, lane=ASKING)
def endpoint_test(body: Trial) -> Reply:
    name = body.name.strip()
    if body.url is None:
        return {"finding": setup.try_out(name)}
    if body.is_new:
        draft = setup.drafted(name, url=body.url, key=body.key or "")
    else:
        draft = setup.redrafted(name, url=body.url, key=body.key)
    try:
        return {"finding": setup.try_out(name, draft), "works": True}
    except RemoteError as error:
        return {"finding": str(error), "works": False}


@route("POST", who=Who.OWNER)
def endpoint_remove(body: NamedEndpoint) -> Reply:
    setup.remove(body.name)
    return endpoints()
