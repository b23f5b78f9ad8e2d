"""`shots`: a video's cuts, and its shots as files."""

import argparse
import os
from pathlib import Path

from ..core.errors import InputError
from ..core.events import Progress
from ..core.options import ShotOptions
from ..core.storage import disk_errors
from ..media.clip_files import write_clip
from ..tasks.shots import Splitting, split_file
from .flags import Commands, add_options, typed_text
from .session import Session


def add_to(commands: Commands) -> None:
    command = commands.add_parser("shots", help="split a video at its cuts")
    command.add_argument("file", type=Path)
    command.add_argument("--json", action="store_true", help="print a list of start and end, in seconds")
    command.add_argument("--output-folder", type=Path, help="also write each shot there, with its sound")
    add_options(command, ShotOptions, "lengths")
    command.set_defaults(action=_shots)


def _shots(arguments: argparse.Namespace, session: Session) -> int:
    source = arguments.file
    options = ShotOptions().with_typed(vars(arguments))
    splitting = split_file(source, typed_text(source.name), (0, 0), options, session.watcher)
    if arguments.output_folder:
        _write(source, splitting, arguments.output_folder, session)
    session.say(splitting.summary(), aside=True)
    session.say(splitting.times_json() if arguments.json else "\n".join(splitting.lines()))
    return 0


def _write(source: Path, splitting: Splitting, folder: Path, session: Session) -> None:
    digits = max(len(str(len(splitting.shots))), 3)
    targets = [folder / f"{source.stem}-{number:0{digits}}.mp4" for number in range(1, len(splitting.shots) + 1)]
    if taken := [target for target in targets if os.path.lexists(target)]:
        raise InputError(f"{taken[0]} is there already, and may have a caption. Choose another --output-folder.")
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for shot, target in zip(splitting.shots, targets, strict=True):
        session.watcher.emit(Progress("save", typed_text(target.name)))
        write_clip(source, target, shot.start, shot.end, session.watcher)
