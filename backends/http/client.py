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
from ..engine import Abort, describe_exit

Reply = dict[str, Any]  # shaped by the server
_CONNECT_SECONDS = 8
_CARRIES_NOTHING = (b":", b"event:", b"id:", b"retry:")  # comments, and the other fields of server-sent events


class ServerError(Exception):
    """The server answered with an error. `status` is 0 if it did not answer."""

    def __init__(self, status: int, details: Reply, retry_after: str = "") -> None:
        super().__init__(redacted(str(details.get("message", details)))[:1000])
        self.status = status
        self.details = details
        self.retry_after = retry_after


class ServerClient:
    """Not `requests`: Stop has to close the socket even before the first byte, and no proxy may see the key."""

    def __init__(self, url: str, key: str, patience: float | None = None) -> None:
        """`patience` is the seconds of silence that it bears. In a child there is no end to it: the parent watches."""
        self._url = urlsplit(url)
        self._patience = patience
        password = unquote(self._url.password or "")
        login = base64.b64encode(f"{unquote(self._url.username or '')}:{password}".encode()).decode()
        self._authorization = f"Bearer {key}" if key else f"Basic {login}" if "@" in self._url.netloc else ""
        keep_secret(key, login, password)

    def call(self, path: str, body: object = None) -> Reply:
        with self._open(path, body, Abort()) as response:
            reply: Reply = json.loads(response.read() or b"{}")
            return reply

    def stream(self, path: str, body: object, abort: Abort) -> Generator[Reply, None, None]:
        with self._open(path, body, abort) as response:
            for line in response:
                # Ollama writes bare lines of JSON, and some servers one object for a stream that they refuse.
                line = line.removeprefix(codecs.BOM_UTF8)
                data = line.removeprefix(b"data:").strip()
                if data.startswith(b"{"):
                    yield self._event(data + response.read() if data == b"{" else data)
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
                line = connection.sock
                line.settimeout(self._patience)
                abort.on_set(lambda: _hang_up(line))
                data = None if body is None else json.dumps(body).encode()
                connection.request("POST" if data else "GET", self._url.path + path, data, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        details = self._details(response.read(100_000))
                        raise ServerError(response.status, details, response.getheader("Retry-After", ""))
                    yield response
        except (OSError, http.client.HTTPException) as error:
            abort.check()
            raise ServerError(0, {"message": f"the connection failed ({error})"}) from None  # it may quote a key

    def _details(self, body: bytes) -> Reply:
        try:
            parsed = json.loads(body)
            parsed = parsed[0] if isinstance(parsed, list) else parsed  # as Gemini's are
            error = parsed.get("error", parsed)
        except (ValueError, AttributeError, IndexError):
            error = body.decode("utf-8", "replace")
        return error if isinstance(error, dict) else {"message": error}


def _hang_up(line: socket.socket) -> None:
    with contextlib.suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """For a server of our own."""
    try:
        yield
    except ServerError as error:
        if error.status in (0, 500):
            time.sleep(3 if error.status else 1)  # if the server has died, its exit and its log tell more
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
        time.sleep(0.02)
    raise exit_error(process, name)


def exit_error(process: "subprocess.Popen[bytes]", name: str) -> EngineError:
    code = process.wait()
    if code == -9:
        return OutOfMemoryError(f"The system killed {name}, most likely for lack of memory.")
    return EngineError(f"{name} ended ({describe_exit(code)}).")
