"""`doctor`: the state of this machine and its engines."""

import argparse

from ..core.watcher import Watcher
from ..tasks.bug_report import bug_report
from ..tasks.doctor import examine
from .flags import Commands
from .session import Session


def add_to(commands: Commands) -> None:
    command = commands.add_parser("doctor", help="show the hardware, the engines, and what each model would run on")
    command.add_argument("--check", action="store_true", help="test each engine, and print text for a bug report")
    command.set_defaults(action=_doctor)


def _doctor(arguments: argparse.Namespace, session: Session) -> int:
    if arguments.check:
        session.say(bug_report(session.pipeline, session.watcher))
        return 0
    for line in examine(session.pipeline, Watcher()):
        session.say(line)
    return 0
