"""Adding, trying, trusting and removing boxes."""

import contextlib
import getopt
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from ...core.errors import InputError, RemoteError
from ...core.settings import OwnBox, checked_form, editing_table, load_settings
from ...core.values import gib
from ...core.watcher import Watcher
from . import program
from .link import Link
from .links import open_links, require_box

TERMS = (
    "Your prompts, images, video frames, sound and documents are sent there, and so is any model that exists only "
    "on this machine.",
    "Its first use installs the pack into the folder .resident-llm in your home there: Python packages from PyPI, "
    "llama.cpp from GitHub, and models from Hugging Face. It opens no port to the network.",
    "For a gated model, it gets your Hugging Face token, and keeps that only in memory.",
)
_FLAGS = "p:i:l:L:R:D:tAXY"  # all but the first three are for a terminal or for forwarding, and are passed over
_CONNECT_SECONDS = 60


def drafted(name: str, fields: Mapping[str, object]) -> OwnBox:
    """Check and return a new box.

    Its destination may be a whole line, as those who rent out GPUs give it: ssh root@192.0.2.7 -p 2222.
    """
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise InputError("A machine's name has only letters, digits, - and _, such as: studio.")
    if name in load_settings().hosts:
        raise InputError(f"There is a machine {name} already. Remove that one, or choose another name.")
    entry = {key: value for key, value in fields.items() if value} | _from_a_line(str(fields["destination"]))
    if entry.get("identity_file"):
        key_file = Path(str(entry["identity_file"]).strip().strip('"')).expanduser().absolute()
        if not key_file.is_file():
            raise InputError(f"The key file {key_file} does not exist. Check its path, or leave it out.")
        entry["identity_file"] = str(key_file)
    box = checked_form(OwnBox, entry, "The machine")
    if box.host == "ssh.runpod.io":
        raise InputError(
            "That address is RunPod's own terminal, which runs no commands for a program. On the pod's page, press "
            "Connect, and copy the line under SSH over exposed TCP."
        )
    return box


def _from_a_line(line: str) -> dict[str, object]:
    try:
        words = [word.strip("\"'") for word in shlex.split(line, posix=False)]  # posix would eat backslashes
        pairs, names = getopt.gnu_getopt([word for word in words if word not in ("ssh", "ssh.exe")], _FLAGS)
        [address] = names
    except (ValueError, getopt.GetoptError):
        raise InputError(
            "Write the address as user@machine, perhaps with -p and -i. For other options, give the machine a name "
            "in your SSH configuration, and write that."
        ) from None
    flags = dict(pairs)
    address = address.removeprefix("ssh://").rstrip("/:")
    if with_port := re.fullmatch(r"([^:]+):(\d+)", address):
        address = with_port[1]
        flags["-p"] = with_port[2]
    port = flags.get("-p", "")
    found = {
        "destination": f"{flags['-l']}@{address}" if "-l" in flags else address,
        "port": int(port) if port.isdecimal() else port,
        "identity_file": flags.get("-i"),
    }
    return {key: value for key, value in found.items() if value}


def look_at(name: str, box: OwnBox, watcher: Watcher) -> str:
    """Describe a box's system, Python and free disk, without changing anything there."""
    with contextlib.closing(Link(name, box, only_look=True)) as link:
        link.wait_until_ready(watcher)
    system = link.state["system"].replace("Darwin", "macOS")
    return f"It runs {system} with Python {link.state['python']}, and has {gib(link.state['free'])} of disk free."


def host_key(name: str, box: OwnBox) -> str:
    """Return the type and fingerprint of a box's host key, without logging in."""
    said = _connect_without_login(box, LogLevel="DEBUG1")
    keys = re.findall(r"Server host key: (\S+ SHA256:\S+)", said)
    if not keys:
        raise RemoteError(f"{name} showed no host key. Log in to it once with ssh, and try again.")
    return str(keys[-1])


def trust(name: str, box: OwnBox, shown_key: str) -> None:
    """Have ssh note the key that the user was shown, where their configuration keeps keys. It never replaces one."""
    if host_key(name, box) != shown_key:
        raise RemoteError(f"{name} now has another key than the one that you were shown, so it was not trusted.")
    _connect_without_login(box, StrictHostKeyChecking="accept-new")


def _connect_without_login(box: OwnBox, **options: str) -> str:
    tree = program.start(box, "exit", PreferredAuthentications="none", **options)
    try:
        _, said = Watcher().call(tree.root.communicate, _CONNECT_SECONDS)
    except TimeoutError:
        said = b""
    finally:
        tree.kill()
    return said.decode("utf-8", "replace")


def add(name: str, box: OwnBox) -> None:
    with editing_table("hosts") as entries:
        entries[name] = box.model_dump(exclude_defaults=True)


def remove(name: str) -> None:
    """Forget a box and disconnect from it. What is installed there stays."""
    with editing_table("hosts") as entries:
        require_box(name, load_settings())
        del entries[name]
    disconnect(name)


def disconnect(name: str) -> None:
    for link in open_links():
        if link.name == name:
            link.close()
