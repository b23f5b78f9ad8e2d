"""Requests to the Hugging Face Hub: retried, stoppable, and with errors that say what to do."""

import os
import re
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import huggingface_hub
import requests

from ...core.addresses import without_login
from ...core.errors import HubError, HubRefusedError, HubUnreachableError, LLMError
from ...core.events import Warned
from ...core.watcher import Watcher
from .file_server import File, FileServer, T

_COMMIT = re.compile("[0-9a-f]{40}")
_INVALID_TOKEN = "Your Hugging Face token is invalid or has expired."
_NO_TOKEN = "HF_HUB_DISABLE_IMPLICIT_TOKEN"


def hub_token() -> str:
    if _is_switched_on(_NO_TOKEN):
        return ""
    return huggingface_hub.get_token() or ""


def _is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "on", "yes", "true")


def _authorisation() -> dict[str, str]:
    token = hub_token()  # requests drops the header on a redirect to another host
    return {"Authorization": f"Bearer {token}"} if token else {}


def _blames_the_token(response: requests.Response) -> bool:
    """Whether a response refuses the token. A 401 that is about the repository has a code that says so."""
    is_named = re.search("token|credentials", response.headers.get("X-Error-Message", ""), re.IGNORECASE)
    return response.status_code == 401 and bool(is_named or "X-Error-Code" not in response.headers)


def _file_of(entry: Any, findings: dict[str, str]) -> File:
    stored = entry.get("lfs") or entry  # for a large file, git's own hash is only that of a pointer
    return File(
        name=entry["path"], size=int(entry["size"]), digest=stored["oid"], finding=findings.get(entry["path"], "")
    )


class Hub(FileServer):
    name = "the Hub"
    error = HubError
    unreachable_error = HubUnreachableError
    wrong_hash_error = HubError

    def __init__(self, repository: str, watcher: Watcher) -> None:
        self._endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"
        super().__init__(without_login(self._endpoint), repository, watcher)
        self._token_is_refused = threading.Event()  # shared by all the connections of a download

    def listing(self, revision: str) -> tuple[str, list[File]]:
        """The commit that `revision` means now, and its files."""
        api = f"{self._endpoint}/api/models/{self.subject}"
        try:
            about, _ = self._page(f"{api}/revision/{quote(revision, safe='')}", {"securityStatus": "true"})
            commit = about["sha"]
            if not _COMMIT.fullmatch(commit) or (_COMMIT.fullmatch(revision) and commit != revision):
                raise HubError(f"{self.address} did not give the right commit for {self.subject}.")
            issues = (about.get("securityRepoStatus") or {}).get("filesWithIssues") or []
            findings = {issue.get("path"): issue.get("level", "unsafe") for issue in issues}
            if self._token_is_refused.is_set():
                self._watcher.emit(Warned(f"{_INVALID_TOKEN} {self.subject} needs none."))
            entries = self._entries(f"{api}/tree/{commit}")
            return commit, [_file_of(entry, findings) for entry in entries if entry["type"] == "file"]
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise HubError(f"{self.address} did not list {self.subject} as the Hub does. Check HF_ENDPOINT.") from error

    def stream(self, commit: str, file: File) -> Generator[bytes, None, None]:
        """Yield a file over one connection, for a caller that reads only its start."""
        return self._stream(self._url(commit, file), file, range(file.size), _authorisation())

    def download(self, commit: str, file: File, start: int) -> Generator[bytes, None, None]:
        return self._download(self._url(commit, file), file, start, _authorisation())

    def _url(self, commit: str, file: File) -> str:
        return huggingface_hub.hf_hub_url(self.subject, file.name, revision=commit, endpoint=self._endpoint)

    def _entries(self, url: str) -> Iterator[Any]:
        query = {"recursive": "true"}
        while query:
            entries, query = self._page(url, query)
            yield from entries

    def _page(self, url: str, query: dict[str, str]) -> tuple[Any, dict[str, str]]:
        """A page, and the next one's query. The link's host is ignored: a mirror passes on the Hub's own links."""

        def fetch() -> tuple[Any, dict[str, str]]:
            response = self._get(url, params=query, headers=_authorisation())
            content = response.json()
            next_link = response.links.get("next", {}).get("url", "")
            return content, dict(parse_qsl(urlsplit(next_link).query))

        return self._retried(fetch)

    def _get(self, url: str, **options: Any) -> requests.Response:
        """Send a GET, and again without the token if that is invalid: the Hub refuses one even for a public model."""
        headers = options.pop("headers")
        if "Authorization" in headers and not self._token_is_refused.is_set():
            try:
                return super()._get(url, headers=headers, **options)
            except requests.HTTPError as error:
                if not _blames_the_token(error.response):
                    raise
                self._token_is_refused.set()
        anonymous = {name: value for name, value in headers.items() if name != "Authorization"}
        return super()._get(url, headers=anonymous, **options)

    def _request(self, blocking: Callable[[], T]) -> T:
        if _is_switched_on("HF_HUB_OFFLINE"):
            raise HubUnreachableError(
                f"{self.subject} is not fully on this machine, and HF_HUB_OFFLINE is set. Unset it to download."
            )
        return super()._request(blocking)

    def _refusal(self, response: requests.Response) -> LLMError:
        status = response.status_code
        code = response.headers.get("X-Error-Code")
        name = self.subject
        sign_in = "set HF_TOKEN to a read token from https://huggingface.co/settings/tokens and restart ComfyUI."
        if _is_switched_on(_NO_TOKEN):
            sign_in = f"unset {_NO_TOKEN}, which keeps your token from being sent."
        if status == 401 and self._token_is_refused.is_set():
            return HubRefusedError(f"{_INVALID_TOKEN} {name} cannot be had without one, so {sign_in}")
        if code == "GatedRepo":
            return HubRefusedError(
                f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then {sign_in}"
            )
        if code == "RevisionNotFound":
            return HubError(f"{name} has no such revision. Check the part after @, or leave it out.")
        if code == "EntryNotFound":
            return HubError(f"A file of {name} is gone from the Hub. Update the model, or choose another.")
        if status in (401, 404):
            return HubRefusedError(f"{name} was not found on the Hub. Check the spelling. If it is private, {sign_in}")
        return HubRefusedError(
            f"The Hub refused access to {name} (HTTP {status}). Check that your network allows it. "
            f"If it needs an account, {sign_in}"
        )
