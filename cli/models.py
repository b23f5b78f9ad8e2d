"""`models`: looking after downloads."""

import argparse

from ..core.errors import ModelError
from ..core.settings import load_settings
from ..core.values import gib
from ..llm_profiles import catalogue
from ..llm_staging import verify
from ..models.sources.on_disk import local_models
from ..tasks.library import catalogue_check, downloads, upkeep
from .flags import Commands, job_of, loading_flags
from .session import Session


def add_to(commands: Commands) -> None:
    store = commands.add_parser("models", help="look after downloaded models").add_subparsers(
        dest="verb", required=True
    )
    store.add_parser("list", help="catalogue, downloaded and local models").set_defaults(action=_list)
    for verb, about in (("pull", "download a model"), ("update", "move its pin to the newest commit")):
        fetch = store.add_parser(verb, parents=[loading_flags()], help=about)
        fetch.add_argument("model")
        fetch.set_defaults(action=_pull, modal=False)
    check = store.add_parser("verify", help="hash downloaded files again")
    check.add_argument("model", nargs="?")
    check.set_defaults(action=_verify)
    compare = store.add_parser("check", help="compare the catalogue with the Hub, without downloading weights")
    compare.add_argument("model", nargs="*", help="catalogue names; all by default")
    compare.set_defaults(action=_check)
    remove = store.add_parser("remove", help="delete a model's downloaded files")
    remove.add_argument("model")
    remove.set_defaults(action=_remove)


def _downloaded(session: Session) -> list[downloads.Downloaded]:
    readable, unreadable = downloads.downloaded(session.home)
    for entry in unreadable:
        session.terminal.warn(entry.problem)
    return readable


def _list(arguments: argparse.Namespace, session: Session) -> int:
    sections = {
        "Catalogue": [f"{name:<22}{entry.about}" for name, entry in catalogue().items()],
        f"Downloaded, in {session.home}": [
            f"{model.repository}@{model.commit}  {gib(model.size)}  {', '.join(model.weights) or '(no weights yet)'}"
            for model in _downloaded(session)
        ],
        "Local": list(local_models(session.pipeline.host.folders(load_settings()))),
    }
    session.say("\n\n".join("\n  ".join([f"{title}:", *(lines or ["none"])]) for title, lines in sections.items()))
    return 0


def _pull(arguments: argparse.Namespace, session: Session) -> int:
    session.say(
        upkeep.pull(session.pipeline, job_of(arguments), session.watcher, update=arguments.verb == "update").reference
    )
    return 0


def _verify(arguments: argparse.Namespace, session: Session) -> int:
    wanted = (
        [reference.repository.lower() for reference in downloads.hub_references(session.home, arguments.model)]
        if arguments.model
        else None
    )
    chosen = [model for model in _downloaded(session) if wanted is None or model.repository.lower() in wanted]
    if wanted and not chosen:
        raise ModelError(f"{arguments.model} is not downloaded.")
    damaged = False
    for model in chosen:
        names = verify(model.folder, session.watcher)
        verdict = f"{', '.join(names)} was damaged or missing, and will be downloaded again" if names else "sound"
        session.say(f"{model.repository}@{model.commit}: {verdict}")
        damaged |= bool(names)
    return int(damaged)


def _check(arguments: argparse.Namespace, session: Session) -> int:
    is_wrong = False
    for name in arguments.model or catalogue():
        for build, faults in catalogue_check.check(name, session.watcher):
            session.say(f"{name}, {build}: {' '.join(faults) or 'true'}")
            is_wrong |= bool(faults)
    return int(is_wrong)


def _remove(arguments: argparse.Namespace, session: Session) -> int:
    for path in downloads.remove(session.home, arguments.model, session.watcher):
        session.say(f"Removed {path}")
    return 0
