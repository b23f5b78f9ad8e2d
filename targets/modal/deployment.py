"""Deploys a Modal app when it is needed and missing, or its code has changed. A `part` is a key of APPS."""

import collections
import contextlib
import os
import queue
import re
import threading
import time
from pathlib import Path

import modal

from ...core.errors import RemoteError
from ...core.events import Progress
from ...core.process.tree import ProcessTree, pack_command
from ...core.storage import locked
from ...core.watcher import POLL_SECONDS, Watcher
from . import sdk
from .contract import APPS, STAGER, code_version

_DEPLOY_SECONDS = 3600
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*\w")


def deployed_version(part: str, watcher: Watcher) -> str | None:
    """Read the deployed code's version from the app's tags, which costs no container. None if there is no app."""

    async def look_up() -> str | None:
        try:
            app = await modal.App.lookup.aio(APPS[part], client=sdk.client())
            return (await app.get_tags.aio(client=sdk.client())).get("code", "")
        except modal.exception.NotFoundError:
            return None

    return sdk.wait(look_up(), sdk.FIRST_ANSWER_SECONDS, watcher, "looking for the app")


def ensure_deployed(part: str, home: Path, watcher: Watcher) -> None:
    if deployed_version(part, watcher) == code_version():
        return
    if part != STAGER:  # the stager's image is small, and its deploy shows whether the account may use GPUs
        ensure_deployed(STAGER, home, watcher)
    with locked(home / "modal" / "deploy.lock", watcher, "another deploy"):
        if deployed_version(part, watcher) != code_version():
            deploy(part, watcher)


def deploy(part: str, watcher: Watcher) -> None:
    """Deploy from a child process: ComfyUI imports the pack under a name that the containers could not import."""
    watcher.emit(Progress("deploy", "to Modal"))
    tree = ProcessTree(pack_command("", "--deploy", part), {**os.environ, "TERM": "dumb", "NO_COLOR": "1"})
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    log: collections.deque[str] = collections.deque(maxlen=25)

    def read() -> None:
        for line in tree.root.stdout or ():
            lines.put(line)
        lines.put(b"")

    reader = threading.Thread(target=read, name="resident-llm-deploy", daemon=True)
    reader.start()
    end = time.monotonic() + _DEPLOY_SECONDS
    try:
        while time.monotonic() < end:
            watcher.check()
            with contextlib.suppress(queue.Empty):
                line = lines.get(timeout=POLL_SECONDS)
                if not line:
                    tree.root.wait(10)
                    break
                text = _TERMINAL_CODES.sub("", line.decode("utf-8", "replace")).strip()
                if text:
                    log.append(text)
                    watcher.emit(Progress("deploy", f"to Modal: {text[:100]}"))
    finally:
        tree.kill()
        reader.join(2)
        tree.root.communicate()
    if tree.root.returncode:
        failure = f"Deploying to Modal failed for {APPS[part]}, or took over an hour. Its last log lines:"
        raise sdk.about_the_account(" ".join(log)) or RemoteError("\n".join([failure, *log]))


def stop(part: str, watcher: Watcher) -> bool:
    """Ends an app's containers and takes the app down. The volumes stay."""
    import modal.experimental

    if deployed_version(part, watcher) is None:
        return False
    stopping = modal.experimental.stop_app.aio(APPS[part], client=sdk.client())
    sdk.wait(stopping, seconds=60, watcher=watcher, doing="stopping the app")
    return True
