"""Requests to a file server: stoppable, retried, and carried on where a connection dropped."""

import contextlib
import copy
import functools
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import requests

from ...core.errors import LLMError
from ...core.events import Progress
from ...core.watcher import Watcher
from . import segments
from .connections import new_session

T = TypeVar("T")
BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
TIMEOUT_SECONDS = 60
_CONNECT_SECONDS = 15
_UNREACHABLE_RETRIES = 2
_LONGEST_WAIT_SECONDS = 600
_CHUNK = 256 * 1024
_EXPIRED = (400, 401, 403, 404, 410)  # the statuses with which servers refuse a signed address that is too old
_PARTIAL_CONTENT = 206  # HTTP's status for a range that was honoured


@dataclass(frozen=True)
class File:
    name: str
    size: int
    digest: str = ""  # SHA-256, or git's SHA-1 for a small file
    finding: str = ""  # the level of the Hub's security finding


class _RetryableError(Exception):
    def __init__(self, reason: str, *, answered: bool, wait: float = 0) -> None:
        super().__init__(reason)
        self.answered = answered
        self.wait = wait


def _seconds_to_wait(response: requests.Response) -> int:
    """Read the wait from `Retry-After`, or from the Hub's `RateLimit: "api";r=0;t=55`."""
    asked = re.findall(r"^\d{1,9}$", response.headers.get("Retry-After", ""))
    if response.status_code == 429:
        asked += re.findall(r";\s*t=(\d{1,9})", response.headers.get("RateLimit", ""))
    return min(max(map(int, asked), default=0), _LONGEST_WAIT_SECONDS)


class FileServer(ABC):
    """A server that files are downloaded from. A subclass knows the addresses, and puts refusals into words."""

    name: str  # the server's name, as it stands inside a sentence
    error: type[LLMError]
    unreachable_error: type[LLMError]
    wrong_hash_error: type[LLMError]

    def __init__(self, address: str, subject: str, watcher: Watcher) -> None:
        self.address = address
        self.subject = subject
        self._watcher = watcher
        self._resolved: dict[str, str] = {}  # where each file's address leads, shared by all connections

    @abstractmethod
    def _refusal(self, response: requests.Response) -> LLMError: ...

    def _retried(self, blocking: Callable[[], T]) -> T:
        failures = 0
        while True:
            try:
                return self._request(blocking)
            except _RetryableError as problem:
                failures = self._back_off(problem, failures)

    def _download(self, url: str, file: File, start: int, headers: dict[str, str]) -> Generator[bytes, None, None]:
        """Yield a file from `start` on, over several connections if it is large and the server honours ranges."""
        stretches = segments.segments(start, file.size)
        if len(stretches) > 1:
            self._retried(lambda: self._resolve(url, headers))
        if len(stretches) < 2 or not self._takes_ranges(url, start, headers):
            yield from self._stream(url, file, range(start, file.size), headers)
            return
        sessions: dict[int, requests.Session] = {}

        def fetch(connection: int, stretch: range, watcher: Watcher) -> Generator[bytes, None, None]:
            twin = copy.copy(self)
            twin._watcher = watcher
            if connection not in sessions:
                sessions[connection] = new_session()
            twin._session = sessions[connection]
            return twin._stream(url, file, stretch, headers)

        yield from segments.in_order(stretches, fetch, self._watcher)

    def _takes_ranges(self, url: str, start: int, headers: dict[str, str]) -> bool:
        asking = {**headers, "Accept-Encoding": "identity", "Range": f"bytes={start}-{start}"}
        with self._retried(lambda: self._get_part(url, asking)) as response:
            return response.status_code == _PARTIAL_CONTENT and response.headers.get("Content-Length", "1") == "1"

    def _stream(self, url: str, file: File, stretch: range, headers: dict[str, str]) -> Generator[bytes, None, None]:
        """Yield one stretch of a file, and resume it after a failure.

        The last stretch is asked for with no end, so that a file which is longer than listed shows it.
        """
        position = stretch.start
        failures = 0
        last = stretch[-1] if 0 < stretch.stop < file.size else ""
        while position < stretch.stop:
            try:
                asking = {**headers, "Accept-Encoding": "identity", "Range": f"bytes={position}-{last}"}
                with contextlib.closing(self._chunks(url, position, asking)) as chunks:
                    for chunk in chunks:
                        position += len(chunk)
                        failures = 0
                        if position > stretch.stop:
                            raise self.error(f"More of {file.name} came from {self.name} than was asked for.")
                        yield chunk
                if position < stretch.stop:
                    raise _RetryableError(f"{file.name} ended at {position} of {file.size} bytes", answered=True)
            except _RetryableError as problem:
                failures = self._back_off(problem, failures)

    @functools.cached_property
    def _session(self) -> requests.Session:
        return new_session()

    def _get(self, url: str, **options: Any) -> requests.Response:
        response = self._session.get(url, timeout=(_CONNECT_SECONDS, TIMEOUT_SECONDS), **options)
        if not response.ok:
            response.close()
            response.raise_for_status()
        return response

    def _resolve(self, url: str, headers: dict[str, str]) -> None:
        """Note where a URL redirects to, since the Hub counts each request that it redirects.

        No range is asked for, since the address might then be signed for that range alone.
        """
        without_range = {name: value for name, value in headers.items() if name != "Range"}
        with self._get(url, headers=without_range, stream=True) as response:
            self._resolved[url] = response.url if response.history else url

    def _get_part(self, url: str, headers: dict[str, str]) -> requests.Response:
        def get() -> requests.Response:
            address = self._resolved.get(url, url)
            is_elsewhere = self._session.should_strip_auth(url, address)  # type: ignore[no-untyped-call]
            sent = {name: value for name, value in headers.items() if not (is_elsewhere and name == "Authorization")}
            return self._get(address, headers=sent, stream=True)

        try:
            return get()
        except requests.HTTPError as error:
            if self._resolved.get(url, url) == url or error.response.status_code not in _EXPIRED:
                raise
        self._resolve(url, headers)
        return get()

    def _chunks(self, url: str, start: int, headers: dict[str, str]) -> Generator[bytes, None, None]:
        response = self._request(lambda: self._get_part(url, headers))
        try:
            is_range = response.status_code == _PARTIAL_CONTENT
            if not is_range and response.headers.get("Content-Type", "").startswith("text/html"):
                raise self.unreachable_error(
                    f"{self.address} sent a web page instead of {self.subject}. The network may want you to sign in."
                )
            body = response.iter_content(_CHUNK)
            skip = 0 if is_range else start  # a mirror may ignore the range
            while chunk := self._request(lambda: next(body, b"")):
                if len(chunk) > skip:
                    yield chunk[skip:]
                skip = max(0, skip - len(chunk))
        finally:
            # Close on a thread, because closing waits for a read that Stop left behind.
            threading.Thread(target=response.close, name="resident-llm-close", daemon=True).start()

    def _request(self, blocking: Callable[[], T]) -> T:
        self._watcher.check()
        try:
            return self._watcher.call(blocking, TIMEOUT_SECONDS)
        except LLMError:
            raise
        except Exception as error:
            # The error is not chained: the libraries' messages can hold signed URLs and malformed tokens.
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> Exception:
        response = getattr(error, "response", None)
        if isinstance(error, requests.exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            return self.unreachable_error(
                f"The certificate of {self.address} is not trusted. If your network has an authority of its own, add "
                "it to the system's certificates, or name its file in SSL_CERT_FILE."
            )
        if response is None:
            return _RetryableError(type(error).__name__, answered=False)
        status = response.status_code
        if status in (408, 429) or status >= 500:
            wait = _seconds_to_wait(response)
            reason = f"its rate limit, for {wait} s" if status == 429 and wait else f"HTTP {status}"
            return _RetryableError(reason, answered=True, wait=wait)
        return self._refusal(response)

    def _back_off(self, problem: _RetryableError, failures: int) -> int:
        if not problem.answered and failures >= _UNREACHABLE_RETRIES:
            raise self.unreachable_error(
                f"Cannot reach {self.address} for {self.subject} ({problem}). "
                "Check the connection and run again; a download carries on where it ended."
            ) from None
        if failures >= len(BACKOFF_SECONDS):
            raise self.unreachable_error(
                f"{self.address} keeps failing for {self.subject} ({problem}). Try later."
            ) from None
        self._watcher.emit(Progress("wait", f"{self.name} ({problem})"))
        self._watcher.sleep(max(problem.wait, BACKOFF_SECONDS[failures]))
        return failures + 1
