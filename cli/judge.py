"""`judge` and `locate`."""

import argparse
import functools
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from PIL import Image as Pillow

from ..core.errors import InputError
from ..core.events import Result
from ..core.options import JudgeOptions, LocateOptions, MediaOptions
from ..core.storage import disk_errors
from ..media.drawing import mask_of, preview_of
from ..media.images import MIN_SIDE, image_from_file, picture_from_file
from ..tasks.generate import image_parts
from ..tasks.judge import judge, parse_criteria
from ..tasks.locate import Search, locate
from .flags import Commands, add_options, job_of, running_flags, typed_text
from .session import Session


def add_to(commands: Commands) -> None:
    looking = running_flags()
    add_options(looking, MediaOptions, "media", only=("max_image_side",))
    looking.add_argument("--json", action="store_true", help="print JSON instead of words")

    judging = commands.add_parser("judge", parents=[looking], help="rank images by how well they meet criteria")
    judging.add_argument("images", type=Path, nargs="+", metavar="IMAGE")
    judging.add_argument(
        "--criteria", type=typed_text, action="append", required=True, help="what a good image shows; can be repeated"
    )
    add_options(judging, JudgeOptions, "judging")
    judging.set_defaults(action=_judge)

    locating = commands.add_parser("locate", parents=[looking], help="find boxes around what you describe")
    locating.add_argument("target", type=typed_text)
    locating.add_argument("images", type=Path, nargs="+", metavar="IMAGE")
    locating.add_argument("--save", type=Path, metavar="FOLDER", help="write NAME.mask.png and NAME.preview.png there")
    add_options(locating, LocateOptions, "locating")
    locating.set_defaults(action=_locate)


def _judge(arguments: argparse.Namespace, session: Session) -> int:
    side, criteria = MediaOptions().with_typed(vars(arguments)).max_image_side, "\n".join(arguments.criteria)
    _begin(arguments.images, "Judging", session)
    images = [(typed_text(str(path)), functools.partial(image_parts, path, side)) for path in arguments.images]
    threshold = JudgeOptions().with_typed(vars(arguments)).threshold
    judgement = judge(session.pipeline, job_of(arguments), images, parse_criteria(criteria), threshold, session.watcher)
    _warn(session, [verdict.result for verdict in judgement.verdicts])
    kept = judgement.kept
    entries = [
        {"image": verdict.name, "score": verdict.score, "kept": at in kept, "criteria": verdict.lines}
        for at, verdict in enumerate(judgement.verdicts)
    ]
    session.say(json.dumps(entries, ensure_ascii=False) if arguments.json else judgement.report())
    return 0


def _locate(arguments: argparse.Namespace, session: Session) -> int:
    paths: list[Path] = arguments.images
    _begin(paths, "Locating", session)
    if arguments.save:
        _prepare(arguments.save, paths)
    searches = [Search(arguments.target, functools.partial(picture_from_file, path)) for path in paths]
    convention = LocateOptions().with_typed(vars(arguments)).convention
    side = MediaOptions().with_typed(vars(arguments)).max_image_side
    found = locate(session.pipeline, job_of(arguments), searches, convention, side, session.watcher)
    _warn(session, [one.result for one in found])
    entries, lines = [], []
    for path, one in zip(paths, found, strict=True):
        entries.append({"image": typed_text(str(path)), "boxes": [asdict(box) for box in one.boxes]})
        lines.append(f"{typed_text(str(path))}: {one.result.response}")
        lines += [f"  {box.label}: {box.width}x{box.height} at {box.x}, {box.y}" for box in one.boxes]
        if arguments.save:
            picture = picture_from_file(path)
            _save(mask_of(picture.size, one.boxes), arguments.save / f"{path.stem}.mask.png")
            _save(preview_of(picture, one.boxes), arguments.save / f"{path.stem}.preview.png")
    session.say(json.dumps(entries, ensure_ascii=False) if arguments.json else "\n".join(lines))
    return 0


def _begin(paths: Sequence[Path], verb: str, session: Session) -> None:
    """Each file is tried first, since a bad one late in the list would cost all the work before it."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the images in it.")
        image_from_file(path, MIN_SIDE)
    session.terminal.status.expect(len(paths), verb=verb)


def _prepare(folder: Path, paths: Sequence[Path]) -> None:
    if folder.is_file():
        raise InputError(f"--save takes a folder, and {folder} is a file.")
    stems = [path.stem.casefold() for path in paths]
    for path in paths:
        if stems.count(path.stem.casefold()) > 1:
            raise InputError(f"Two images are called {path.stem}, so their masks would have one name. Rename one.")
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)


def _save(picture: Pillow.Image, path: Path) -> None:
    with disk_errors(path):
        picture.save(path)


def _warn(session: Session, results: Sequence[Result]) -> None:
    for result in results:
        for warning in result.warnings:
            session.terminal.warn(warning)
