"""The routes for endpoints."""

from ..core.addresses import other_host
from ..core.checks import require_choice
from ..core.settings import load_settings
from ..tasks import endpoints as tasks
from .bodies import Body, text


def endpoints(body: Body) -> Body:
    """Only the host is told, since the rest of an address may be a secret."""
    known = load_settings().endpoints.items()
    return {"endpoints": [{"name": name, "sends_to": other_host(e.url), "has_key": bool(e.key)} for name, e in known]}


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
    tasks.set_key(text(body, "name"), text(body, "key"))
    return endpoints(body)


def endpoint_test(body: Body) -> Body:
    return {"finding": tasks.try_out(text(body, "name"))}


def endpoint_remove(body: Body) -> Body:
    tasks.remove(text(body, "name"))
    return endpoints(body)
