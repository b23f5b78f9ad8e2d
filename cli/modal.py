"""`modal`: looking after the Modal app."""

import argparse
import sys

from ..core.errors import ConsentError
from ..core.options import MODAL_GPUS
from ..core.settings import load_settings
from ..core.values import DEFAULT_MODEL
from ..models.library import upkeep
from ..targets.modal.contract import WORKERS
from ..targets.modal.sdk import NEEDS_PAYMENT
from ..tasks import modal_commands
from .flags import Commands, job_of, loading_flags
from .session import Session


def add_to(commands: Commands) -> None:
    remote = commands.add_parser("modal", help="look after the Modal app").add_subparsers(dest="verb", required=True)
    deploy = remote.add_parser("deploy", help="build and deploy the engines now, and not at their first use")
    deploy.add_argument("--engine", choices=("auto", *WORKERS), default="auto", help="only this one")
    deploy.set_defaults(action=_modal_deploy)
    for verb, about in (
        ("status", "show its state and your limits"),
        ("stop", "end its containers"),
    ):
        remote.add_parser(verb, help=about).set_defaults(action=_modal)
    warm = remote.add_parser("warm", parents=[loading_flags()], help="load a model on a GPU now, which costs money")
    warm.add_argument("--model", default=DEFAULT_MODEL)
    warm.set_defaults(action=_modal_warm, modal=True)
    prove = remote.add_parser(
        "check", parents=[loading_flags()], help="prove each engine on a real GPU, which costs money"
    )
    prove.add_argument("--model", default=modal_commands.CHECK_MODEL)
    prove.add_argument(
        "--gpu", dest="modal_gpu", choices=MODAL_GPUS, default=argparse.SUPPRESS, help="the class to rent"
    )
    prove.add_argument("--yes", action="store_true", help="do not ask first")
    prove.set_defaults(action=_modal_check, modal=True)


def _modal_deploy(arguments: argparse.Namespace, session: Session) -> int:
    modal_commands.agree()
    session.say(NEEDS_PAYMENT, aside=True)
    for line in modal_commands.deploy(arguments.engine, session.watcher):
        session.say(line)
    return 0


def _modal(arguments: argparse.Namespace, session: Session) -> int:
    for line in getattr(modal_commands, arguments.verb)(session.watcher):
        session.say(line)
    return 0


def _modal_warm(arguments: argparse.Namespace, session: Session) -> int:
    metadata = upkeep.warm_up(session.pipeline, job_of(arguments), session.watcher)[0].metadata
    session.say(
        f"{metadata['repository']} is loaded on a {metadata['modal_gpu']}, for {load_settings().modal_idle_seconds} s."
    )
    return 0


def _modal_check(arguments: argparse.Namespace, session: Session) -> int:
    session.say(
        "This rents a GPU for each engine for a few minutes, and costs money on your Modal account.", aside=True
    )
    session.say(NEEDS_PAYMENT, aside=True)
    if not arguments.yes:
        session.say("Type yes to go on.", aside=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ConsentError("Nothing was run.")
    for line in modal_commands.check(session.pipeline, job_of(arguments), session.watcher):
        session.say(line)
    return 0
