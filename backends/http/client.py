"""The one client for engines that are servers: JSON in, JSON or server-sent events out."""

import base64
import codecs
import contextlib
import http.client
import json
import re
import socket
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Callable, Generator, Iterator
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from ...core.addresses import other_host
from ...core.errors import EngineError, OutOfMemoryError, UnsupportedError
from ...core.redaction import keep_secret, redacted
from ..engine import Abort, is_out_of_memory
from ..exits import KILLED, describe_exit

Reply = dict[str, Any]  # any JSON object of a server's protocol, a request too
_CONNECT_SECONDS = 8
_HEALTH_POLL_SECONDS = 0.02
_MESSAGE_CHARACTERS = 1000
_ERROR_BODY_BYTES = 100_000
# By status, how long to wait before reporting an error. If the server has died, its exit and its log tell more.
_DYING_SECONDS = {0: 1, 500: 3}
# All that llama.cpp says when a buffer for a request could not be had. The cause is only in its log.
_COULD_NOT_COMPUTE = re.compile(r"failed to process mtmd chunk|Compute error|\bdecode\(\) failed")
_MOST_BYTES = 16 * 2**20  # the limit of a reply, or of one event. OpenRouter's list of models has about 1 MB
_CARRIES_NOTHING = (b":", b"event:", b"id:", b"retry:")  # comments, and the other fields of server-sent events


class ServerError(Exception):
    """The server answered with an error. `status` is 0 if it did not answer."""

    def __init__(self, status: int, details: Reply, retry_after: str = "") -> None:
        message = str(details.get("message", details))
        super().__init__(redacted(message)[:_MESSAGE_CHARACTERS])
        self.status = status
        self.details = details
        self.retry_after = retry_after


class ServerClient:
    """Calls a server over `http.client`.

    `requests` will not do: Stop has to close the socket even before the first byte, and no proxy may see the key.
    """

    def __init__(self, url: str, key: str, patience: float | None = None) -> None:
        """`patience` is how many seconds of silence to bear. A child sets no limit, since its parent watches."""
        self._url = urlsplit(url)
        self._patience = patience
        login = _login_in(self._url)
        if key:
            self._authorization = f"Bearer {key}"
        elif "@" in self._url.netloc:
            self._authorization = f"Basic {login}"
        else:
            self._authorization = ""
        keep_secret(key)

    def call(self, path: str, body: object = None) -> Reply:
        with self._open(path, body, Abort()) as response:
            reply: Reply = json.loads(_bounded(response.read) or b"{}")
            return reply

    def stream(self, path: str, body: object, abort: Abort) -> Generator[Reply, None, None]:
        with self._open(path, body, abort) as response:
            while raw_line := _bounded(response.readline):
                line = raw_line.removeprefix(codecs.BOM_UTF8)
                # Ollama writes bare lines of JSON, and some servers one object for a stream that they refuse.
                data = line.removeprefix(b"data:").strip()
                if data == b"{":  # the object goes on over the remaining lines
                    yield self._event(data + _bounded(response.read))
                elif data.startswith(b"{"):
                    yield self._event(data)
                elif data == b"[DONE]":  # some servers leave the connection open
                    break
                elif data and not line.startswith(_CARRIES_NOTHING):
                    raise ServerError(0, {"message": "a part of the answer was damaged"})
        abort.check()

    def _event(self, data: bytes) -> Reply:
        try:
            event: Reply = json.loads(data.decode("utf-8", "replace"))
        except ValueError:
            raise ServerError(0, {"message": "the answer broke off"}) from None
        if event.get("error"):
            details = self._details(data)
            code = details.get("code")
            raise ServerError(code if isinstance(code, int) else 500, details)
        return event

    @contextlib.contextmanager
    def _open(self, path: str, body: object, abort: Abort) -> Iterator[http.client.HTTPResponse]:
        headers = {"Content-Type": "application/json"}
        if self._authorization:
            headers["Authorization"] = self._authorization
        try:
            with contextlib.closing(self._connection()) as connection:
                connection.connect()
                sock = connection.sock
                sock.settimeout(self._patience)
                abort.on_set(lambda: _hang_up(sock))
                data = None if body is None else json.dumps(body).encode()
                connection.request("POST" if data else "GET", self._url.path + path, data, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        details = self._details(response.read(_ERROR_BODY_BYTES))
                        raise ServerError(response.status, details, response.getheader("Retry-After", ""))
                    yield response
        except (OSError, http.client.HTTPException) as error:
            abort.check()
            # The error is not chained, since it may quote a key.
            was_reset = isinstance(error, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError)
            raise ServerError(0, {"message": f"the connection failed ({error})", "was_reset": was_reset}) from None

    def _connection(self) -> http.client.HTTPConnection:
        """Make a connection.

        Only https goes through the machine's proxy, in a tunnel, so that the proxy sees no key.
        """
        host = self._url.netloc.rpartition("@")[2]
        if self._url.scheme != "https":
            return http.client.HTTPConnection(host, timeout=_CONNECT_SECONDS)
        proxies = urllib.request.getproxies()
        address = proxies.get("https") or proxies.get("all") or ""
        proxy = urlsplit(address if "//" in address else f"http://{address}")
        is_usable = proxy.hostname and proxy.scheme.startswith("http")
        if not is_usable or not other_host(self._url.geturl()) or urllib.request.proxy_bypass(host):
            return http.client.HTTPSConnection(host, timeout=_CONNECT_SECONDS)
        connection = http.client.HTTPSConnection(str(proxy.hostname), proxy.port or 80, timeout=_CONNECT_SECONDS)
        login = {"Proxy-Authorization": f"Basic {_login_in(proxy)}"} if proxy.username else {}
        connection.set_tunnel(host, headers=login)
        return connection

    def _details(self, body: bytes) -> Reply:
        try:
            parsed = json.loads(body)
            if isinstance(parsed, list):  # Gemini wraps its errors in a list
                parsed = parsed[0]
            error = parsed.get("error", parsed)
        except (ValueError, AttributeError, IndexError):
            error = body.decode("utf-8", "replace")
        return error if isinstance(error, dict) else {"message": error}


def _login_in(url: SplitResult) -> str:
    password = unquote(url.password or "")
    login = base64.b64encode(f"{unquote(url.username or '')}:{password}".encode()).decode()
    keep_secret(login, password)
    return login


def _bounded(read: Callable[[int], bytes]) -> bytes:
    data = read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise ServerError(413, {"message": f"it sent more than {_MOST_BYTES // 2**20} MiB in one piece"})
    return data


def _hang_up(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Turns the errors of a server that we started into errors for the user."""
    try:
        yield
    except ServerError as error:
        if error.status in _DYING_SECONDS:
            time.sleep(_DYING_SECONDS[error.status])
        message = f"{name} could not run the request: {error}"
        if error.status in (400, 501):
            raise UnsupportedError(message) from error
        ran_out = is_out_of_memory(error) or (error.status == 500 and _COULD_NOT_COMPUTE.search(message))
        raise (OutOfMemoryError if ran_out else EngineError)(message) from error


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_healthy(client: ServerClient, process: "subprocess.Popen[bytes] | None", name: str) -> None:
    while process is None or process.poll() is None:
        with contextlib.suppress(ServerError):
            client.call("/health")
            return
        time.sleep(_HEALTH_POLL_SECONDS)
    raise exit_error(process, name)


def exit_error(process: "subprocess.Popen[bytes]", name: str) -> EngineError:
    code = process.wait()
    if code == KILLED:
        return OutOfMemoryError(f"The system killed {name}, most likely for lack of memory.")
    return EngineError(f"{name} ended ({describe_exit(code)}).")
