"""The flags that several commands have, and the values that they make."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from ..core import limits
from ..core.declaring import Declared
from ..core.encodings import decode_text
from ..core.errors import InputError
from ..core.options import MediaOptions, ModelOptions, Sampling
from ..core.settings import load_settings, save_setting
from ..core.values import DEFAULT_MODEL, Job
from ..media.files import read_file, require_file
from ..media.images import MIN_SIDE, image_from_file
from ..models.recommended import RECOMMENDABLE, chosen_by_the_user
from ..prompts.presets import load_preset
from ..structured.schemas import parse_schema
from ..tasks.question import Question

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def typed_text(word: str) -> str:
    """Decodes an argument as UTF-8. Under an ASCII locale, Python hands over the bytes of other letters one by one."""
    return word.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def add_options(parser: argparse.ArgumentParser, options: type[Declared], title: str, only: Sequence[str] = ()) -> None:
    group = parser.add_argument_group(title)
    for name, option in options.options().items():
        if only and name not in only:
            continue
        flag = f"--{name.replace('_', '-')}"
        default = option.typed_default
        about = option.tooltip.replace("%", "%%")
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


def looking_flags() -> argparse.ArgumentParser:
    flags = running_flags()
    add_options(flags, MediaOptions, "media", only=("max_image_side",))
    flags.add_argument("--json", action="store_true", help="print JSON instead of words")
    return flags


def asking_flags() -> argparse.ArgumentParser:
    asking = running_flags()
    asking.add_argument("--system", type=typed_text, default="", help="the system prompt")
    asking.add_argument("--preset", help="a preset's name, such as caption-short or prompt-flux")
    asking.add_argument("--schema", type=Path, help="a file of field lines or a JSON Schema")
    asking.add_argument("--reasoning", action="store_true", help="let the model think first")
    add_options(asking, Sampling, "sampling")
    asking.set_defaults(**dict.fromkeys(RECOMMENDABLE))  # None marks the options that were not typed
    add_options(asking, MediaOptions, "media")
    return asking


def job_of(arguments: argparse.Namespace) -> Job:
    if arguments.modal and not getattr(arguments, "dry_run", False):
        agree_to_modal()
    return Job(arguments.model, ModelOptions().with_typed(vars(arguments)), run_on_modal=arguments.modal)


def agree_to_modal() -> None:
    """Saves the consent to Modal, which typing a command that uses it gives."""
    if not load_settings().modal_consent:
        save_setting("modal_consent", value=True)


def question_of(arguments: argparse.Namespace, default_preset: str) -> Question:
    schema = (
        arguments.schema and decode_text(read_file(arguments.schema, limits.DOCUMENT_BYTES), arguments.schema.name)[0]
    )
    typed = chosen_by_the_user(vars(arguments))
    return Question(
        arguments.prompt,
        Sampling().with_typed(typed),
        arguments.system,
        load_preset(arguments.preset or default_preset),
        reasoning=arguments.reasoning,
        schema=None if schema is None else parse_schema(schema),
        left_to_the_model=tuple(name for name in RECOMMENDABLE if name not in typed),
    )


def require_images(paths: Sequence[Path]) -> None:
    """Refuses what is plainly a slip in typing, before any model is loaded."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the images in it.")
        require_file(path)
    if len(paths) == 1:
        image_from_file(paths[0], MIN_SIDE)
