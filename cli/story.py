"""`story`: timed shots, each with its prompt."""

import argparse
import json
from pathlib import Path

from ..core import limits
from ..core.encodings import decode_text
from ..core.options import Sampling, StoryOptions
from ..media.files import read_file
from ..models.recommended import RECOMMENDABLE
from ..prompts.presets import load_guide
from ..tasks.story.planning import StoryOrder
from ..tasks.story.storyboard import Storyboard
from ..tasks.story.telling import Teller
from .flags import Commands, add_options, job_of, looking_flags, typed_text
from .session import Session
from .writing_flags import cast_flags, cast_of, idea_question, picture_of

_SCRIPTS = (".txt", ".md", ".fountain")


def add_to(commands: Commands) -> None:
    command = commands.add_parser("story", parents=[looking_flags(), cast_flags()], help="write a story's shots")
    command.add_argument(
        "idea", type=typed_text, metavar="IDEA", help="an idea, a script or its file, or - for standard input"
    )
    command.add_argument("--for", dest="generator", metavar="GENERATOR", required=True, help="such as wan")
    command.add_argument("--keyframes-for", metavar="GENERATOR", help="the image model that makes each first frame")
    command.add_argument("--hero", type=Path, metavar="IMAGE", help="the picture that those are made from")
    command.add_argument("--reasoning", action="store_true", help="let the model think first")
    add_options(command, StoryOptions, "the story")
    add_options(command, Sampling, "sampling")
    command.set_defaults(action=_story, **dict.fromkeys(RECOMMENDABLE))  # None marks the options that were not typed


def _story(arguments: argparse.Namespace, session: Session) -> int:
    if arguments.idea.lower().endswith(_SCRIPTS) and "\n" not in arguments.idea:
        arguments.idea, _ = decode_text(read_file(Path(arguments.idea), limits.IDEAS_BYTES), arguments.idea)
    order = StoryOrder(
        question=idea_question(arguments),
        guide=load_guide(arguments.generator),
        options=StoryOptions().with_typed(vars(arguments)),
        cast=cast_of(arguments),
        keyframe_guide=load_guide(arguments.keyframes_for) if arguments.keyframes_for else None,
        hero=arguments.hero and picture_of(arguments.hero, arguments),
    )
    result = Teller(session.pipeline, job_of(arguments), order, session.watcher).tell()
    board = Storyboard.of(result.response)
    for warning in (*result.warnings, *filter(None, board.faults), *board.doubts):
        session.terminal.warn(warning)
    session.say(_as_json(board, result.metadata["report"]) if arguments.json else _as_words(board))
    return 1 if any(board.faults) else 0


def _as_json(board: Storyboard, report: object) -> str:
    whole = json.loads(board.as_text())
    for shot, fault in zip(whole["shots"], board.faults, strict=True):
        if fault:
            shot.update(prompt=None, keyframe_prompt=None)
    return json.dumps(
        {**whole, "joined": None if any(board.faults) else board.joined, "report": report}, ensure_ascii=False
    )


def _as_words(board: Storyboard) -> str:
    blocks = []
    for number, (shot, frames) in enumerate(zip(board.shots, board.frames, strict=True), 1):
        heading = f"Shot {number}: {shot.seconds:g} s, {frames} frames, {'cut' if shot.is_cut else 'continues'}"
        keyframe = [f"Keyframe: {shot.keyframe_prompt}"] if board.keyframe_generator else []
        blocks.append("\n".join([heading, shot.prompt or f"Failed: {shot.error}", *keyframe]))
    return "\n\n".join(blocks)
