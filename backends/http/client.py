"""The one client for engines that are servers: JSON in, JSON or server-sent events out."""

import base64
import codecs
import contextlib
import http.client
import json
import socket
import subprocess
import time
from collections.abc import Generator, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from ...core.errors import EngineError, OutOfMemoryError, UnsupportedError
from ...core.redaction import keep_secret, redacted
from ..engine import KILLED, Abort, describe_exit

Reply = dict[str, Any]  # any JSON object of a server's protocol, a request too
_CONNECT_SECONDS = 8
_HEALTH_POLL_SECONDS = 0.02
_MESSAGE_CHARACTERS = 1000
_ERROR_BODY_BYTES = 100_000
# By status, how long to wait before reporting an error. If the server has died, its exit and its log tell more.
_DYING_SECONDS = {0: 1, 500: 3}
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
    """Not `requests`: Stop has to close the socket even before the first byte, and no proxy may see the key."""

    def __init__(self, url: str, key: str, patience: float | None = None) -> None:
        """`patience` is how many seconds of silence to bear. A child sets no limit, since its parent watches."""
        self._url = urlsplit(url)
        self._patience = patience
        username = unquote(self._url.username or "")
        password = unquote(self._url.password or "")
        login = base64.b64encode(f"{username}:{password}".encode()).decode()
        if key:
            self._authorization = f"Bearer {key}"
        elif "@" in self._url.netloc:
            self._authorization = f"Basic {login}"
        else:
            self._authorization = ""
        keep_secret(key, login, password)

    def call(self, path: str, body: object = None) -> Reply:
        with self._open(path, body, Abort()) as response:
            reply: Reply = json.loads(response.read() or b"{}")
            return reply

    def stream(self, path: str, body: object, abort: Abort) -> Generator[Reply, None, None]:
        with self._open(path, body, abort) as response:
            for raw_line in response:
                line = raw_line.removeprefix(codecs.BOM_UTF8)
                # Ollama writes bare lines of JSON, and some servers one object for a stream that they refuse.
                data = line.removeprefix(b"data:").strip()
                if data == b"{":  # the object goes on over the remaining lines
                    yield self._event(data + response.read())
                elif data.startswith(b"{"):
                    yield self._event(data)
                elif data not in (b"", b"[DONE]") and not line.startswith(_CARRIES_NOTHING):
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
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if self._authorization:
            headers["Authorization"] = self._authorization
        host = self._url.netloc.rpartition("@")[2]
        try:
            with contextlib.closing(kind(host, timeout=_CONNECT_SECONDS)) as connection:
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
            raise ServerError(0, {"message": f"the connection failed ({error})"}) from None

    def _details(self, body: bytes) -> Reply:
        try:
            parsed = json.loads(body)
            if isinstance(parsed, list):  # Gemini wraps its errors in a list
                parsed = parsed[0]
            error = parsed.get("error", parsed)
        except (ValueError, AttributeError, IndexError):
            error = body.decode("utf-8", "replace")
        return error if isinstance(error, dict) else {"message": error}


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
        kind = UnsupportedError if error.status in (400, 501) else EngineError
        raise kind(f"{name} could not run the request: {error}") from error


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
