"""The system's `ssh`: how it is started, and what its failures mean."""

import re
import shutil
from collections.abc import Sequence

from ...core.errors import EngineUnavailableError, LLMError, RemoteError, UnknownHostError
from ...core.process.tree import ProcessTree, environment_without_secrets
from ...core.settings import OwnBox

_NO_PYTHON = 86
_OWN_FAILURE = 255  # any other exit code is the remote command's
_OPTIONS = {
    "BatchMode": "yes",
    "StrictHostKeyChecking": "yes",
    "ClearAllForwardings": "yes",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "RequestTTY": "no",
    "RemoteCommand": "none",
    "ControlMaster": "no",  # a shared connection that we began would end with us
    "ConnectTimeout": "15",
    "ServerAliveInterval": "10",
    "ServerAliveCountMax": "6",
    "LogLevel": "INFO",
}
# A session without a terminal has a short PATH.
_PYTHONS = (
    "python3 python3.13 python3.12 python3.11 python3.10 /opt/homebrew/bin/python3 /usr/local/bin/python3 "
    "/opt/conda/bin/python miniforge3/bin/python miniconda3/bin/python"
)
# The remote command never varies. The Python's name and the program for it come on standard input, where no shell
# expands them. They are sent only after this greeting, since until then a login script may be what reads.
GREETING = "resident-llm-listens"
_START = (
    f"sh -c 'cd; echo; echo {GREETING}; IFS= read -r own; "
    'program=$(while IFS= read -r line; do test "$line" = . && break; printf "%s\\n" "$line"; done); '
    f'if test -n "$own"; then set -- "$own"; else set -- {_PYTHONS}; fi; '
    "for least in 11 10; do "  # Transformers needs 3.11, so 3.10 is taken only where there is no other
    'for python do "$python" -c "import sys; sys.exit(sys.version_info < (3, $least))" </dev/null >/dev/null 2>&1 '
    '&& exec "$python" -I -c "$program"; done; done; '
    f"exit {_NO_PYTHON}'"
)
_ADD_A_KEY = "Add your public key to ~/.ssh/authorized_keys there. The manual's page on other machines shows how."
_ADVICE = {
    "IDENTIFICATION HAS CHANGED|Host key for .* has changed": (
        "{name} has another host key than before, so nothing was sent. It may be another machine. "
        "If you have set it up anew, forget the old key with: {forget}"
    ),
    "UNPROTECTED PRIVATE KEY": "ssh refuses the key file for {name}, since others can read it. Make it private.",
    "Identity file .* not accessible": "The key file for {name} does not exist. Check its path.",
    r"Permission denied \((?!.*publickey)": "{name} takes only a password, which a run cannot type. Allow keys there. "
    + _ADD_A_KEY,
    "Permission denied \\(|Too many authentication": (
        "{name} accepted none of your SSH keys, and a run cannot type a password. Check the user's name. "
        "A key with a passphrase must be in your SSH agent. " + _ADD_A_KEY
    ),
    "Could not resolve": "There is no machine called {host}. Check the address of {name}.",
    "connect to host|timed out during banner": (
        "{name} does not answer at {host}. Check that it is switched on and runs an SSH server, and check the port."
    ),
}


class DroppedError(RemoteError):
    """The connection to a box broke."""


def start(box: OwnBox, remote_command: str = _START, **own_options: str) -> ProcessTree:
    program = shutil.which("ssh")
    if not program:
        raise EngineUnavailableError(
            "This machine has no ssh program. On Windows, add OpenSSH Client under Settings, System, Optional features."
        )
    words = [program]
    for name, value in (_OPTIONS | own_options).items():
        words += ["-o", f"{name}={value}"]
    if box.port:
        words += ["-p", str(box.port)]
    if box.identity_file:
        words += ["-i", box.identity_file]
    return ProcessTree([*words, "--", box.destination, remote_command], environment_without_secrets())


def opening(box: OwnBox, program: str) -> bytes:
    """Return what the remote command reads first: the Python's name, and the program for it."""
    return f"{box.python.removeprefix('~/')}\n{program}\n.\n".encode()


def dropped(name: str, code: int | None, log: Sequence[str]) -> DroppedError:
    has_crashed = code is not None and 0 < code < _OWN_FAILURE
    cause = f"Its worker said: {' '.join(log[-2:])}" if has_crashed else "Check that it is on and awake."
    return DroppedError(
        f"The connection to {name} broke. {cause} What was finished is kept: run again, and a folder carries on."
    )


def never_greeted(name: str) -> RemoteError:
    return RemoteError(
        f"{name} does not run the commands that it is sent. A login script there may be waiting for input, or start "
        "another shell, as `exec zsh` in .bashrc does. Have that happen only in a terminal."
    )


def explain(name: str, box: OwnBox, code: int | None, log: Sequence[str]) -> LLMError:
    """Why a session ended before its worker was ready."""
    said = "\n".join(log)
    if code == _NO_PYTHON:
        missing = f"{box.python} is not" if box.python else "It has no"
        return RemoteError(
            f"{name} was reached. {missing} Python 3.10 or newer. Install one there, or give the full path of its own."
        )
    if re.search("host key is known|not in the list of known", said, re.IGNORECASE):
        return UnknownHostError(f"This machine has never met {name}, so nothing was sent.")
    if code == _OWN_FAILURE and (advice := _advice_for(name, box, said)):
        return RemoteError(advice)
    if "kex_exchange_identification" in said:
        return DroppedError(
            f"{name} hung up before SSH began. Either it is still starting, or another program has that port. "
            "Wait a minute and run again, or check the port."
        )
    last_words = " ".join(log[-3:]) or f"exit code {code}"
    if code == _OWN_FAILURE or (code or 0) < 0:
        return DroppedError(f"The connection to {name} broke as it began ({last_words}). Check it, and run again.")
    return RemoteError(f"The worker did not start on {name}. It said: {last_words}\nOnly Linux and macOS can run it.")


def _advice_for(name: str, box: OwnBox, said: str) -> str:
    if "Permission denied" in said and box.identity_file.lower().endswith(".pub"):  # it works only with an agent
        return f"The key file for {name} is the public half of your key. Choose the file without .pub."
    advice = next((advice for sign, advice in _ADVICE.items() if re.search(sign, said)), "")
    changed = re.search(r"Host key for (\S+) has changed", said)
    forget = f'ssh-keygen -R "{changed[1] if changed else box.host}"'
    return advice.format(name=name, host=box.host, forget=forget)
