"""`runtime`: looking after the fast engine."""

import argparse

from ..backends.llama_cpp.install.releases import BACKENDS
from ..tasks.doctor import runtime_state
from .flags import Commands
from .session import Session


def add_to(commands: Commands) -> None:
    runtime = commands.add_parser("runtime", help="look after the fast engine, llama.cpp's official build")
    verbs = runtime.add_subparsers(dest="verb", required=True)
    install = verbs.add_parser("install", help="download it; typing this is your consent")
    install.add_argument("--backend", default="", choices=list(BACKENDS), help="by default, the best for this machine")
    install.set_defaults(action=_runtime_install)
    verbs.add_parser("status", help="what is installed, or would be").set_defaults(action=_runtime_status)
    verbs.add_parser("remove", help="delete it").set_defaults(action=_runtime_remove)


def _runtime_install(arguments: argparse.Namespace, session: Session) -> int:
    outcome = session.runtime.install(arguments.backend)
    for problem in outcome.problems:
        session.terminal.warn(problem)
    return _runtime_status(arguments, session)


def _runtime_status(arguments: argparse.Namespace, session: Session) -> int:
    session.say("\n".join(runtime_state(session.runtime)))
    return 0


def _runtime_remove(arguments: argparse.Namespace, session: Session) -> int:
    session.say("Removed the fast engine." if session.runtime.remove() else "The fast engine was not installed.")
    return 0
