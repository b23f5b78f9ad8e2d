"""Where llama.cpp's archives come from: its releases on GitHub, or the user's mirror of them."""

import re
from collections.abc import Generator
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from ....core.addresses import without_login
from ....core.errors import BuildRejectedError, InstallError, LLMError, ReleasesUnreachableError
from ....core.watcher import Watcher
from ....models.sources.file_server import File, FileServer

DOWNLOADS = "https://github.com/ggml-org/llama.cpp/releases/download"
API = "https://api.github.com/repos/ggml-org/llama.cpp/releases/tags"


def shown_address(mirror: str) -> str:
    return without_login(mirror.rstrip("/")) or DOWNLOADS


class Releases(FileServer):
    name = "the download server"
    error = InstallError
    unreachable_error = ReleasesUnreachableError
    wrong_hash_error = BuildRejectedError  # a rejection is remembered, so that not every run fetches the archive again

    def __init__(self, tag: str, mirror: str, watcher: Watcher, api: str = API) -> None:
        super().__init__(shown_address(mirror), f"llama.cpp {tag}", watcher)
        self._tag = tag
        self._mirror = mirror.rstrip("/")
        self._api = api

    def stream(self, file: File, start: int) -> Generator[bytes, None, None]:
        return self._download(f"{self._mirror or DOWNLOADS}/{self._tag}/{file.name}", file, start, {})

    def listing(self) -> dict[str, File]:
        """The release's files for which GitHub gives a SHA-256."""
        assets = self._retried(lambda: self._get(f"{self._api}/{self._tag}").json()["assets"])
        files = {}
        for asset in assets:
            if digest := re.fullmatch("sha256:([0-9a-f]{64})", asset.get("digest") or ""):
                files[asset["name"]] = File(asset["name"], asset["size"], digest[1])
        return files

    def with_digest(self, file: File) -> File:
        if file.digest:
            return file
        if self._mirror:
            raise InstallError(f"No hash of {file.name} is pinned, and with runtime_mirror set, GitHub is not asked.")
        listed = self.listing().get(file.name)
        if not listed:
            raise InstallError(f"GitHub gives no hash of {file.name}, so it could not be checked.")
        return listed

    def _get(self, url: str, **options: Any) -> requests.Response:
        hooks = {"response": self._require_same_host} if self._mirror else None
        return super()._get(url, hooks=hooks, **options)

    def _require_same_host(self, response: requests.Response, **options: object) -> None:
        if not response.is_redirect:
            return
        host = urlsplit(urljoin(response.url, response.headers["Location"])).hostname
        if host and host != urlsplit(self._mirror).hostname:
            raise InstallError(f"{self.address} sent the download on to {host}, but only runtime_mirror may be asked.")

    def _refusal(self, response: requests.Response) -> LLMError:
        advice = "Check runtime_mirror." if self._mirror else "If your network blocks GitHub, set runtime_mirror."
        return InstallError(f"{self.address} refused {self.subject} (HTTP {response.status_code}). {advice}")
