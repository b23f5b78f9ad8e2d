"""Asks the user, in the page that queued a run, whether the managed runtime may be downloaded."""

import time
import uuid

from server import PromptServer

from ..backends.llama_cpp.install.managed import Offer
from ..core.events import Progress
from ..core.settings import load_settings
from ..core.values import gib
from ..core.watcher import Watcher

_PATIENCE_SECONDS = 300  # an overnight queue must not wait for someone who has left
_RELOAD_SECONDS = 20
_REPEAT_SECONDS = 0.5


def describe_offer(offer: Offer) -> dict[str, object]:
    builds = [{"backend": build.backend, "title": build.title, "bytes": build.size} for build in offer.builds]
    return {"builds": builds, "source": offer.source}


def _is_a_browser(client: str | None) -> bool:
    """Tells ComfyUI's page, which sends its features when it connects, from a script that only listens."""
    return bool(PromptServer.instance.sockets_metadata.get(client, {}).get("feature_flags"))


class RuntimeQuestion:
    def __init__(self) -> None:
        self.pages: set[str] = set()  # the clients that are our page, on this machine
        self._is_postponed = False
        self._has_invited = False

    def postpone(self) -> None:
        """Stops asking until ComfyUI is started again."""
        self._is_postponed = True

    def has_a_page(self) -> bool:
        return not self._is_postponed and not self.pages.isdisjoint(list(PromptServer.instance.sockets))

    def invite(self, offer: Offer) -> bool:
        """Shows one line in the running node, once for each start of ComfyUI. False if no page shows that node."""
        server = PromptServer.instance
        if not _is_a_browser(server.client_id):
            return False
        if not self._has_invited:
            self._has_invited = True
            event = {
                "prompt_id": server.last_prompt_id,
                "node": server.last_node_id,
                "kind": "invite",
                "text": f"The fast engine ({gib(offer.builds[0].size)}) would speed this up.",
            }
            server.send_sync("resident_llm", event, server.client_id)
        return True

    def ask(self, offer: Offer, client: str, watcher: Watcher) -> bool:
        """Asks a page, and waits. The answer comes back through a route, which saves it in the settings."""
        server = PromptServer.instance
        question = {"id": uuid.uuid4().hex, "offer": describe_offer(offer)}
        if client not in self.pages or client not in server.sockets:
            return False
        asked_at = seen_at = time.monotonic()
        try:
            while (consent := load_settings().runtime_consent) is None and not self._is_postponed:
                seen_at = time.monotonic() if client in server.sockets else seen_at
                if time.monotonic() > min(asked_at + _PATIENCE_SECONDS, seen_at + _RELOAD_SECONDS):
                    self.postpone()
                watcher.emit(Progress("wait", "your answer about the fast engine"))
                server.send_sync("resident_llm_runtime", question, client)
                watcher.sleep(_REPEAT_SECONDS)
        finally:
            server.send_sync("resident_llm_runtime", {"offer": None}, client)
        return bool(consent)
