"""The routes for endpoints."""

from ...core.addresses import other_host, without_login
from ...core.checks import require_choice
from ...core.errors import RemoteError
from ...core.settings import load_settings
from ...targets.endpoint import setup as tasks
from ...targets.endpoint.target import require_endpoint
from ...targets.endpoint.typed_addresses import server_of
from .bodies import Body, flag, text


def endpoints(body: Body) -> Body:
    """Only the server is told, since the rest of an address may be a secret."""
    return {
        "endpoints": [
            {"name": name, "server": server_of(one.url), "sends_to": other_host(one.url), "has_key": bool(one.key)}
            for name, one in load_settings().endpoints.items()
        ]
    }


def endpoint_address(body: Body) -> Body:
    """For the machine's owner to edit."""
    return {"url": without_login(require_endpoint(text(body, "name"), load_settings()).url)}


def destination(body: Body) -> Body:
    return {"sends_to": tasks.destination(text(body, "model"))}


def endpoint_models(body: Body) -> Body:
    models, endpoint = tasks.models_of(name := text(body, "name")), load_settings().endpoints[name]
    return {
        "models": [
            {"name": f"endpoint:{name}/{model.name}", "bytes": model.size, "sends_to": endpoint.sends_to(model.name)}
            for model in models
        ]
    }


def endpoint_add(body: Body) -> Body:
    tasks.add(text(body, "name").strip(), text(body, "url").strip(), text(body, "key", ""))
    return endpoints(body)


def endpoint_add_program(body: Body) -> Body:
    require_choice("name", name := text(body, "name"), tuple(tasks.PROGRAMS))
    tasks.add_program(name)
    return endpoints(body)


def endpoint_key(body: Body) -> Body:
    tasks.change(text(body, "name"), url=text(body, "url", ""), key=_key(body))
    return endpoints(body)


def endpoint_test(body: Body) -> Body:
    """With a url, it tries what endpoint_add or endpoint_key would save, and says if it fails."""
    name = text(body, "name").strip()
    if "url" not in body:
        return {"finding": tasks.try_out(name)}
    url = text(body, "url")
    if flag(body, "is_new", False):
        draft = tasks.drafted(name, url=url, key=text(body, "key", ""))
    else:
        draft = tasks.redrafted(name, url=url, key=_key(body))
    try:
        return {"finding": tasks.try_out(name, draft), "works": True}
    except RemoteError as error:
        return {"finding": str(error), "works": False}


def endpoint_remove(body: Body) -> Body:
    tasks.remove(text(body, "name"))
    return endpoints(body)


def _key(body: Body) -> str | None:
    """An empty key forgets the saved one, and none at all keeps it."""
    return text(body, "key") if "key" in body else None
