"""`run`: one prompt's answer."""

import argparse
import contextlib
import functools
import json
import sys
from dataclasses import replace
from pathlib import Path

from ..core import limits
from ..core.encodings import decode_text
from ..core.events import Result
from ..core.options import HearingOptions, MediaOptions, ToolOptions, WritingOptions
from ..core.settings import load_settings
from ..core.values import Audio, Chat, Image, Part, Video
from ..core.watcher import Watcher
from ..media.documents import DocumentFile, read_document
from ..media.files import read_file
from ..media.sound import Soundtrack
from ..media.video import video_from_file
from ..prompts.presets import NO_PRESET
from ..tasks.generate.calling import Calling
from ..tasks.generate.items import ask, image_parts, numbered, task_for
from ..tasks.library import upkeep
from ..tasks.question import Lazy
from ..tasks.speech.hearing import Hearing, MediaWithSound, as_audio, with_usable_sound
from ..tools.installed import ComfyFolders
from ..tools.toolbox import Toolbox
from .flags import Commands, add_options, asking_flags, job_of, question_of, typed_text
from .session import Session


def add_to(commands: Commands) -> None:
    run = commands.add_parser("run", parents=[asking_flags()], help="answer one prompt")
    run.add_argument("prompt", type=typed_text, help="or - to read standard input")
    add_options(run, WritingOptions, "writing")
    add_options(run, HearingOptions, "hearing")
    run.add_argument("--tool", action="append", default=[], metavar="NAME", help="that the model may call")
    add_options(run, ToolOptions, "tools", only=("max_calls",))
    run.add_argument("--image", type=Path, action="append", default=[])
    run.add_argument("--video", type=Path, action="append", default=[])
    run.add_argument("--audio", type=Path, action="append", default=[])
    run.add_argument("--file", type=Path, action="append", default=[], help="a document")
    run.add_argument("--pages", default="", help="of a PDF, such as 1-3,7; or relevant, for any long document")
    run.add_argument("--encoding", default="auto", help="of a text file, such as cp1252")
    run.add_argument("--send-figures", action="store_true", help="also send PDF pages with figures as images")
    run.add_argument("--dry-run", action="store_true", help="print what the model would get")
    run.add_argument("--json", action="store_true", help="print response, reasoning and metadata")
    run.set_defaults(action=_run)


def _run(arguments: argparse.Namespace, session: Session) -> int:
    if arguments.prompt == "-":
        arguments.prompt = decode_text(sys.stdin.buffer.read(), "Standard input")[0].strip()
    writing = WritingOptions().with_typed(vars(arguments))
    side = MediaOptions().with_typed(vars(arguments)).max_image_side
    question = question_of(arguments, NO_PRESET)
    media = _media(arguments, side, preset_listens=question.preset.listens, watcher=session.watcher)
    documents = [read_document(file, side, session.watcher) for file in _files(arguments)]
    question = replace(
        question,
        keep_words=writing.keep_words,
        media=media,
        documents=documents,
        context_length=arguments.context_length,
    )
    with _toolbox(arguments, session) as toolbox:
        if arguments.dry_run:
            request = task_for(Calling(toolbox, question).question if toolbox else question).request()
            _show_request(request, arguments, session)
            return 0
        job = job_of(arguments)
        hearing = Hearing(session.pipeline, job, arguments.speech_model, session.watcher)
        [question] = with_usable_sound([question], hearing)
        count = writing.variations
        answers = ask(session.pipeline, job, question.variations(count), session.watcher, toolbox, count=count)
    _show_answers([result for result, _ in answers], arguments, session)
    return 0


def _toolbox(arguments: argparse.Namespace, session: Session) -> contextlib.AbstractContextManager[Toolbox | None]:
    """Opens the named tools, if any. A pack that is not in a ComfyUI takes the current folder for one."""
    if not arguments.tool:
        return contextlib.nullcontext()
    models = session.pipeline.host.folders(load_settings()).models
    comfy_folders = ComfyFolders.of(models[0].parent.parent if models else Path.cwd(), registered={})
    return Toolbox.opened(ToolOptions(tuple(arguments.tool), arguments.max_calls), comfy_folders, session.watcher)


def _media(arguments: argparse.Namespace, side: int, preset_listens: bool, watcher: Watcher) -> list[Lazy]:
    media = numbered([functools.cache(functools.partial(image_parts, path, side)) for path in arguments.image])
    hears_the_video = preset_listens and not arguments.audio
    for path in () if hears_the_video else arguments.video:
        video = video_from_file(path, path.name, count=arguments.video_frames, max_side=side, watcher=watcher)
        media.append(MediaWithSound(functools.partial(list, [video]), Soundtrack(path, path.name), is_video=True))
    for path in arguments.video if hears_the_video else arguments.audio:
        media.append(as_audio(Soundtrack(path, path.name), watcher))
    return media


def _files(arguments: argparse.Namespace) -> list[DocumentFile]:
    return [
        DocumentFile(
            name=typed_text(path.name),
            data=read_file(path, limits.DOCUMENT_BYTES),
            pages=arguments.pages,
            encoding=arguments.encoding,
            sends_figures=arguments.send_figures,
        )
        for path in arguments.file
    ]


def _show_request(request: Chat, arguments: argparse.Namespace, session: Session) -> None:
    text = upkeep.preview(session.pipeline, job_of(arguments), request, session.watcher)
    lines = [line for part in request.parts() for line in _media_lines(part)]
    for warning in request.warnings:
        session.terminal.warn(warning)
    session.say(json.dumps({"prompt": text, "media": lines}) if arguments.json else "\n".join([text, *lines]))


def _show_answers(results: list[Result], arguments: argparse.Namespace, session: Session) -> None:
    session.warn_of(results)
    if arguments.json:
        for result in results:
            whole = {"response": result.response, "reasoning": result.reasoning, "metadata": result.metadata}
            session.say(json.dumps(whole, ensure_ascii=False))
    else:
        session.say("\n\n".join(result.response for result in results))


def _media_lines(part: Part) -> list[str]:
    if isinstance(part, Video):
        return [
            f"frame at {at:.2f} s: {frame.width}x{frame.height}"
            for frame, at in zip(part.frames, part.timestamps, strict=True)
        ]
    if isinstance(part, Image):
        return [f"image: {part.width}x{part.height}"]
    return [f"audio: {part.seconds:.2f} s"] if isinstance(part, Audio) else []
