"""What a run does about one caption: asks the model, rewrites it from the record, or skips it for a reason."""

import contextlib
import enum
import json
from dataclasses import dataclass, replace

from ...core.errors import InputError
from .caption import CUT_OFF, Caption, Piece
from .recipe import Recipe
from .source import Picture
from .store import Stored
from .text import required_text


class Skip(enum.Enum):
    DONE = "are already done with these settings; to redo them, name them in only, or put * there for all"
    OWN = "have a caption already; to replace it, set existing to overwrite"
    OTHER_SETTINGS = "were captioned with other settings; to redo them, set existing to overwrite"
    OTHER_PICTURE = "have changed since they were captioned; to redo them, set existing to overwrite"
    CORRECTED = "were corrected by hand, and are kept; to redo them, name them in only, or use Review"
    REDONE = "were redone for this list in only already; for another try, change the seed, or use Review"
    CHANGED = "had their caption changed while the run was under way, and that is kept"


@dataclass(frozen=True)
class Case:
    recipe: Recipe
    stored: Stored
    picture: Picture
    wanted: Piece  # what this job would write, but for the answer
    is_marked: bool  # for a redo, in Review

    def decide(self) -> Skip | Caption | None:
        """None asks the model."""
        outcome = None if not self.stored.has_text or self._is_redo_due() else self._unforced()
        if isinstance(outcome, Skip):
            return Skip.REDONE if self.wanted.only else outcome
        if self.recipe.appends:
            self._require_appendable()
        return outcome

    def piece_to_ask_for(self) -> Piece:
        earlier = self._earlier
        redone = (earlier.redone if earlier else 0) + bool(earlier and self.wanted.only)
        return replace(self.wanted, picture=self.picture.digest, stamp=self.picture.stamp, redone=redone)

    def with_piece(self, piece: Piece) -> Caption:
        caption, earlier = self.stored.caption, self._earlier
        is_unchanged_start = not caption.base and caption.pieces[:1] == (earlier,) and self._is_current(earlier)
        only_mends = self.recipe.options.existing == "skip" and earlier in caption.pieces
        if self.recipe.appends or only_mends or is_unchanged_start:
            return caption.with_piece(piece, instead_of=earlier)
        keeps = self.recipe.keeps_appended and not self.recipe.writes_json
        appended = (other for other in caption.pieces if keeps and other.is_appended and other != earlier)
        return Caption(pieces=(piece, *appended))

    @property
    def _earlier(self) -> Piece | None:
        """What this job wrote here before, or else the same question with other settings."""
        caption, wanted = self.stored.caption, self.wanted
        ours = [piece for piece in (*caption.pieces, *caption.merged) if piece.question == wanted.question]
        same_job = [piece for piece in ours if piece.job == wanted.job]
        return next(iter(same_job or [piece for piece in ours if piece.is_appended == wanted.is_appended]), None)

    def _is_current(self, piece: Piece | None) -> bool:
        wanted = self.wanted
        return piece is not None and (piece.job, piece.hints) == (wanted.job, wanted.hints) and self.picture.gave(piece)

    def _is_redo_due(self) -> bool:
        """`only` stays in its widget, so it must not undo a later correction, or start afresh after a Stop."""
        earlier = self._earlier
        if not self.wanted.only:
            return False
        if self.is_marked or not earlier or earlier.only != self.wanted.only:
            return True
        is_the_same_try = earlier.seed == self.wanted.seed and self._is_current(earlier)
        return earlier in self.stored.caption.pieces and not is_the_same_try

    def _unforced(self) -> Skip | Caption | None:
        caption, earlier, wanted = self.stored.caption, self._earlier, self.wanted
        is_current = self._is_current(earlier)
        if self.recipe.appends and earlier in caption.merged:
            return Skip.CORRECTED if caption.is_corrected else Skip.DONE
        if not self.recipe.appends and caption.is_corrected:
            return Skip.CORRECTED
        if earlier and is_current and earlier.flaw == CUT_OFF and earlier.token_limit < wanted.token_limit:
            return None
        if self.recipe.options.existing == "skip":
            return self._reason_to_leave()
        if not earlier or not is_current:
            return None
        if earlier in caption.merged:
            return Skip.DONE
        dressed = {name: getattr(wanted, name) for name in ("trigger", "prefix", "suffix", "is_appended")}
        rewritten = self.with_piece(replace(earlier, **dressed))
        return Skip.DONE if rewritten.text == caption.text else rewritten

    def _reason_to_leave(self) -> Skip:
        caption, earlier, wanted = self.stored.caption, self._earlier, self.wanted
        if not (ours := (*caption.pieces, *caption.merged)):
            return Skip.OWN
        if not any(map(self.picture.gave, ours)):
            return Skip.OTHER_PICTURE
        around = [(piece.trigger, piece.prefix, piece.suffix) for piece in (wanted, earlier or wanted)]
        return Skip.DONE if self._is_current(earlier) and around[0] == around[1] else Skip.OTHER_SETTINGS

    def _require_appendable(self) -> None:
        text, name = required_text(self.stored.data, self.stored.path.name), self.stored.path.name
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(json.loads(text), dict | list):
                raise InputError(f"{name} holds JSON, which appending would spoil. Give this run another extension.")
