"""Signing in to Modal. That has no public API, so a child runs Modal's own command, which writes the token file."""

import contextlib
import json
import os
import re
import runpy
import sys
import threading
from collections.abc import Sequence

from ...core.errors import InputError
from ...core.process.tree import ProcessTree, pack_command
from ...core.redaction import keep_secret, redacted
from .credentials import require_own_token

_PATIENCE_SECONDS = 900
_PLAIN_OUTPUT = {"TERM": "dumb", "NO_COLOR": "1", "COLUMNS": "1000", "BROWSER": "none"}  # the page opens the address
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*\w")
_FRAME = " │╭╮╰╯─|+-"


class SignIn:
    """One sign-in that is under way, in the browser or with a pasted token."""

    def __init__(self, pasted: str = "") -> None:
        require_own_token()
        words = _set_token_arguments(pasted) if pasted else ["new"]
        self.address = ""
        self.code = ""
        self.problem = ""
        self.is_over = False
        self._tree = ProcessTree(pack_command("", "--modal-token"), {**os.environ, **_PLAIN_OUTPUT})
        self._deadline = threading.Timer(_PATIENCE_SECONDS, self._tree.root.kill)
        self._deadline.daemon = True
        self._deadline.start()
        threading.Thread(target=self._follow, args=(words,), name="resident-llm-sign-in", daemon=True).start()

    def cancel(self) -> None:
        self._tree.root.kill()

    def _follow(self, words: Sequence[str]) -> None:
        root = self._tree.root
        last_words = ""
        with contextlib.suppress(OSError):
            if root.stdin:
                root.stdin.write(json.dumps(words).encode() + b"\n")
                root.stdin.flush()
        for line in root.stdout or ():
            text = _TERMINAL_CODES.sub("", line.decode("utf-8", "replace")).strip().strip(_FRAME)
            last_words = text or last_words
            if re.fullmatch(r"https?://\S+", text):
                self.address = self.address or text
            elif code := re.fullmatch(r"Enter this code: (\S+)", text):
                self.code = code[1]
        if root.wait():
            self.problem = redacted(f"You were not signed in to Modal. It said: {last_words}")
        self._deadline.cancel()
        self._tree.kill()
        root.communicate()
        self.is_over = True


def _set_token_arguments(pasted: str) -> list[str]:
    """Return the arguments that set a pasted token. Modal's page gives its two halves inside a command line."""
    found = [re.search(rf"(?<![\w-]){prefix}-[\w-]+", pasted) for prefix in ("ak", "as")]
    halves = [half[0] for half in found if half]
    if len(halves) < len(found):
        raise InputError("Paste both parts of the token: its id starts with ak-, and its secret with as-.")
    token_id, secret = halves
    keep_secret(secret)
    return ["set", "--token-id", token_id, "--token-secret", secret]


def main() -> int:
    """Run `modal token` as the child. Its arguments come on standard input, since any user can see a command line."""
    os.dup2(1, 2)
    sys.argv = ["modal", "token", *json.loads(sys.stdin.readline())]
    try:
        runpy.run_module("modal", run_name="__main__")
    except Exception as error:
        print(error)
        return 1
    return 0
