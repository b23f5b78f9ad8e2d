"""The Modal SDK with deadlines and Stop: its coroutines run on a loop of our own."""

import asyncio
import concurrent.futures
import functools
import importlib.util
import sys
import threading
import time
import urllib.request
from collections.abc import Coroutine
from typing import TYPE_CHECKING, TypeVar

from ...core.addresses import without_login
from ...core.commands import advice, pip_command, python_command
from ...core.errors import EngineUnavailableError, LLMError, RemoteError, SignInError
from ...core.watcher import POLL_SECONDS, Watcher
from .credentials import is_signed_in, overriding_variable, saved_profile

if TYPE_CHECKING:
    import modal

T = TypeVar("T")
FIRST_ANSWER_SECONDS = 6.0  # the SDK alone would retry for a minute
_CANCEL_SECONDS = 1.0
NEEDS_PAYMENT = (
    "Modal gives GPUs only to an account with a payment method, even while it has free credit. "
    "Add one under Usage and Billing at modal.com/settings."
)
_saved_client: "list[modal.Client]" = []


def _how_to_sign_in() -> str:
    return advice("Sign in under Modal in the LLM sidebar.", f"Sign in with: {python_command('-m modal token new')}")


def require_sdk() -> None:
    if sys.version_info < (3, 11):
        raise EngineUnavailableError("Run on Modal needs Python 3.11 or newer. Install ComfyUI with a newer Python.")
    if not is_signed_in():
        raise SignInError(f"You are not signed in to Modal. {_how_to_sign_in()}")
    try:
        importlib.import_module("modal")
    except ImportError as error:
        raise EngineUnavailableError(
            f"Run on Modal needs its SDK ({error}). Install it with: {pip_command('modal')}"
        ) from error
    if _proxy() and not all(map(importlib.util.find_spec, ("python_socks", "aiohttp_socks"))):
        # Without these packages, the SDK would only fail to connect, again and again.
        raise EngineUnavailableError(
            "This machine uses a proxy, and for that Modal's SDK needs two more packages. Install them with: "
            + pip_command('"modal[api-proxy-support]"')
        )
    profile = {} if overriding_variable() else saved_profile()
    token = (profile.get("token_id"), profile.get("token_secret"))
    _saved_client[:] = [_client_for(*token)] if all(token) else []


def client() -> "modal.Client | None":
    """Return the client for the token that is saved now. The SDK's own keeps the token that it read on import."""
    return next(iter(_saved_client), None)


@functools.cache
def _client_for(token_id: str, secret: str) -> "modal.Client":
    import modal

    return modal.Client.from_credentials(token_id, secret)


def _proxy() -> str:
    from modal.config import config

    proxies = {} if config.get("disable_api_proxy") else urllib.request.getproxies()
    scheme = str(config.get("server_url")).partition(":")[0]
    return without_login(proxies.get(scheme) or proxies.get("all") or "")


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="resident-llm-modal", daemon=True).start()
    return loop


def start(work: Coroutine[object, object, T]) -> "concurrent.futures.Future[T]":
    return asyncio.run_coroutine_threadsafe(work, _loop())


def wait(work: Coroutine[object, object, T], seconds: float, watcher: Watcher, doing: str) -> T:
    has_ended = threading.Event()

    async def noting_its_end() -> T:
        try:
            return await work
        finally:
            has_ended.set()

    future = start(noting_its_end())
    end = time.monotonic() + seconds
    try:
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            watcher.check()
            if time.monotonic() > end:
                proxy = _proxy()
                route = f", and the proxy {proxy}," if proxy else ""
                raise RemoteError(
                    f"Modal did not answer within {seconds:g} s while {doing}. "
                    f"Check the connection{route} and run again."
                )
    finally:
        future.cancel()
        has_ended.wait(_CANCEL_SECONDS)  # a command that exits first closes the SDK's loop, and prints a traceback
    if error := future.exception():
        raise explain(error, doing) from error
    return future.result()


def explain(error: BaseException, doing: str) -> LLMError:
    import modal

    if isinstance(error, LLMError):
        return error
    if isinstance(error, modal.exception.AuthError):
        return SignInError(f"Modal did not accept your token. {_how_to_sign_in()}")
    if isinstance(error, modal.exception.FunctionTimeoutError):
        return RemoteError(
            f"Modal ended the run at its time limit while {doing}. Raise modal_run_seconds in the settings."
        )
    failed = RemoteError(f"Modal failed while {doing}: {type(error).__name__}: {error}")
    return about_the_account(str(error)) or failed


def about_the_account(said: str) -> RemoteError | None:
    """Return the error for an account without a payment method, if Modal's words say so. It has no class for that."""
    if "payment method" not in said.lower():
        return None
    return RemoteError(f"No GPU was rented. {NEEDS_PAYMENT} Then run again.")
