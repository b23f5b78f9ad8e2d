"""`modal`: looking after the Modal app."""

import argparse
import sys
from dataclasses import replace

from ..core.errors import ConsentError, LLMError, RemoteError
from ..core.options import MODAL_GPUS, Sampling
from ..core.settings import load_settings
from ..core.values import DEFAULT_MODEL, Job
from ..llm_inputs import build_chat
from ..targets.modal.contract import APPS, STAGER, WORKERS, code_version
from ..targets.modal.sdk import NEEDS_PAYMENT, require_sdk
from ..tasks.library.upkeep import warm_up
from .flags import Commands, agree_to_modal, job_of, loading_flags
from .session import Session

_CHECK_MODEL = "qwen3.5-0.8b"


def add_to(commands: Commands) -> None:
    remote = commands.add_parser("modal", help="look after the Modal app").add_subparsers(dest="verb", required=True)
    deploy = remote.add_parser("deploy", help="build and deploy the engines now, and not at their first use")
    deploy.add_argument("--engine", choices=("auto", *WORKERS), default="auto", help="only this one")
    deploy.set_defaults(action=_deploy)
    remote.add_parser("status", help="show its state and your limits").set_defaults(action=_status)
    remote.add_parser("stop", help="end its containers").set_defaults(action=_stop)
    warm = remote.add_parser("warm", parents=[loading_flags()], help="load a model on a GPU now, which costs money")
    warm.add_argument("--model", default=DEFAULT_MODEL)
    warm.set_defaults(action=_warm, modal=True)
    prove = remote.add_parser(
        "check", parents=[loading_flags()], help="prove each engine on a real GPU, which costs money"
    )
    prove.add_argument("--model", default=_CHECK_MODEL)
    prove.add_argument(
        "--gpu", dest="modal_gpu", choices=MODAL_GPUS, default=argparse.SUPPRESS, help="the class to rent"
    )
    prove.add_argument("--yes", action="store_true", help="do not ask first")
    prove.set_defaults(action=_check, modal=True)


def _deploy(arguments: argparse.Namespace, session: Session) -> int:
    """Deploys each engine's app. An engine that fails does not hold up the others."""
    agree_to_modal()
    session.say(NEEDS_PAYMENT, aside=True)
    require_sdk()
    from ..targets.modal import deployment

    deployment.deployed_version(STAGER, session.watcher)  # fails in seconds if Modal is out of reach
    deployment.deploy(STAGER, session.watcher)
    failed = []
    for engine in _engines(arguments.engine):
        try:
            deployment.deploy(engine, session.watcher)
            session.say(f"Deployed {APPS[engine]}, code {code_version()}.")
        except RemoteError as error:
            failed.append(engine)
            session.say(str(error))
    if failed:
        raise RemoteError(f"The deploy failed for {', '.join(failed)}.")
    return 0


def _status(arguments: argparse.Namespace, session: Session) -> int:
    settings = load_settings()
    session.say(
        f"Agreed to costs: {'yes' if settings.modal_consent else 'no'}. Limits: {settings.modal_max_gpu}, "
        f"{settings.modal_max_containers} container(s), {settings.modal_idle_seconds} s idle, "
        f"{settings.modal_run_seconds} s a call."
    )
    require_sdk()
    from ..targets.modal import deployment

    states = {None: "is not deployed", code_version(): "is deployed and up to date"}
    for part, name in APPS.items():
        version = deployment.deployed_version(part, session.watcher)
        session.say(f"{name} {states.get(version, 'has other code, and is deployed again at its next use')}.")
    return 0


def _stop(arguments: argparse.Namespace, session: Session) -> int:
    require_sdk()
    from ..targets.modal import deployment

    stopped = ", ".join(name for part, name in APPS.items() if deployment.stop(part, session.watcher))
    session.say(f"Stopped {stopped}, with every container. The volumes stay." if stopped else "Nothing is deployed.")
    return 0


def _warm(arguments: argparse.Namespace, session: Session) -> int:
    metadata = warm_up(session.pipeline, job_of(arguments), session.watcher)[0].metadata
    seconds = load_settings().modal_idle_seconds
    session.say(f"{metadata['repository']} is loaded on a {metadata['modal_gpu']}, for {seconds} s.")
    return 0


def _check(arguments: argparse.Namespace, session: Session) -> int:
    cost = "This rents a GPU for each engine for a few minutes, and costs money on your Modal account."
    session.say(cost, aside=True)
    session.say(NEEDS_PAYMENT, aside=True)
    if not arguments.yes:
        session.say("Type yes to go on.", aside=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ConsentError("Nothing was run.")
    job = job_of(arguments)
    failed = []
    for engine in _engines(job.options.engine):
        try:
            session.say(_tried(replace(job, options=replace(job.options, engine=engine)), session))
        except LLMError as error:
            failed.append(engine)
            session.say(f"{engine}: failed. {error}")
    if failed:
        raise RemoteError(f"The check failed for {', '.join(failed)}.")
    return 0


def _tried(job: Job, session: Session) -> str:
    """Asks twice, and reports the start from the first answer and the speed from the second."""
    request = build_chat("Describe a lighthouse at length.", Sampling(max_new_tokens=64, temperature=0))
    [first] = session.pipeline.answer(job, [request], session.watcher)
    [second] = session.pipeline.answer(job, [request], session.watcher)
    start = "cold" if first.metadata["cold_start"] else "warm"
    return (
        f"{job.options.engine} on {first.metadata['modal_gpu']}: first answer after {first.metadata['total_seconds']} "
        f"s ({start} start), then {second.metadata['tokens_per_second']} tokens/s."
    )


def _engines(named: str) -> list[str]:
    return list(WORKERS) if named == "auto" else [named]
