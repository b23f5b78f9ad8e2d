"""Captions a dataset folder: a `.txt` beside each file as it finishes, so that a stopped run carries on."""

import contextlib
import functools
import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core import limits
from ...core.checks import require_choice
from ...core.encodings import decode_text
from ...core.errors import AnswerError, InputError, StorageError
from ...core.events import Outcome, Progress, Result, Warned
from ...core.options import MediaOptions
from ...core.storage import write_atomically
from ...core.values import Chat, Job, Part
from ...core.watcher import Watcher
from ...media.files import read_file
from ...media.images import IMAGE_SUFFIXES, image_from_file
from ...media.video import VIDEO_SUFFIXES, video_from_file
from ...pipeline import Pipeline
from ..generate import Question
from .old_journal import Journal

EXISTING = ("skip", "overwrite", "append")
_MOST_LISTED = 200


@dataclass(frozen=True)
class CaptionOptions:
    recursive: bool = False
    existing: str = "skip"
    trigger: str = ""
    prefix: str = ""
    suffix: str = ""
    write_metadata: bool = False

    def __post_init__(self) -> None:
        require_choice("existing", self.existing, EXISTING)

    def caption(self, answer: str, earlier: str = "") -> str:
        """On one line, since trainers read only the first or take each as a caption of its own."""
        text = " ".join(" ".join([self.prefix, answer, self.suffix]).split()).replace(" ,", ",")
        if earlier:
            text = earlier + (" " if earlier.endswith((".", ",", "!", "?")) else ", ") + text
        trigger = self.trigger.strip().rstrip(",")
        return f"{trigger}, {text}" if trigger and text.partition(",")[0] != trigger else text


@dataclass
class Report:
    folder: Path
    written: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    worth_retrying: bool = False  # the engine or the disk failed, rather than a file
    cut_off: list[str] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    seconds: float = 0

    def __str__(self) -> str:
        lines = [
            f"Captioned {self.written}, skipped {self.skipped}, failed {len(self.problems)} "
            f"in {self.folder} ({_duration(self.seconds)}).",
            *self.notes,
            *_listed(self.problems),
            *_listed([f"{name}: its caption was cut off at max_new_tokens." for name in self.cut_off]),
            *(f"Warning ({count}×): {warning}" for warning, count in self.warnings.most_common(10)),
        ]
        return "\n".join(lines).encode("utf-8", "replace").decode()


def _listed(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LISTED else [*lines[:_MOST_LISTED], f"… and {len(lines) - _MOST_LISTED} more."]


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def dataset_files(folder: Path, recursive: bool) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found = []
    for parent, folders, names in os.walk(folder):  # it does not follow links to folders
        folders[:] = sorted(name for name in folders if recursive and not name.startswith(".") and name != "__MACOSX")
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES]
    return found


@dataclass
class Captioner:
    folder: Path
    question: Question
    options: CaptionOptions
    media: MediaOptions
    watcher: Watcher
    allowed: Sequence[Path] | None = None  # where a link may lead; None for anywhere

    def run(self, pipeline: Pipeline, job: Job) -> Report:
        started, self._report = time.monotonic(), Report(self.folder)
        files = dataset_files(self.folder, self.options.recursive)
        if not files:
            raise InputError(
                f"{self.folder} has no images or videos."
                + ("" if self.options.recursive else " For its subfolders, switch recursive on.")
            )
        with Journal.open(self.folder, repr((job.model, self.question, self.options)), self.watcher) as self._journal:
            pending = list(self._pending(files))
            sent: list[Path] = []
            with contextlib.closing(pipeline.run(job, self._requests(pending, sent), self.watcher)) as outcomes:
                first_at = 0.0
                for count, outcome in enumerate(outcomes):
                    with self._reported(sent[outcome.item]):
                        self._write(sent[outcome.item], outcome)
                    first_at, left = first_at or time.monotonic(), len(pending) - count - 1
                    rate = (time.monotonic() - first_at + _generating(outcome)) / (count + 1)
                    self.watcher.emit(
                        Progress("caption", f"about {_duration(rate * left)} left", count + 1, len(pending))
                    )
            if not self._report.problems:  # otherwise the next run is for the files that failed
                self._journal.finish()
            if self.options.write_metadata:
                self._write_metadata(files)
        self._report.notes += self._left_out(files)
        self._report.seconds = time.monotonic() - started
        return self._report

    def _left_out(self, files: list[Path]) -> Iterator[str]:
        if self._report.skipped and self.options.existing == "skip":
            yield "The skipped files have a caption already. To replace it, set existing to overwrite."
        if not self.options.recursive and (more := len(dataset_files(self.folder, True)) - len(files)):
            yield f"Subfolders hold {more} more. For those, switch recursive on."

    def _pending(self, files: list[Path]) -> Iterator[Path]:
        def caption_key(path: Path) -> str:
            return str(path.with_suffix("")).casefold()  # the dataset may move to a disk that ignores case

        owners: dict[str, Path] = {}
        for path in files:
            with self._reported(path):
                if (owner := owners.setdefault(caption_key(path), path)) != path:
                    raise InputError(f"it would share {path.stem}.txt with {owner.name}. Rename one of them.")
                self._require_inside(path)
                self._require_inside(caption := path.with_suffix(".txt"))
                has_caption = _has_text(caption)
                if (has_caption and self.options.existing == "skip") or self._journal.has(caption):
                    self._report.skipped += 1
                else:
                    yield path

    def _require_inside(self, path: Path) -> None:
        if (
            self.allowed is not None
            and path.is_symlink()
            and not any(path.resolve().is_relative_to(root.resolve()) for root in self.allowed)
        ):
            raise InputError(f"{path.name} is a link to a place outside the allowed folders.")

    def _requests(self, paths: list[Path], sent: list[Path]) -> Iterator[Chat]:
        for path in paths:
            self.watcher.check()
            with self._reported(path):
                request = replace(self.question, media=[functools.partial(self._read, path)]).request()
                sent.append(path)
                yield request

    def _read(self, path: Path) -> list[Part]:
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return [video_from_file(path, path.name, self.media.video_frames, self.media.max_image_side, self.watcher)]
        return [image_from_file(path, self.media.max_image_side)]

    def _write(self, path: Path, outcome: Outcome) -> None:
        if not isinstance(outcome, Result):
            raise AnswerError(outcome.message)
        if not (answer := self.question.finish(outcome).response):
            raise AnswerError("the model gave an empty answer.")
        target = path.with_suffix(".txt")
        earlier = self._existing(target) if self.options.existing == "append" else ""
        data = self.options.caption(answer, earlier).encode("utf-8", "replace")
        if self.options.existing != "skip":
            self._journal.note(target, data)
        elif _has_text(target):  # written by hand while we worked
            self._report.skipped += 1
            return
        write_atomically(target, data)
        self._report.written += 1
        self._report.warnings.update(outcome.warnings)
        if outcome.metadata["finish_reason"] == "length":
            self._report.cut_off.append(path.relative_to(self.folder).as_posix())

    def _existing(self, caption: Path) -> str:
        return (
            decode_text(read_file(caption, limits.DOCUMENT_BYTES), caption.name)[0].strip() if caption.exists() else ""
        )

    def _write_metadata(self, files: list[Path]) -> None:
        """In the form of Hugging Face's image folders. Other columns of an existing file are kept."""
        path, rows = self.folder / "metadata.jsonl", dict[str, dict[str, object]]()
        with self._reported(path):
            self._require_inside(path)
            try:
                rows = {
                    row["file_name"]: row
                    for row in map(json.loads, filter(str.strip, self._existing(path).split("\n")))
                }
            except (ValueError, KeyError, TypeError) as error:
                raise InputError("it is in a form of its own, and was left as it is.") from error
            owners = {file.with_suffix(".txt"): file for file in reversed(files)}
            for caption, file in reversed(owners.items()):
                with contextlib.suppress(InputError):
                    self._require_inside(caption)
                    if text := self._existing(caption):
                        name = file.relative_to(self.folder).as_posix()
                        rows[name] = {"file_name": name, **rows.get(name, {}), "text": text}
            lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows.values())
            write_atomically(path, lines.encode("utf-8", "replace"))

    @contextlib.contextmanager
    def _reported(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, AnswerError, StorageError) as error:
            name, reason = path.relative_to(self.folder).as_posix(), str(error)
            named = reason.startswith(f"{path.name} ")
            self._report.problems.append(name + reason.removeprefix(path.name) if named else f"{name}: {reason}")
            self._report.worth_retrying |= not isinstance(error, InputError)
            self.watcher.emit(Warned(self._report.problems[-1].encode("utf-8", "replace").decode()))


def _has_text(caption: Path) -> bool:
    return caption.is_file() and bool(read_file(caption, limits.DOCUMENT_BYTES).strip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe"))


def _generating(outcome: Outcome) -> float:
    seconds = outcome.metadata.get("generation_seconds") if isinstance(outcome, Result) else None
    return seconds if isinstance(seconds, float) else 0.0
