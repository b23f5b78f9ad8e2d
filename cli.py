"""The command line. The answer goes to standard output, and all else to standard error."""

import argparse
import io
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from .core import limits
from .core.declaring import Declared
from .core.encodings import decode_text
from .core.errors import ConsentError, LLMError, ModelError
from .core.events import Event, Warned
from .core.options import MediaOptions, ModelOptions, Sampling
from .core.settings import load_settings
from .core.values import DEFAULT_MODEL, Audio, Image, Job, Part, Video, gib
from .core.watcher import Watcher
from .llm_profiles import catalogue
from .llm_staging import verify
from .media.audio import audio_from_file
from .media.documents import DocumentFile, read_document
from .media.files import read_file
from .media.images import image_from_file
from .media.video import video_from_file
from .pipeline import Pipeline
from .runtime.managed import ManagedRuntime
from .runtime.releases import BACKENDS
from .sources.local import local_models
from .tasks import modal_commands, models
from .tasks.captioning import EXISTING, Captioner, CaptionOptions
from .tasks.doctor import examine, runtime_state
from .tasks.generate import Question, ask
from .tasks.presets import NO_PRESET, load_preset
from .tasks.schemas import parse_schema
from .tasks.status import Status


def _text(word: str) -> str:
    """Under an ASCII locale, Python hands over the bytes of other letters one by one."""
    return word.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def _add_options(parser: argparse.ArgumentParser, options: type[Declared], title: str) -> None:
    group = parser.add_argument_group(title)
    for name, option in options.options().items():
        flag, default, about = f"--{name.replace('_', '-')}", option.typed_default, option.tooltip.replace("%", "%%")
        if isinstance(default, bool):
            group.add_argument(flag, default=default, action=argparse.BooleanOptionalAction, help=about)
        else:
            kind = _text if isinstance(default, str) else type(default)
            group.add_argument(flag, default=default, type=kind, choices=option.choices or None, help=about)


def build_parser() -> argparse.ArgumentParser:
    choosing = argparse.ArgumentParser(add_help=False)
    _add_options(choosing, ModelOptions, "loading")
    asking = argparse.ArgumentParser(add_help=False, parents=[choosing])
    asking.add_argument("--model", default=DEFAULT_MODEL, help="a catalogue name, owner/repo, or a path")
    asking.add_argument("--system", type=_text, default="", help="the system prompt")
    asking.add_argument("--preset", help="a preset's name, such as caption-short or prompt-flux")
    asking.add_argument("--schema", type=Path, help="a file of field lines or a JSON Schema")
    asking.add_argument("--reasoning", action="store_true", help="let the model think first")
    _add_options(asking, Sampling, "sampling")
    _add_options(asking, MediaOptions, "media")
    asking.add_argument("--modal", action="store_true", help="run on Modal, which costs money")

    parser = argparse.ArgumentParser(prog="resident-llm", description="Run language and vision models.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", parents=[asking], help="answer one prompt")
    run.add_argument("prompt", type=_text)
    run.add_argument("--image", type=Path, action="append", default=[])
    run.add_argument("--video", type=Path, action="append", default=[])
    run.add_argument("--audio", type=Path, action="append", default=[])
    run.add_argument("--file", type=Path, action="append", default=[], help="a document")
    run.add_argument("--pages", default="", help="of a PDF, such as 1-3,7")
    run.add_argument("--encoding", default="auto", help="of a text file, such as cp1252")
    run.add_argument("--dry-run", action="store_true", help="print what the model would get")
    run.add_argument("--json", action="store_true", help="print response, reasoning and metadata")
    run.set_defaults(action=_run)

    caption = commands.add_parser("caption", parents=[asking], help="caption a folder of images and videos")
    caption.add_argument("folder", type=Path)
    for flag in ("--prompt", "--trigger", "--prefix", "--suffix"):
        caption.add_argument(flag, type=_text, default="")
    caption.add_argument("--existing", default="skip", choices=EXISTING)
    caption.add_argument("--recursive", action="store_true")
    caption.add_argument("--metadata", action="store_true", help="also write metadata.jsonl")
    caption.set_defaults(action=_caption)

    store = commands.add_parser("models", help="look after downloaded models").add_subparsers(
        dest="verb", required=True
    )
    store.add_parser("list", help="catalogue, downloaded and local models").set_defaults(action=_list)
    for verb, about in (("pull", "download a model"), ("update", "move its pin to the newest commit")):
        fetch = store.add_parser(verb, parents=[choosing], help=about)
        fetch.add_argument("model")
        fetch.set_defaults(action=_pull, modal=False)
    check = store.add_parser("verify", help="hash downloaded files again")
    check.add_argument("model", nargs="?")
    check.set_defaults(action=_verify)
    remove = store.add_parser("remove", help="delete a model's downloaded files")
    remove.add_argument("model")
    remove.set_defaults(action=_remove)

    remote = commands.add_parser("modal", help="look after the Modal app").add_subparsers(dest="verb", required=True)
    for verb, about in (
        ("deploy", "deploy it now"),
        ("status", "show its state and your limits"),
        ("stop", "end its containers"),
    ):
        remote.add_parser(verb, help=about).set_defaults(action=_modal)
    warm = remote.add_parser("warm", parents=[choosing], help="load a model on a GPU now, which costs money")
    warm.add_argument("--model", default=DEFAULT_MODEL)
    warm.set_defaults(action=_modal_warm, modal=True)
    prove = remote.add_parser("check", parents=[choosing], help="prove each engine on a real GPU, which costs money")
    prove.add_argument("--model", default=modal_commands.CHECK_MODEL)
    prove.add_argument("--yes", action="store_true", help="do not ask first")
    prove.set_defaults(action=_modal_check, modal=True)

    runtime = commands.add_parser("runtime", help="look after the fast engine, llama.cpp's official build")
    verbs = runtime.add_subparsers(dest="verb", required=True)
    install = verbs.add_parser("install", help="download it; typing this is your consent")
    install.add_argument("--backend", default="", choices=list(BACKENDS), help="by default, the best for this machine")
    install.set_defaults(action=_runtime_install)
    verbs.add_parser("status", help="what is installed, or would be").set_defaults(action=_runtime_status)
    verbs.add_parser("remove", help="delete it").set_defaults(action=_runtime_remove)

    commands.add_parser("doctor", help="show the hardware, the engines, and what each model would run on").set_defaults(
        action=_doctor
    )
    return parser


class _Terminal:
    """One line that rewrites itself; in a log, a line every few seconds."""

    def __init__(self) -> None:
        self._status, self._shown, self._shown_at = Status(), "", 0.0
        self._live, self._warned = sys.stderr.isatty(), set[str]()

    def warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self.clear()
            print(f"Warning: {warning}", file=sys.stderr, flush=True)

    def show(self, event: Event) -> None:
        if isinstance(event, Warned):
            return self.warn(event.text)
        self._status.update(event)
        line = self._status.line
        if line[:7] != self._shown[:7] or time.monotonic() - self._shown_at > (0.1 if self._live else 5):
            print(
                f"\r{line[:78]:<78}" if self._live else line,
                end="" if self._live else "\n",
                file=sys.stderr,
                flush=True,
            )
            self._shown, self._shown_at = line, time.monotonic()

    def clear(self) -> None:
        if self._live and self._shown:
            print(f"\r{'':<78}\r", end="", file=sys.stderr, flush=True)


class _Session:
    def __init__(self) -> None:
        self.pipeline, self.terminal = Pipeline(), _Terminal()
        self.watcher = Watcher(self.terminal.show)

    def say(self, text: str, *, aside: bool = False) -> None:
        self.terminal.clear()
        print(text, file=sys.stderr if aside else sys.stdout, flush=True)

    @property
    def runtime(self) -> ManagedRuntime:
        return self.pipeline.planning.runtime(self.pipeline.planning.planner(load_settings(), self.watcher))

    @property
    def home(self) -> Path:
        return self.pipeline.host.folders(load_settings()).home


def _job(arguments: argparse.Namespace) -> Job:
    if arguments.modal and not getattr(arguments, "dry_run", False):
        modal_commands.agree()
    return Job(arguments.model, ModelOptions().with_typed(vars(arguments)), run_on_modal=arguments.modal)


def _question(arguments: argparse.Namespace, default_preset: str) -> Question:
    schema = (
        arguments.schema and decode_text(read_file(arguments.schema, limits.DOCUMENT_BYTES), arguments.schema.name)[0]
    )
    return Question(
        arguments.prompt,
        Sampling().with_typed(vars(arguments)),
        arguments.system,
        load_preset(arguments.preset or default_preset),
        reasoning=arguments.reasoning,
        schema=None if schema is None else parse_schema(schema),
    )


def _run(arguments: argparse.Namespace, session: _Session) -> int:
    question, watcher = _question(arguments, NO_PRESET), session.watcher
    side = MediaOptions().with_typed(vars(arguments)).max_image_side
    media: list[Part] = [image_from_file(path, side) for path in arguments.image]
    media += [video_from_file(path, path.name, arguments.video_frames, side, watcher) for path in arguments.video]
    media += [clip for path in arguments.audio for clip in audio_from_file(path, watcher)]
    files = [
        DocumentFile(_text(path.name), read_file(path, limits.DOCUMENT_BYTES), arguments.pages, arguments.encoding)
        for path in arguments.file
    ]
    question = replace(
        question, media=[lambda: media], documents=[read_document(file, side, watcher) for file in files]
    )
    if arguments.dry_run:
        request = question.request()
        text = models.preview(session.pipeline, _job(arguments), request, watcher).text
        lines = [line for part in request.parts() for line in _media_lines(part)]
        output, warnings = (
            json.dumps({"prompt": text, "media": lines}) if arguments.json else "\n".join([text, *lines]),
            request.warnings,
        )
    else:
        [(result, _)] = ask(session.pipeline, _job(arguments), [question], watcher)
        whole = {"response": result.response, "reasoning": result.reasoning, "metadata": result.metadata}
        output, warnings = json.dumps(whole, ensure_ascii=False) if arguments.json else result.response, result.warnings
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


def _caption(arguments: argparse.Namespace, session: _Session) -> int:
    question = _question(arguments, NO_PRESET if arguments.prompt.strip() else "caption-detailed")
    options = CaptionOptions(
        arguments.recursive,
        arguments.existing,
        arguments.trigger,
        arguments.prefix,
        arguments.suffix,
        arguments.metadata,
    )
    media = MediaOptions().with_typed(vars(arguments))
    report = Captioner(arguments.folder, question, options, media, session.watcher).run(
        session.pipeline, _job(arguments)
    )
    session.say(str(report))
    return 1 if report.problems else 0


def _list(arguments: argparse.Namespace, session: _Session) -> int:
    sections = {
        "Catalogue": [f"{name:<22}{entry.about}" for name, entry in catalogue().items()],
        f"Downloaded, in {session.home}": [
            f"{model.repository}@{model.commit}  {gib(model.size)}  {', '.join(model.weights) or '(no weights yet)'}"
            for model in models.downloaded(session.home)
        ],
        "Local": list(local_models(session.pipeline.host.folders(load_settings()))),
    }
    session.say("\n\n".join("\n  ".join([f"{title}:", *(lines or ["none"])]) for title, lines in sections.items()))
    return 0


def _pull(arguments: argparse.Namespace, session: _Session) -> int:
    session.say(
        models.pull(session.pipeline, _job(arguments), session.watcher, update=arguments.verb == "update").reference
    )
    return 0


def _verify(arguments: argparse.Namespace, session: _Session) -> int:
    wanted = (
        [reference.repository.lower() for reference in models.hub_references(arguments.model)]
        if arguments.model
        else None
    )
    chosen = [
        model for model in models.downloaded(session.home) if wanted is None or model.repository.lower() in wanted
    ]
    if wanted and not chosen:
        raise ModelError(f"{arguments.model} is not downloaded.")
    damaged = False
    for model in chosen:
        names = verify(model.folder, session.watcher)
        verdict = f"{', '.join(names)} was damaged or missing, and will be downloaded again" if names else "sound"
        session.say(f"{model.repository}@{model.commit}: {verdict}")
        damaged |= bool(names)
    return int(damaged)


def _remove(arguments: argparse.Namespace, session: _Session) -> int:
    for path in models.remove(session.home, arguments.model, session.watcher):
        session.say(f"Removed {path}")
    return 0


def _modal(arguments: argparse.Namespace, session: _Session) -> int:
    if arguments.verb == "deploy":
        modal_commands.agree()
    for line in getattr(modal_commands, arguments.verb)(session.watcher):
        session.say(line)
    return 0


def _modal_warm(arguments: argparse.Namespace, session: _Session) -> int:
    metadata = models.warm_up(session.pipeline, _job(arguments), session.watcher)[0].metadata
    session.say(
        f"{metadata['repository']} is loaded on a {metadata['modal_gpu']}, for {load_settings().modal_idle_seconds} s."
    )
    return 0


def _modal_check(arguments: argparse.Namespace, session: _Session) -> int:
    session.say(
        "This rents a GPU for each engine for a few minutes, and costs money on your Modal account.", aside=True
    )
    if not arguments.yes:
        session.say("Type yes to go on.", aside=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ConsentError("Nothing was run.")
    for line in modal_commands.check(session.pipeline, _job(arguments), session.watcher):
        session.say(line)
    return 0


def _runtime_install(arguments: argparse.Namespace, session: _Session) -> int:
    outcome = session.runtime.install(arguments.backend)
    for problem in outcome.problems:
        session.terminal.warn(problem)
    return _runtime_status(arguments, session)


def _runtime_status(arguments: argparse.Namespace, session: _Session) -> int:
    session.say("\n".join(runtime_state(session.runtime)))
    return 0


def _runtime_remove(arguments: argparse.Namespace, session: _Session) -> int:
    session.say("Removed the fast engine." if session.runtime.remove() else "The fast engine was not installed.")
    return 0


def _doctor(arguments: argparse.Namespace, session: _Session) -> int:
    for line in examine(session.pipeline, Watcher()):
        session.say(line)
    return 0


def main(words: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    arguments = build_parser().parse_args(words)
    session = _Session()
    try:
        return int(arguments.action(arguments, session))
    except LLMError as error:
        session.say(f"Error: {error}", aside=True)
        return 1
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        session.say("Stopped.", aside=True)
        return 130
    finally:
        session.pipeline.manager.unload()
