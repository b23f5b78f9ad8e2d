"""`write`: a prompt for a generator, or one for each idea of a list."""

import argparse
import contextlib
import functools
import json
from pathlib import Path

from ..core import limits
from ..core.errors import InputError
from ..core.events import Result
from ..core.options import HearingOptions, MediaOptions, PromptOptions, Sampling, WritingOptions
from ..media.files import read_file, require_file
from ..media.sound import Soundtrack
from ..media.video import video_from_file
from ..models.recommended import RECOMMENDABLE
from ..prompts.presets import Preset, load_guide
from ..tasks.speech.hearing import MediaWithSound, as_audio
from ..tasks.write.idea_lists import Row, rows_of_file
from ..tasks.write.listed import with_rows
from ..tasks.write.order import Order
from ..tasks.write.writer import negative_for, ratio_of, report_of, revise, write
from .flags import Commands, add_options, job_of, looking_flags, typed_text
from .session import Session
from .unfinished_lists import carried_on
from .writing_flags import cast_flags, cast_of, idea_question, picture_of

_VARYING = ("idea", "ideas", "json", "action")  # flags that a list's finished prompts do not depend on


def add_to(commands: Commands) -> None:
    command = commands.add_parser(
        "write", parents=[looking_flags(), cast_flags()], help="write a prompt for a generator"
    )
    command.add_argument("idea", nargs="?", type=typed_text, metavar="IDEA", help="or - to read standard input")
    command.add_argument("--for", dest="generator", metavar="GENERATOR", help="such as flux or wan")
    command.add_argument("--ideas", type=Path, metavar="FILE", help="a text or CSV file with an idea on each line")
    command.add_argument("--first-frame", type=Path, metavar="IMAGE")
    command.add_argument("--last-frame", type=Path, metavar="IMAGE")
    command.add_argument("--reference", type=Path, metavar="IMAGE", action="append", default=[], help="can be repeated")
    command.add_argument("--video", type=Path, metavar="FILE", help="a clip to describe, to edit or to move like")
    command.add_argument("--audio", type=Path, metavar="FILE", help="speech for lip sync, or a voice")
    command.add_argument("--revise", type=typed_text, metavar="CHANGE", help="IDEA is then the prompt to change")
    command.add_argument("--reasoning", action="store_true", help="let the model think first")
    add_options(command, PromptOptions, "the prompt")
    add_options(command, WritingOptions, "writing")
    add_options(command, HearingOptions, "hearing")
    add_options(command, Sampling, "sampling")
    command.set_defaults(action=_write, **dict.fromkeys(RECOMMENDABLE))  # None marks the options that were not typed


def _write(arguments: argparse.Namespace, session: Session) -> int:
    writing = WritingOptions().with_typed(vars(arguments))
    rows = _rows(arguments, session)
    order = _order(arguments, writing, rows, session)
    if arguments.revise is None:
        results = _written(arguments, session, with_rows([order] * len(rows), rows) or [order])
    elif rows or order.pictures or order.has_footage or writing.variations > 1:
        raise InputError("--revise changes the text of one prompt. Leave out the files and --variations.")
    else:
        results = revise(session.pipeline, job_of(arguments), order, arguments.revise, session.watcher)
    session.warn_of(results)
    prompts = [None if result.error else result.response for result in results]
    written = [prompt for prompt in prompts if prompt is not None]
    whole = {"prompts": prompts, "negative": negative_for(order.guide, written), "report": report_of(results)}
    whole["aspect_ratios"] = [*map(ratio_of, results)]
    session.say(json.dumps(whole, ensure_ascii=False) if arguments.json else "\n\n".join(written))
    return 1 if None in prompts else 0


def _written(arguments: argparse.Namespace, session: Session, orders: list[Order]) -> list[Result]:
    job = job_of(arguments)
    count = arguments.variations
    flags = {name: value for name, value in vars(arguments).items() if name not in _VARYING}
    resuming = (
        carried_on(session.home, arguments.ideas, flags, orders, count) if arguments.ideas else contextlib.nullcontext()
    )
    with resuming as done:
        return write(
            session.pipeline, job, orders, count, session.watcher, done=done, speech_model=arguments.speech_model
        )


def _rows(arguments: argparse.Namespace, session: Session) -> list[Row]:
    if not arguments.ideas:
        return []
    rows, warning = rows_of_file(read_file(arguments.ideas, limits.IDEAS_BYTES), arguments.ideas.name)
    if warning:
        session.terminal.warn(warning)
    return rows


def _order(arguments: argparse.Namespace, writing: WritingOptions, rows: list[Row], session: Session) -> Order:
    if not arguments.generator and not any(row.generator for row in rows):
        raise InputError("Say which generator the prompt is for, as in: --for flux")
    if arguments.audio:
        require_file(arguments.audio)
    return Order(
        question=idea_question(arguments, writing.keep_words),
        guide=load_guide(arguments.generator) if arguments.generator else Preset(),
        options=PromptOptions().with_typed(vars(arguments)),
        first_frame=arguments.first_frame and picture_of(arguments.first_frame, arguments),
        last_frame=arguments.last_frame and picture_of(arguments.last_frame, arguments),
        references=[picture_of(path, arguments) for path in arguments.reference],
        cast=cast_of(arguments),
        video=arguments.video and _video(arguments.video, MediaOptions().with_typed(vars(arguments)), session),
        audio=arguments.audio and as_audio(Soundtrack(arguments.audio, arguments.audio.name), session.watcher),
    )


def _video(path: Path, media: MediaOptions, session: Session) -> MediaWithSound:
    video = video_from_file(path, path.name, media.video_frames, media.max_image_side, session.watcher)
    return MediaWithSound(functools.partial(list, [video]), Soundtrack(path, path.name), is_video=True)
