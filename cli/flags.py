"""The flags that several commands have."""

import argparse
from collections.abc import Sequence
from typing import TypeAlias

from ..core.declaring import Declared
from ..core.options import ModelOptions
from ..core.values import DEFAULT_MODEL, Job
from ..tasks import modal_commands

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def typed_text(word: str) -> str:
    """Under an ASCII locale, Python hands over the bytes of other letters one by one."""
    return word.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def add_options(parser: argparse.ArgumentParser, options: type[Declared], title: str, only: Sequence[str] = ()) -> None:
    group = parser.add_argument_group(title)
    for name, option in options.options().items():
        if only and name not in only:
            continue
        flag, default, about = f"--{name.replace('_', '-')}", option.typed_default, option.tooltip.replace("%", "%%")
        if isinstance(default, bool):
            group.add_argument(flag, default=default, action=argparse.BooleanOptionalAction, help=about)
        else:
            kind = typed_text if isinstance(default, str) else type(default)
            group.add_argument(flag, default=default, type=kind, choices=option.choices or None, help=about)


def loading_flags() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(add_help=False)
    add_options(flags, ModelOptions, "loading")
    return flags


def running_flags() -> argparse.ArgumentParser:
    flags = loading_flags()
    flags.add_argument("--model", default=DEFAULT_MODEL, help="a catalogue name, owner/repo, or a path")
    flags.add_argument("--modal", action="store_true", help="run on Modal, which costs money")
    return flags


def job_of(arguments: argparse.Namespace) -> Job:
    if arguments.modal and not getattr(arguments, "dry_run", False):
        modal_commands.agree()
    return Job(arguments.model, ModelOptions().with_typed(vars(arguments)), run_on_modal=arguments.modal)
