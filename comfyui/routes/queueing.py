"""The page says when it queues several runs at once, so that the first can write ahead for the others."""

from ..ahead import IS_NOT_QUEUEING
from .bodies import Body
from .registry import Reply, Who, route


class Queueing(Body):
    is_under_way: bool


@route("POST", who=Who.ANYONE)
def queueing(body: Queueing) -> Reply:
    if body.is_under_way:
        IS_NOT_QUEUEING.clear()
    else:
        IS_NOT_QUEUEING.set()
    return {}
