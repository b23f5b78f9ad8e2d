"""One run over a dataset. Each caption is saved as it finishes, so that a stopped run carries on."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...core.errors import AnswerError, InputError, LLMError, StorageError
from ...core.events import Outcome, Progress, Result, Warned
from ...core.watcher import Watcher
from ...dataset import metadata_file
from ...dataset.controls import Controls
from ...dataset.items import Dataset, Item, select
from ...dataset.moves import follow_moves
from ...dataset.parts import AVOIDED, WITHOUT_SPEECH, Caption, Piece
from ...dataset.picture import Picture
from ...dataset.record import RecordError
from ...dataset.report_lines import duration, left_out_lines, named
from ...dataset.store import FAILED, TO_REDO, ChangedError, MovedError, Store, redo_mark
from ...dataset.text import digest, fingerprint
from ...dataset.versions import REDO, RUN
from ...pipeline import Pipeline
from ...prompts.presets import NO_PRESET
from ..asking import Steps, outcomes
from ..speech.hearing import Hearing
from ..tagging.tagger import Tagger
from ..tagging.vocabulary import with_vocabulary
from .claim_check import ClaimCheck
from .decision import Case, Rewrite, Skip
from .finishing import Finishing
from .hints import hints_for
from .listening import VideoSounds
from .old_journal import OldJournal
from .purpose import Purpose
from .recipe import Material, Recipe
from .report import Report
from .tagging import square_of, tags_for

_MOST_FAILED_SAVES = 3  # the failed saves in a row that end a run


@dataclass(frozen=True)
class _Asked:
    """An item whose request is with the model."""

    item: Item
    case: Case
    piece: Piece
    purpose: Purpose


class Captioner:
    def __init__(self, dataset: Dataset, recipe: Recipe, watcher: Watcher) -> None:
        self._dataset = dataset
        self._recipe = recipe
        self._watcher = watcher
        self._store = Store(dataset, watcher)
        self._total = self._handled = self._answered = self._failed_saves = 0
        self._first_at = 0.0
        self._tagger: Tagger | None = None
        self._tags: dict[Item, str | LLMError] = {}  # a tagger's tags for each item, to fill {tags}
        self._claim_check = ClaimCheck(self._store, recipe, watcher) if recipe.checks_claims else None
        self.report = Report(dataset.output)  # kept up to date, so that it is true also after a Stop or an error

    def run(self, pipeline: Pipeline) -> Report:
        started = time.monotonic()
        try:
            with self._store, self._store.running():
                items = self._items()
                self._pair(items)
                follow_moves(self._store)
                self._step = self._store.new_step(REDO if self._recipe.options.only.strip() else RUN, self._title())
                chosen = self._chosen(items)
                try:
                    self._caption(self._survey(chosen), pipeline)
                finally:
                    self.report.notes += metadata_file.follow(self._store)
                finishing = Finishing(
                    self._store, self._recipe, self._step, self.report, self._watcher, self._claim_check
                )
                finishing.run(items, chosen, pipeline)
            self.report.is_finished = True
        finally:
            self.report.seconds = time.monotonic() - started
        return self.report

    def _title(self) -> str:
        """Names the step by its preset. The record keeps the title, so it holds nothing of the prompt."""
        preset = self._recipe.question.preset.name
        return f"with {preset}" if preset not in ("", NO_PRESET) else ""

    def _items(self) -> list[Item]:
        dataset = self._dataset
        items = self._dataset.items()
        self.report.left_out = dataset.left_out()
        if not items:
            advice = "" if dataset.recursive else " For its subfolders, switch recursive on."
            lines = [f"{dataset.folder} has no images or videos.{advice}", *left_out_lines(self.report.left_out)]
            raise InputError("\n".join(lines))
        more = 0 if dataset.recursive else len(replace(dataset, recursive=True).items()) - len(items)
        if more:
            self.report.notes.append(f"Subfolders hold {more} more. For those, switch recursive on.")
        return items

    def _pair(self, items: list[Item]) -> None:
        self._controls = Controls(self._dataset, items)
        if unpaired := self._controls.unpaired:
            self.report.notes.append(
                f"Control images with no picture of their name ({len(unpaired)}): {named(unpaired)}."
            )

    def _chosen(self, items: list[Item]) -> list[Item]:
        only = self._recipe.options.only
        if not only.strip():
            return items
        chosen, unmatched = select([item.name for item in items], only)
        if not chosen:
            raise InputError(
                f"No file of {self._dataset.folder} matches only: {named(unmatched)}. Leave it blank for all."
            )
        if unmatched:
            self.report.notes.append(f"Nothing matches {named(unmatched)}.")
        if len(chosen) < len(items):
            self.report.notes.append(f"only left out the other {len(items) - len(chosen)}.")
        return [item for item in items if item.name in chosen]

    def _survey(self, chosen: list[Item]) -> dict[Item, str]:
        """Returns the items that have work to be done, each with its caption's fingerprint."""
        journal = OldJournal(self._dataset.folder, self._recipe)
        due = {}
        for count, item in enumerate(chosen):
            self._watcher.check()
            self._watcher.emit(Progress("survey", f"{count} of {len(chosen)} files"))
            with self.report.about(item.name, self._watcher), self._in_place(item):
                item.require_usable()
                case = self._case(item)[0]
                if journal.has(case.stored):
                    case = self._adopted(item, case)
                decision = case.decide()
                if isinstance(decision, Skip):
                    self._skip(item, decision)
                else:
                    due[item] = fingerprint(case.stored.data)
        journal.remove_if_taken_over()
        if journal.is_of_other_settings and due and self._recipe.appends:
            self._warn("An earlier version left a run unfinished here, with other settings. What it appended stays.")
        self.report.waiting = dict.fromkeys(item.name for item in due)
        return due

    def _case(self, item: Item) -> tuple[Case, dict[str, str], str | None]:
        picture = Picture(item)
        stored = self._store.read(item.caption, picture)
        hints, warning = hints_for(picture, self._recipe.hints_from_files, self._store)
        if controls := self._controls.required_for(item):
            hints["controls"] = " ".join(Picture(control).digest for control in controls)
        wanted = replace(self._recipe.blank_piece(item), hints=digest(hints))
        marks_for_this_run = (redo_mark(stored.data), redo_mark(stored.data, wanted.only))
        is_marked = bool(wanted.only) and self._store.marks(item).get(TO_REDO) in marks_for_this_run
        return (
            Case(recipe=self._recipe, stored=stored, picture=picture, wanted=wanted, is_marked=is_marked),
            hints,
            warning,
        )

    def _adopted(self, item: Item, case: Case) -> Case:
        caption = case.stored.caption
        if not any(piece.job == case.wanted.job for piece in (*caption.merged, *caption.pieces)):
            self._store.adopt(case.stored, replace(caption, merged=(*caption.merged, case.piece_to_ask_for())))
        return self._case(item)[0]

    def _caption(self, due: dict[Item, str], pipeline: Pipeline) -> None:
        self._total = min(len(due), self._recipe.options.limit or len(due))
        one_of_each_folder = {item.caption.parent: item for item in list(due)[: self._total]}
        for item in one_of_each_folder.values():
            self._store.require_writable(item)
        hearing = Hearing(pipeline, self._recipe.job, self._recipe.options.speech_model, self._watcher)
        self._video_sounds = VideoSounds(hearing, needs_the_words="speech" in self._recipe.placeholders)
        self._listen(list(due)[: self._total])
        if self._total:
            self._prepare_tags(list(due)[: self._total], pipeline)
        asked: dict[int, _Asked] = {}
        if self._total:  # a whole batch is read before the first caption comes
            self._watcher.emit(Progress("caption", "starting", 0, self._total))
        ended = outcomes(
            pipeline=pipeline,
            job=self._tagger.job if self._tagger and self._recipe.tags_alone else self._recipe.job,
            tasks=self._requests(due, asked),
            watcher=self._watcher,
            expected=self._total,
        )
        with contextlib.closing(ended):
            for outcome in ended:
                if entry := asked.pop(outcome.item, None):
                    self._settle(entry, outcome)
                elif not isinstance(outcome, Result):  # settling it has met a fault of the whole run
                    raise outcome.error()

    def _settle(self, entry: _Asked, outcome: Outcome) -> None:
        self._answered += 1
        self._first_at = self._first_at or time.monotonic() - _generating(outcome)
        with self._working_on(entry.item):
            self._save_answer(entry, outcome)
        self._done(entry.item)

    def _with_its_claims(self, task: Steps[Result], asked: dict[int, _Asked], number: int) -> Steps[Result]:
        """Saves the caption first, so that a Stop during its check loses nothing."""
        result = yield from task
        if self._claim_check and not self._recipe.tags_alone:
            entry = asked.pop(number)
            self._settle(entry, result)
            yield from self._claim_check.at_once(entry.item)
        return result

    def _prepare_tags(self, due: list[Item], pipeline: Pipeline) -> None:
        recipe = self._recipe
        self._recipe = replace(recipe, question=with_vocabulary(pipeline, recipe.question, self._watcher))
        if recipe.options.tagging:
            self._tagger = Tagger.of(pipeline, recipe.job, recipe.options.tagging, self._watcher)
        if self._tagger and not recipe.tags_alone:
            self._tags = tags_for(pipeline, self._tagger, due, self._watcher)

    def _listen(self, due: list[Item]) -> None:
        if self._recipe.question.preset.listens or self._recipe.tags_alone:
            return
        self._video_sounds.listen_to([item for item in due if item.is_video])
        self.report.warnings.update(self._video_sounds.warnings)
        self.report.worth_retrying |= self._video_sounds.is_worth_another_try
        if soundless := self._video_sounds.soundless:
            self.report.notes.append(
                f"Have no sound, so only their frames count ({len(soundless)}): {named(soundless)}."
            )

    def _requests(self, due: dict[Item, str], asked: dict[int, _Asked]) -> Iterator[Steps[Result]]:
        sent = 0
        for taken, (item, surveyed) in enumerate(due.items()):
            if taken == self._total:
                return
            self._watcher.check()
            prepared = None
            problems = len(self.report.problems)
            with self._working_on(item):
                prepared = self._prepare(item, surveyed)
            # A failed file takes no place in a trial.
            if len(self.report.problems) > problems and self._can_take_one_more(due):
                self._total = min(self._total + 1, len(due))
            if prepared:
                asked[sent], request = prepared
                self._watcher.emit(Progress("file", item.name, sent))
                yield self._with_its_claims(request, asked, sent)
                sent += 1
            else:
                self._done(item)

    def _can_take_one_more(self, due: dict[Item, str]) -> bool:
        """Tells whether the next item can join a trial. It is too late to listen to a video, or to tag a picture."""
        return not self._tags and not any(item.is_video for item in itertools.islice(due, self._total, self._total + 1))

    def _prepare(self, item: Item, surveyed: str) -> tuple[_Asked, Steps[Result]] | None:
        """Returns the task that captions an item, or deals with one that needs no model and returns None."""
        case, hints, warning = self._case(item)
        if fingerprint(case.stored.data) != surveyed:
            raise ChangedError
        decision = case.decide()
        if isinstance(decision, Skip):
            self._skip(item, decision)
        elif isinstance(decision, Rewrite):
            self._save(item, case, decision.caption)
        elif case.lacks_its_speech and self._video_sounds.sound_of(item).is_worth_another_try and not case.wanted.only:
            self._skip(item, Skip.STILL_UNHEARD)
        else:
            self.report.warnings.update([warning] if warning else [])
            piece = case.piece_to_ask_for()
            sound = self._video_sounds.sound_of(item)
            asked = _Asked(item, case, piece, self._recipe.purpose(sound))
            if self._tagger and self._recipe.tags_alone:
                square = square_of(item, self._watcher)
                return asked, self._tagger.tagging(lambda: square)
            material = Material(item, hints | self._tags_as_a_hint(asked), self._controls.of(item), sound)
            return asked, self._recipe.task(material, piece, self._watcher).run()
        return None

    def _tags_as_a_hint(self, asked: _Asked) -> dict[str, str]:
        tags = self._tags.get(asked.item)
        if isinstance(tags, LLMError):
            raise tags if isinstance(tags, InputError) else AnswerError(str(tags))
        return {} if tags is None else {"tags": asked.purpose.without_avoided_tags(tags)}

    def _save_answer(self, asked: _Asked, outcome: Outcome) -> None:
        if not isinstance(outcome, Result):
            raise AnswerError(outcome.message)
        piece = self._recipe.answered(asked.piece, outcome, asked.purpose)
        if self._video_sounds.sound_of(asked.item).is_worth_another_try:
            piece = replace(piece, flaw=WITHOUT_SPEECH)
        self._save(asked.item, asked.case, asked.case.with_piece(piece))
        self.report.warnings.update(outcome.warnings)
        self.report.note_tags(outcome.metadata.get("report"))
        for flaw in filter(None, (piece.flaw, piece.avoided and AVOIDED)):
            self.report.flaws.setdefault(flaw, []).append(asked.item.name)

    def _save(self, item: Item, case: Case, caption: Caption) -> None:
        self._store.make_folder_for(item)
        if Picture(item).stamp != case.picture.stamp:
            raise ChangedError
        self._store.write(case.stored, caption, self._step)
        self._failed_saves = 0
        self.report.last = item.name
        self.report.written += 1

    def _skip(self, item: Item, reason: Skip) -> None:
        self.report.skips.setdefault(reason, []).append(item.name)

    @contextlib.contextmanager
    def _working_on(self, item: Item) -> Iterator[None]:
        """Reports a fault of this file, and lets the run go on. A fault of the disk ends the run."""
        try:
            with self._in_place(item):
                yield
        except ChangedError:
            self._skip(item, Skip.CHANGED)
            self.report.worth_retrying = True
        except (RecordError, MovedError):
            raise
        except StorageError as error:
            self._failed_saves += 1
            self._store.require_writable(item)
            if self._failed_saves == _MOST_FAILED_SAVES:
                raise
            self._fail(item, error)
        except (InputError, AnswerError) as error:
            self._fail(item, error)

    @contextlib.contextmanager
    def _in_place(self, item: Item) -> Iterator[None]:
        """Reports a renamed folder as the cause of an error, since every file of that folder would fail."""
        try:
            yield
        except (InputError, StorageError):
            self._store.require_in_place(item)
            raise

    def _done(self, item: Item) -> None:
        del self.report.waiting[item.name]
        self._handled += 1
        rate = (time.monotonic() - self._first_at) / self._answered if self._answered else 0
        detail = f"last {item.name}"
        if rate:
            detail = f"about {duration(rate * (self._total - self._handled))} left, {detail}"
        self._watcher.emit(Progress("caption", detail, self._handled, self._total))

    def _fail(self, item: Item, error: Exception) -> None:
        self._store.mark(item, FAILED, str(error))
        self.report.add_problem(item.name, error, self._watcher)

    def _warn(self, warning: str) -> None:
        self.report.notes.append(warning)
        self._watcher.emit(Warned(warning))


def _generating(outcome: Outcome) -> float:
    seconds = outcome.metadata.get("generation_seconds") if isinstance(outcome, Result) else None
    return seconds if isinstance(seconds, float) else 0.0
