"""Asks the model about each claim of each caption, and keeps the scores in the record, for Review."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...core.encodings import certain_text
from ...core.errors import AnswerError, ContextError, EngineError, InputError, RemoteError, UnsupportedError
from ...core.events import Event, Outcome, Progress, Result
from ...core.values import Score
from ...core.watcher import Watcher
from ...dataset.items import Item
from ...dataset.picture import Picture
from ...dataset.store import Store
from ...dataset.stored import Stored
from ...pipeline import Pipeline
from ...prompts.criteria import checks_for
from ..asking import Aside, Steps
from ..verify import shares_of_yes, yes_or_no
from .claims import claims_in
from .recipe import Recipe

_SCORES = "scores"  # the kind of mark
_DOUBTFUL_BELOW = 0.1  # a small model is lukewarm about many true details, and all but sure about false ones
_OF_ONE_QUESTION = (AnswerError, ContextError, EngineError, InputError, RemoteError, UnsupportedError)


@dataclass(frozen=True)
class _Scored:
    stamp: str = ""  # the picture's size and time
    model: str = ""
    scores: dict[str, float | None] = field(default_factory=dict)  # None where the model would not say yes or no

    def doubtful(self) -> list[str]:
        return [claim for claim, score in self.scores.items() if score is not None and score < _DOUBTFUL_BELOW]


def doubtful_claims(store: Store, picture: Picture, text: str) -> list[str]:
    """Lists the doubtful claims that the caption still makes."""
    return [claim for claim in _stored(store, picture).doubtful() if claim in text]


def _mark_name(item: Item) -> str:
    """Names the mark that holds the scores. It is not the caption's own name, whose marks go at each edit."""
    return f"claims/{item.caption.name}"


def _stored(store: Store, picture: Picture) -> _Scored:
    mark = store.record(picture.item.caption.parent).marks(_mark_name(picture.item)).get(_SCORES, "{}")
    # A damaged mark is ignored, so the claims are checked again.
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        scored = _Scored(**json.loads(mark))
        scored.doubtful()
        if scored.stamp == picture.stamp:
            return scored
    return _Scored()


@dataclass(frozen=True)
class _Due:
    """A picture whose caption has claims without a score."""

    picture: Picture
    known: dict[str, float | None]
    claims: list[str]
    is_ours: bool

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys(check.question for claim in self.claims for check in checks_for(claim)))


class ClaimCheck:
    def __init__(self, store: Store, recipe: Recipe, watcher: Watcher) -> None:
        self._store = store
        self._recipe = recipe
        self._watcher = watcher
        self._checked_at_once = 0
        self.checked: set[str] = set()  # the items' names
        self.doubtful: set[str] = set()
        self.unchecked: dict[str, str] = {}  # the reason, by each item's name

    def at_once(self, item: Item) -> Steps[None]:
        """Scores a caption that was just saved, while the engine still holds its picture. `run` redoes what fails."""
        for entry in self._survey([item]):
            with contextlib.suppress(*_OF_ONE_QUESTION):
                self._take(entry, (yield Aside(self._score_for(entry))))
                self._checked_at_once += 1

    def run(self, items: Sequence[Item], pipeline: Pipeline) -> None:
        """Scores the claims of the items' captions, except those that this model has scored for the same picture."""
        waiting = sorted(self._survey(items), key=lambda entry: not entry.is_ours)  # a trial is about our captions
        limit = self._recipe.options.limit
        due = waiting[: max(limit - self._checked_at_once, 0)] if limit else waiting
        for entry in waiting[len(due) :]:
            self.unchecked[entry.picture.item.name] = "Set limit to 0 for these."
        sent: list[_Due] = []

        def scores() -> Iterator[Score]:
            for entry in due:
                with self._noting_errors(entry.picture.item):
                    score = self._score_for(entry)
                    sent.append(entry)
                    yield score

        watcher = Watcher(self._pass_on, self._watcher.stopped)
        with contextlib.closing(pipeline.run(self._recipe.job, scores(), watcher, len(due))) as outcomes:
            for count, outcome in enumerate(outcomes, 1):
                self._take(sent[outcome.item], outcome)
                self._watcher.emit(Progress("caption", "checking claims", count, len(due)))

    def _score_for(self, entry: _Due) -> Score:
        return yes_or_no(self._recipe.shown(entry.picture.item, self._watcher), entry.questions)

    def _pass_on(self, event: Event) -> None:
        if not isinstance(event, Outcome):  # the caller would count it as a caption
            self._watcher.emit(event)

    @contextlib.contextmanager
    def _noting_errors(self, item: Item) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.unchecked[item.name] = str(error)

    def _survey(self, items: Sequence[Item]) -> Iterator[_Due]:
        for item in items:
            self._watcher.check()
            with contextlib.suppress(InputError):  # the run has already reported an unusable item
                item.require_usable()
                picture = Picture(item)
                caption = self._store.read(item.caption, picture)
                claims = self._claims_in(caption, item)
                stored = _stored(self._store, picture)
                scores = stored.scores if stored.model == self._recipe.job.model else {}
                known = {claim: scores[claim] for claim in claims if claim in scores}
                if len(known) < len(claims):
                    new = [claim for claim in claims if claim not in known]
                    yield _Due(picture, known, new, is_ours=bool(caption.caption.pieces))
                elif claims:
                    self._count(item, _Scored(scores=known))

    def _claims_in(self, stored: Stored, item: Item) -> list[str]:
        pieces = (*stored.caption.pieces, *stored.caption.merged, self._recipe.blank_piece(item))
        around = [words for piece in pieces for words in (*piece.trigger.split(","), piece.prefix, piece.suffix)]
        return claims_in(certain_text(stored.data) or "", around)

    def _take(self, due: _Due, outcome: Outcome) -> None:
        item = due.picture.item
        if not isinstance(outcome, Result):
            self.unchecked[item.name] = outcome.message
            return
        shares = dict(zip(due.questions, shares_of_yes(outcome.scores), strict=True))
        scores = {claim: _score(claim, shares) for claim in due.claims}
        if all(score is None for score in (*scores.values(), *due.known.values())):
            self.unchecked[item.name] = "The model would answer neither yes nor no. Choose a larger one."
            return
        scored = _Scored(due.picture.stamp, self._recipe.job.model, due.known | scores)
        with self._store.writing_in(item.caption.parent):
            self._store.record(item.caption.parent).mark(_mark_name(item), _SCORES, json.dumps(vars(scored)))
        self._count(item, scored)

    def _count(self, item: Item, scored: _Scored) -> None:
        self.checked.add(item.name)
        self.unchecked.pop(item.name, None)
        if scored.doubtful():
            self.doubtful.add(item.name)


def _score(claim: str, shares: dict[str, float | None]) -> float | None:
    """Scores a claim as LLM Judge does a line."""
    checks = checks_for(claim)
    met = [check.met_by(share) for check in checks if (share := shares[check.question]) is not None]
    return round(min(met), 3) if len(met) == len(checks) else None
