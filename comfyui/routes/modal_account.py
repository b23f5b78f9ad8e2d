"""Signing in to Modal from the page, which polls how it goes."""

from ...targets.modal.credentials import sign_out
from ...targets.modal.signing_in import SignIn
from .bodies import Body
from .registry import Reply, Who, route

_LATEST: list[SignIn] = []


class SignInRequest(Body):
    token: str = ""  # both halves, in any text. Without them, it goes through the browser


@route("POST", who=Who.OWNER)
def modal_sign_in(body: SignInRequest) -> Reply:
    attempt = SignIn(body.token.strip())
    modal_sign_in_stop()
    _LATEST[:] = [attempt]
    return modal_sign_in_state()


@route("POST", who=Who.OWNER)
def modal_sign_in_state() -> Reply:
    """Only for the owner, since whoever opens the address chooses the account."""
    for attempt in _LATEST:
        is_over = attempt.is_over  # first, so that its problem is there by now
        return {"is_over": is_over, "address": attempt.address, "code": attempt.code, "problem": attempt.problem}
    return {"is_over": True, "address": "", "code": "", "problem": "No sign-in is under way."}


@route("POST", who=Who.OWNER)
def modal_sign_in_stop() -> Reply:
    for attempt in _LATEST:
        attempt.cancel()
    return {}


@route("POST", who=Who.OWNER)
def modal_sign_out() -> Reply:
    sign_out()
    return {}
