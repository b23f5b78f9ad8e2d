"""An endpoint's address as a person types it, and what is wrong with one that does not work."""

import socket
import ssl
from urllib.parse import urlsplit

from ...backends.http.client import ServerError
from ...core.addresses import is_address, other_host, without_login
from ...core.errors import InputError

_EXAMPLE = "such as https://api.openai.com/v1"
_NOT_THE_API = (301, 302, 303, 307, 308, 404, 405)


def completed(typed: str) -> str:
    url = typed.strip().rstrip("/").removesuffix("/chat/completions").removesuffix("/models")
    if not url.startswith(("http://", "https://")):
        raise InputError(f"The address must start with http:// or https://, {_EXAMPLE}.")
    if is_address(url):
        return url if urlsplit(url).path else f"{url}/v1"
    if "@" in url:  # the settings' own check knows what a password may hold
        return url
    raise InputError(f"That is not an address, {_EXAMPLE}. Look for a space, or a letter in the port's number.")


def server_of(url: str) -> str:
    """Return a URL's scheme and host, without its login and its path, either of which may be a secret."""
    parts = urlsplit(without_login(url))
    return f"{parts.scheme}://{parts.netloc}"


def may_share_a_key(old: str, new: str) -> bool:
    """Whether a key may go to a new address: both are on this machine, or the host is the same and https is kept."""
    before = urlsplit(old)
    after = urlsplit(new)
    if not other_host(old) and not other_host(new):
        return True
    return before.hostname == after.hostname and after.scheme in (before.scheme, "https")


def address_fault(url: str, error: ServerError) -> str:
    """Say what is wrong with an address that failed to list its models, or "" if the address is not the cause."""
    server = server_of(url)
    if error.status in _NOT_THE_API:
        usual = "Its documentation gives the address for OpenAI's API."
        advice = usual if url.endswith("/v1") else f"Most have it at {server}/v1."
        return f"{server} answers, but has no list of models at this address. {advice}"
    if error.status:
        return ""
    return _connection_fault(url, error.__context__)


def _connection_fault(url: str, cause: BaseException | None) -> str:
    server = server_of(url)
    host = urlsplit(url).hostname
    if isinstance(cause, socket.gaierror):
        return f"No machine called {host} was found. Check its spelling, and that you are online."
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"The certificate of {host} is not trusted ({cause.verify_message})."
    if isinstance(cause, ssl.SSLError):
        return f"{server} answers, but not over https. Try http:// in the address."
    if isinstance(cause, ConnectionRefusedError):
        return f"Nothing listens at {server}. Check the port's number, and that the server is started."
    if isinstance(cause, TimeoutError):
        return f"{server} did not answer in time. Check the address, and that no firewall is in the way."
    return ""
