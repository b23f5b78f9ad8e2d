"""`run`: one prompt's answer."""

import argparse
import functools
import json
import sys
from dataclasses import replace
from pathlib import Path

from ..core import limits
from ..core.encodings import decode_text
from ..core.options import MediaOptions, WritingOptions
from ..core.values import Audio, Image, Part, Video
from ..media.audio import audio_from_file
from ..media.documents import DocumentFile, read_document
from ..media.files import read_file
from ..media.video import video_from_file
from ..models.library import upkeep
from ..prompts.presets import NO_PRESET
from ..tasks.generate import ask, image_parts, numbered
from .flags import Commands, add_options, asking_flags, job_of, question_of, typed_text
from .session import Session


def add_to(commands: Commands) -> None:
    run = commands.add_parser("run", parents=[asking_flags()], help="answer one prompt")
    run.add_argument("prompt", type=typed_text, help="or - to read standard input")
    add_options(run, WritingOptions, "writing")
    run.add_argument("--image", type=Path, action="append", default=[])
    run.add_argument("--video", type=Path, action="append", default=[])
    run.add_argument("--audio", type=Path, action="append", default=[])
    run.add_argument("--file", type=Path, action="append", default=[], help="a document")
    run.add_argument("--pages", default="", help="of a PDF, such as 1-3,7")
    run.add_argument("--encoding", default="auto", help="of a text file, such as cp1252")
    run.add_argument("--send-figures", action="store_true", help="also send PDF pages with figures as images")
    run.add_argument("--dry-run", action="store_true", help="print what the model would get")
    run.add_argument("--json", action="store_true", help="print response, reasoning and metadata")
    run.set_defaults(action=_run)


def _run(arguments: argparse.Namespace, session: Session) -> int:
    if arguments.prompt == "-":
        arguments.prompt = decode_text(sys.stdin.buffer.read(), "Standard input")[0].strip()
    writing = WritingOptions().with_typed(vars(arguments))
    watcher = session.watcher
    question = replace(question_of(arguments, NO_PRESET), keep_words=writing.keep_words)
    side = MediaOptions().with_typed(vars(arguments)).max_image_side
    images = [functools.partial(image_parts, path, side) for path in arguments.image]
    media: list[Part] = [part for read in numbered(images) for part in read()]
    hears_the_video = question.preset.listens and not arguments.audio
    watched, heard = ([], arguments.video) if hears_the_video else (arguments.video, arguments.audio)
    media += [
        video_from_file(source=path, name=path.name, count=arguments.video_frames, max_side=side, watcher=watcher)
        for path in watched
    ]
    media += [clip for path in heard for clip in audio_from_file(path, watcher)]
    files = [
        DocumentFile(
            name=typed_text(path.name),
            data=read_file(path, limits.DOCUMENT_BYTES),
            pages=arguments.pages,
            encoding=arguments.encoding,
            sends_figures=arguments.send_figures,
        )
        for path in arguments.file
    ]
    question = replace(
        question, media=[lambda: media], documents=[read_document(file, side, watcher) for file in files]
    )
    if arguments.dry_run:
        request = question.request()
        text = upkeep.preview(session.pipeline, job_of(arguments), request, watcher)
        lines = [line for part in request.parts() for line in _media_lines(part)]
        output = json.dumps({"prompt": text, "media": lines}) if arguments.json else "\n".join([text, *lines])
        warnings = request.warnings
    else:
        asked = question.variations(writing.variations)
        results = [result for result, _ in ask(session.pipeline, job_of(arguments), asked, watcher)]
        wholes = ({"response": it.response, "reasoning": it.reasoning, "metadata": it.metadata} for it in results)
        as_json = "\n".join(json.dumps(whole, ensure_ascii=False) for whole in wholes)
        output = as_json if arguments.json else "\n\n".join(result.response for result in results)
        warnings = tuple(warning for result in results for warning in result.warnings)
    for warning in warnings:
        session.terminal.warn(warning)
    session.say(output)
    return 0


def _media_lines(part: Part) -> list[str]:
    if isinstance(part, Video):
        return [
            f"frame at {at:.2f} s: {frame.width}x{frame.height}"
            for frame, at in zip(part.frames, part.timestamps, strict=True)
        ]
    if isinstance(part, Image):
        return [f"image: {part.width}x{part.height}"]
    return [f"audio: {part.seconds:.2f} s"] if isinstance(part, Audio) else []
