"""`hosts`: looking after the user's other machines."""

import argparse
import sys

from ..core import wire
from ..core.errors import ConsentError, UnknownHostError
from ..core.settings import OwnBox, load_settings
from ..core.values import gib
from ..targets.ssh import setup
from ..targets.ssh.links import linked, require_box
from .flags import Commands
from .session import Session


def add_to(commands: Commands) -> None:
    hosts = commands.add_parser("hosts", help="look after your other machines, which are reached over SSH")
    verbs = hosts.add_subparsers(dest="verb", required=True)
    add = verbs.add_parser("add", help="add one; typing this is your consent to an install there")
    add.add_argument("name", help="as in ssh:NAME/model")
    add.add_argument("destination", help="user@machine, or a name from your SSH configuration")
    add.add_argument("--port", type=int, default=0)
    add.add_argument("--identity-file", default="", help="a private key, if ssh does not find it by itself")
    add.add_argument("--python", default="", help="the path of a Python there, if it is not found by itself")
    add.set_defaults(action=_add)
    for verb, about, action in (("check", "set it up, and show its GPU", _check), ("remove", "forget it", _remove)):
        named = verbs.add_parser(verb, help=about)
        named.add_argument("name")
        named.set_defaults(action=action)


def _add(arguments: argparse.Namespace, session: Session) -> int:
    name = arguments.name
    box = setup.drafted(name, {field: getattr(arguments, field) for field in OwnBox.model_fields})
    session.say(_looked_at(name, box, session))
    setup.add(name, box)
    session.say("\n".join([f"Added {name}. Name a model on it as ssh:{name}/MODEL.", *setup.TERMS]))
    return 0


def _check(arguments: argparse.Namespace, session: Session) -> int:
    settings = load_settings()
    session.say(_looked_at(arguments.name, require_box(arguments.name, settings), session))
    with linked(arguments.name, settings, session.watcher) as link:
        link.ask(wire.Inquiry("settings"), session.watcher)
        for device in link.state["devices"]:
            free = "" if device["free"] is None else f", {gib(device['free'])} free"
            session.say(f"Device {device['device']}: {device['name']}, {gib(device['total'])}{free}")
    return 0


def _remove(arguments: argparse.Namespace, session: Session) -> int:
    setup.remove(arguments.name)
    session.say(f"Removed {arguments.name}. To free its disk, delete the folder .resident-llm in your home there.")
    return 0


def _looked_at(name: str, box: OwnBox, session: Session) -> str:
    try:
        return setup.look_at(name, box, session.watcher)
    except UnknownHostError as error:
        key = setup.host_key(name, box)
        session.say(f"{error} Its key is {key}. Type yes to trust it.", aside=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ConsentError(f"{name} was not trusted.") from None
    setup.trust(name, box, key)
    return setup.look_at(name, box, session.watcher)
