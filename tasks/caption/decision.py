"""What a run does about one caption: asks the model, rewrites it from the record, or skips it for a reason.

A file with no caption gets one. `skip` leaves all others. `overwrite` and `append` leave what this job has done for
this picture, and what a person has corrected. A file that `only` names is redone whatever it holds, once.
"""

import contextlib
import enum
import json
from dataclasses import dataclass, replace

from ...core.errors import InputError
from ...dataset.parts import CUT_OFF, WITHOUT_SPEECH, Caption, Piece
from ...dataset.picture import Picture
from ...dataset.stored import Stored
from ...dataset.text import required_text
from .recipe import Recipe


class Skip(enum.Enum):
    DONE = "are already done with these settings; to redo them, type their names in the input called only, or * for all"
    OWN = "have a caption already; to replace it, set existing to overwrite"
    OTHER_SETTINGS = "were captioned with other settings; to redo them, set existing to overwrite"
    OTHER_PICTURE = "have changed since they were captioned; to redo them, set existing to overwrite"
    CORRECTED = (
        "were corrected by hand, and are kept; to redo them, type their names in the input called only, or use Review"
    )
    REDONE = "were redone for this list in only already; for another try, change the seed, or use Review"
    STILL_UNHEARD = "have a caption without their speech, and wait until the speech model runs"
    CHANGED = "were changed while the run was under way, and are kept; run again to caption them"


@dataclass(frozen=True)
class AskTheModel:
    pass


@dataclass(frozen=True)
class Rewrite:
    """A decision to keep the answer, and change only the words around it."""

    caption: Caption


Decision = Skip | AskTheModel | Rewrite


@dataclass(frozen=True)
class Case:
    """One caption as it is stored, beside what this job would write there."""

    recipe: Recipe
    stored: Stored
    picture: Picture
    wanted: Piece  # what this job would write, but for the answer
    is_marked: bool  # whether Review has marked the caption for a redo

    def decide(self) -> Decision:
        is_due = not self.stored.has_text or self._is_redo_due() or self.lacks_its_speech
        decision = AskTheModel() if is_due else self._unforced()
        if isinstance(decision, Skip):
            return Skip.REDONE if self.wanted.only else decision
        if self.recipe.appends:
            self._require_appendable()
        return decision

    def piece_to_ask_for(self) -> Piece:
        earlier = self._earlier
        redone = (earlier.redone if earlier else 0) + bool(earlier and self.wanted.only)
        return replace(self.wanted, picture=self.picture.digest, stamp=self.picture.stamp, redone=redone)

    def with_piece(self, piece: Piece) -> Caption:
        caption = self.stored.caption
        earlier = self._earlier
        is_unchanged_start = not caption.base and caption.pieces[:1] == (earlier,) and self._is_current(earlier)
        only_mends = self.recipe.options.existing == "skip" and earlier in caption.pieces
        if self.recipe.appends or only_mends or is_unchanged_start:
            return caption.with_piece(piece, instead_of=earlier)
        keeps = self.recipe.keeps_appended and not self.recipe.writes_json
        appended = (other for other in caption.pieces if keeps and other.is_appended and other != earlier)
        return Caption(pieces=(piece, *appended))

    @property
    def lacks_its_speech(self) -> bool:
        """Whether this job's caption was written while Whisper failed."""
        earlier = self._earlier
        return earlier is not None and earlier.flaw == WITHOUT_SPEECH and earlier in self.stored.caption.pieces

    @property
    def _earlier(self) -> Piece | None:
        """The piece that this job wrote here before, or else one for the same question with other settings."""
        caption = self.stored.caption
        wanted = self.wanted
        ours = [piece for piece in (*caption.pieces, *caption.merged) if piece.question == wanted.question]
        same_job = [piece for piece in ours if piece.job == wanted.job]
        return next(iter(same_job or [piece for piece in ours if piece.is_appended == wanted.is_appended]), None)

    def _is_current(self, piece: Piece | None) -> bool:
        wanted = self.wanted
        return (
            piece is not None
            and (piece.job, piece.hints) == (wanted.job, wanted.hints)
            and self.picture.is_source_of(piece)
        )

    def _is_redo_due(self) -> bool:
        """Tells whether `only` calls for a redo.

        The list stays in its widget, so it must not undo a later correction, or start afresh after a Stop.
        """
        earlier = self._earlier
        if not self.wanted.only:
            return False
        if self.is_marked or not earlier or earlier.only != self.wanted.only:
            return True
        is_the_same_try = earlier.seed == self.wanted.seed and self._is_current(earlier)
        return earlier in self.stored.caption.pieces and not is_the_same_try

    def _unforced(self) -> Decision:
        caption = self.stored.caption
        earlier = self._earlier
        if self.recipe.appends and earlier in caption.merged:
            return Skip.CORRECTED if caption.is_corrected else Skip.DONE
        if not self.recipe.appends and caption.is_corrected:
            return Skip.CORRECTED
        if not earlier or not self._is_current(earlier):
            return self._reason_to_leave() if self.recipe.options.existing == "skip" else AskTheModel()
        if earlier.flaw == CUT_OFF and earlier.token_limit < self.wanted.token_limit:
            return AskTheModel()
        if self.recipe.options.existing == "skip":
            return Skip.DONE if earlier.affix_digest == self.wanted.affix_digest else Skip.OTHER_SETTINGS
        return self._with_new_affixes(earlier)

    def _with_new_affixes(self, earlier: Piece) -> Decision:
        """Keeps this job's answer, and rewrites the caption if its trigger, prefix or suffix has changed."""
        caption = self.stored.caption
        if earlier in caption.merged:
            return Skip.DONE
        updated = earlier if earlier.affix_digest == self.wanted.affix_digest else earlier.with_affixes_of(self.wanted)
        rewritten = self.with_piece(replace(updated, is_appended=self.wanted.is_appended))
        return Skip.DONE if rewritten.text == caption.text else Rewrite(rewritten)

    def _reason_to_leave(self) -> Skip:
        """Gives the reason to skip a caption that is not this job's work on this picture."""
        ours = (*self.stored.caption.pieces, *self.stored.caption.merged)
        if not ours:
            return Skip.OWN
        return Skip.OTHER_SETTINGS if any(map(self.picture.is_source_of, ours)) else Skip.OTHER_PICTURE

    def _require_appendable(self) -> None:
        text = required_text(self.stored.data, self.stored.path.name)
        name = self.stored.path.name
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(json.loads(text), dict | list):
                raise InputError(f"{name} holds JSON, which appending would spoil. Give this run another extension.")
