"""One run over a raw folder: measure, find duplicates, ask the model if there are criteria, and perhaps move."""

import collections
import contextlib
import functools
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ...core.errors import AnswerError, InputError, StorageError
from ...core.events import Progress
from ...core.options import MediaOptions
from ...core.values import Job
from ...core.watcher import Watcher
from ...dataset.items import Item, LeftOut
from ...dataset.picture import Picture
from ...dataset.report_lines import left_out_lines, problem_line
from ...dataset.store import Store
from ...media.images import reduced_picture
from ...media.likeness import CLOSE_SIDE, Miniature, leaders_of
from ...media.sharpness import JUDGED_SIDE, blur_of
from ...pipeline import Pipeline
from ..generate.items import image_parts
from ..judge import verdicts_as_they_come
from .findings import Finding, Findings, Rules
from .moving import Rejects
from .options import SortOptions
from .sort_report import SortReport
from .verdicts import current, is_blurry, is_sorted, verdicts_of

_READERS = 4  # threads, each of which holds a whole picture
_SAVED_TOGETHER = 16
_COMPARISON = "close-"  # the start of a group's name; a group without it was found by miniatures alone


@dataclass(frozen=True)
class Sorting:
    job: Job
    criteria: Sequence[str] = ()
    options: SortOptions = SortOptions()
    media: MediaOptions = MediaOptions()


class Sorter:
    def __init__(self, store: Store, sorting: Sorting, watcher: Watcher) -> None:
        self._store = store
        self._sorting = sorting
        self._watcher = watcher
        self._report = SortReport(store.dataset.folder)
        options = sorting.options
        self._rules = Rules(
            criteria=[*sorting.criteria],
            threshold=options.threshold,
            duplicates=options.duplicates,
            blurry=options.blurry,
        )

    def run(self, pipeline: Pipeline) -> SortReport:
        started = time.monotonic()
        report = self._report
        rejects = Rejects(self._store)
        if self._sorting.options.apply:
            rejects.require_allowed()
        with self._store.running():
            images = self._images()
            self._findings = Findings.stored(self._store)
            self._findings.rules = self._rules
            self._measure(images)
            self._judge(current(self._findings, images), pipeline)
            report.verdicts = verdicts_of(current(self._findings, images), self._rules)
            if self._sorting.options.apply:
                report.moved = rejects.take([verdict for verdict in report.verdicts if verdict.is_dropped])
        report.seconds = time.monotonic() - started
        return report

    def _images(self) -> list[Item]:
        dataset = self._store.dataset
        items = dataset.items()
        self._report.notes += left_out_lines(dataset.left_out())
        self._report.videos = [item.name for item in items if item.is_video]
        if not items:
            advice = "" if dataset.recursive else " For its subfolders, switch recursive on."
            raise InputError("\n".join([f"{dataset.folder} has no images.{advice}", *self._report.notes]))
        if aids := [item.name for item in items if not item.is_video and not is_sorted(item)]:
            self._report.notes += left_out_lines({LeftOut.AID: aids})
        return list(filter(is_sorted, items))

    def _measure(self, images: list[Item]) -> None:
        """Measures new images and groups duplicates. A new image is compared with all others, so then all are read."""
        known = current(self._findings, images)
        miniatures = dict(self._looked_at([item for item in images if item not in known]))
        runs = {finding.group.partition(" ")[0] for finding in known.values()}
        if not miniatures and len(runs) < 2 and all(run.startswith(_COMPARISON) for run in runs):
            return self._save([])
        miniatures |= self._looked_at(list(known), known)
        by_name = self._findings.by_name
        largest_first = sorted(miniatures, key=lambda item: -by_name[item.name].width * by_name[item.name].height)
        run = _COMPARISON + uuid.uuid4().hex[:8]
        self._watcher.emit(Progress("survey", "which are the same"))
        read = functools.lru_cache(_READERS)(lambda at: reduced_picture(largest_first[at].path, CLOSE_SIDE)[0])
        leaders = leaders_of([miniatures[item] for item in largest_first], read, self._watcher)
        for item, leader in zip(largest_first, leaders, strict=True):
            self._findings.change(item.name, group=f"{run} {leader}")
        self._save([item.name for item in miniatures])

    def _looked_at(self, items: list[Item], known: Collection[Item] = ()) -> Iterator[tuple[Item, Miniature]]:
        for count, (item, looking) in enumerate(_read_ahead(items, needs_measuring=not known)):
            self._watcher.check()
            self._watcher.emit(Progress("sort", "", count, len(items)))
            try:
                finding, miniature = looking.result()
            except InputError as error:
                self._report.problems.append(problem_line(item.name, error))
                self._findings.by_name.pop(item.name, None)
                continue
            if not known:
                self._findings.by_name[item.name] = _with_what_holds(finding, self._findings.by_name.get(item.name))
            yield item, miniature

    def _judge(self, findings: dict[Item, Finding], pipeline: Pipeline) -> None:
        """Has the model score the images that need it. Scores are saved as they come, so a stopped run carries on."""
        model = self._sorting.job.model
        due = [item for item, finding in findings.items() if self._needs_judging(finding)]
        side = self._sorting.media.max_image_side
        images = [(item.name, functools.partial(image_parts, item.path, side)) for item in due]
        judged = verdicts_as_they_come(pipeline, self._sorting.job, images, self._rules.criteria, self._watcher)
        unsaved: list[str] = []
        with contextlib.closing(judged), contextlib.ExitStack() as at_the_end:
            at_the_end.callback(self._save, unsaved)
            for count, (at, verdict) in enumerate(judged, 1):
                item = due[at]
                earlier = findings[item].scores if findings[item].model == model else {}
                if isinstance(verdict, Exception):
                    self._report.problems.append(problem_line(item.name, verdict))
                    self._report.worth_retrying |= not isinstance(verdict, InputError | AnswerError)
                scores = earlier if isinstance(verdict, Exception) else earlier | verdict.lines
                self._findings.change(item.name, model=model, scores=scores)
                unsaved.append(item.name)
                if len(unsaved) == _SAVED_TOGETHER:
                    self._save(unsaved)
                self._watcher.emit(Progress("caption", "judging", count, len(due)))

    def _needs_judging(self, finding: Finding) -> bool:
        scores = finding.scores if finding.model == self._sorting.job.model else {}
        is_out_already = is_blurry(finding, self._rules) or bool(finding.ruling)
        return not is_out_already and any(line not in scores for line in self._rules.criteria)

    def _save(self, names: list[str]) -> None:
        """Saves the named findings. Unless files are to move, a folder that cannot be written still gets its report."""
        try:
            self._findings.save(names)
        except StorageError as error:
            if self._sorting.options.apply:
                raise
            self._report.unsaved = str(error.__cause__ or error)
        names.clear()


def _with_what_holds(new: Finding, old: Finding | None) -> Finding:
    """Keeps an old finding for the same measurements, since a copy of a folder has new times and the same pictures."""
    measured = {"width", "height", "size", "blur"}
    if old and old.model_dump(include=measured) == new.model_dump(include=measured):
        return old.model_copy(update={"stamp": new.stamp, "group": ""})
    return new


_Looking = Future[tuple[Finding, Miniature]]


def _read_ahead(items: Sequence[Item], needs_measuring: bool) -> Iterator[tuple[Item, _Looking]]:
    under_way: collections.deque[tuple[Item, _Looking]] = collections.deque()
    with ThreadPoolExecutor(_READERS, "resident-llm-sort") as readers:
        for item in items:
            under_way.append((item, readers.submit(_look_at, item, needs_measuring)))
            if len(under_way) > _READERS:
                yield under_way.popleft()
        yield from under_way


def _look_at(item: Item, needs_measuring: bool) -> tuple[Finding, Miniature]:
    item.dataset.require_inside(item.path)
    stamp = Picture(item).stamp
    picture, (width, height) = reduced_picture(item.path, JUDGED_SIDE)
    blur = round(blur_of(picture), 2) if needs_measuring else 0.0
    finding = Finding(stamp=stamp, width=width, height=height, size=int(stamp.split()[0]), blur=blur)
    return finding, Miniature.of(picture)
