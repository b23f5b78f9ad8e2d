"""Requests to the Hugging Face Hub: retried, stoppable, and with errors that say what to do."""

import os
import re
from collections.abc import Callable, Generator

import huggingface_hub
import requests
from huggingface_hub.hf_api import RepoFile

from ..core.addresses import without_login
from ..core.errors import HubError, HubRefusedError, HubUnreachableError, LLMError
from ..core.watcher import Watcher
from .server import TIMEOUT_SECONDS, File, Server, T


class Hub(Server):
    name, error, unreachable_error = "the Hub", HubError, HubUnreachableError
    wrong_hash_error = HubError

    def __init__(self, repository: str, watcher: Watcher) -> None:
        self._endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"
        super().__init__(without_login(self._endpoint), repository, watcher)

    def listing(self, revision: str) -> tuple[str, list[File]]:
        """The commit that `revision` means now, and its files."""
        return self._retried(lambda: self._list(revision))

    def stream(self, commit: str, file: File, start: int = 0) -> Generator[bytes, None, None]:
        url = huggingface_hub.hf_hub_url(self.subject, file.name, revision=commit, endpoint=self._endpoint)
        token = huggingface_hub.get_token()  # requests drops it on a redirect to another host
        return self._stream(url, file, start, {"Authorization": f"Bearer {token}"} if token else {})

    def _list(self, revision: str) -> tuple[str, list[File]]:
        api = huggingface_hub.HfApi(self._endpoint)
        info = api.model_info(self.subject, revision=revision, securityStatus=True, timeout=TIMEOUT_SECONDS / 2)
        commit = info.sha or ""
        if not re.fullmatch("[0-9a-f]{40}", commit) or (re.fullmatch("[0-9a-f]{40}", revision) and commit != revision):
            raise HubError(f"{self.address} did not give the right commit for {self.subject}.")
        issues = (info.security_repo_status or {}).get("filesWithIssues") or []
        findings = {issue.get("path"): issue.get("level", "unsafe") for issue in issues}
        return commit, [
            File(entry.path, entry.size, entry.lfs.sha256 if entry.lfs else entry.blob_id, findings.get(entry.path, ""))
            for entry in api.list_repo_tree(self.subject, revision=commit, recursive=True)
            if isinstance(entry, RepoFile)
        ]

    def _request(self, blocking: Callable[[], T]) -> T:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
            raise HubUnreachableError(
                f"{self.subject} is not fully on this machine, and HF_HUB_OFFLINE is set. Unset it to download."
            )
        return super()._request(blocking)

    def _refusal(self, response: requests.Response) -> LLMError:
        status, code, name = response.status_code, response.headers.get("X-Error-Code"), self.subject
        sign_in = "set HF_TOKEN to a read token from https://huggingface.co/settings/tokens and restart ComfyUI."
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
