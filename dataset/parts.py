"""What a caption is made of: a person's text, and a piece for each job that wrote to it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..prompts.prompt_syntax import bare, is_tag_list, split_tags, tag_key, without_tags
from .phrases import pattern_for
from .text import digest

CUT_OFF = "cut off"
LOOPING = "looping"
MADE_UP_SPEECH = "made-up speech"
WITHOUT_SPEECH = "speech not heard"
AVOIDED = "avoided word"


@dataclass(frozen=True)
class Piece:
    """What one job wrote into a caption. The record stores the fields by name, so a new one needs a default."""

    question: str  # a digest of what was asked
    job: str  # a digest of the question, the model, and the settings that shape an answer
    picture: str = ""  # a digest of the picture's bytes
    stamp: str = ""  # the picture's size and time, which spare us reading it again
    hints: str = ""  # a digest of what stood for the placeholders
    answer: str = ""
    is_tags: bool = False
    is_appended: bool = False
    trigger: str = ""
    prefix: str = ""
    suffix: str = ""
    flaw: str = ""
    token_limit: int = 0
    seed: int = 0
    only: str = ""  # a digest of the list in `only` that had the piece redone
    redone: int = 0  # how often the piece was redone
    dressed_as: str = ""  # the `affix_digest` that its job gave it, where the affixes have been changed since
    names_its_trigger: bool = False  # whether the answer has the trigger as its subject
    avoided: str = ""  # the words to avoid that the answer still has, a line each

    @property
    def text(self) -> str:
        suffix = self.suffix if self.suffix.startswith((",", ".")) else f" {self.suffix}"
        if _ends_with(self.answer, self.suffix):
            suffix = ""
        return f"{self.prefix} {_after(self.prefix, self.answer)}{suffix}".strip()

    @property
    def affix_digest(self) -> str:
        """A digest of the trigger, prefix and suffix that its job put around the answer."""
        return self.dressed_as or digest(self.trigger, self.prefix, self.suffix)

    def with_affixes_of(self, other: "Piece") -> "Piece":
        return replace(self._with_trigger(other.trigger), prefix=other.prefix, suffix=other.suffix, dressed_as="")

    def _with_trigger(self, trigger: str) -> "Piece":
        answer = self.answer
        if self.names_its_trigger and name_in(self.trigger) and name_in(trigger):
            answer = pattern_for(name_in(self.trigger)).sub(lambda found: name_in(trigger), answer, count=1)
        return replace(self, trigger=trigger, answer=answer)

    def following(self, old: "Piece", new: "Piece") -> "Piece":
        """Takes over a change of trigger from another job's piece, if both had the same one."""
        if not (self.trigger and self.trigger == old.trigger and new.trigger):
            return self
        if new.trigger == self.trigger:
            return self
        return replace(self._with_trigger(new.trigger), dressed_as=self.affix_digest)

    def reworded(self, reword: Callable[[str], str]) -> "Piece":
        """Rewords each part with the separator that joins it to the next, since the replaced words may include that."""
        return replace(
            self,
            trigger=reword(f"{self.trigger}, ").strip(", "),
            prefix=reword(f"{self.prefix} ").strip(),
            answer=reword(self.answer).strip(),
            suffix=reword(f" {self.suffix}").strip(),
            dressed_as=self.affix_digest,
        )


@dataclass(frozen=True)
class Caption:
    base: str = ""  # a person's text, which is never taken apart
    pieces: tuple[Piece, ...] = ()  # what our jobs wrote, after the base
    merged: tuple[Piece, ...] = ()  # earlier pieces that are now somewhere in the base
    is_corrected: bool = False

    @property
    def text(self) -> str:
        """The whole caption. Each line gets all the pieces, since trainers read only the first line, or any one."""
        if not self.pieces:
            return self.base
        return "\n".join(self._completed(line) for line in _lines(self.base))

    def _completed(self, line: str) -> str:
        text = line
        for piece in self.pieces:
            text = _joined(text, piece)
        triggers = (piece.trigger.strip(", ") for piece in self.pieces)
        # A trigger stays where a person has put it, as in "photo of ohwx".
        tags = split_tags(", ".join(trigger for trigger in triggers if not _has_words(line, trigger)))
        sentences = " ".join(piece.answer for piece in self.pieces if piece.names_its_trigger)
        return with_trigger(text, "".join(tag for tag in tags if not pattern_for(bare(tag)).search(sentences)))

    def avoided_in(self, text: str) -> list[str]:
        """Lists the words that the caption's jobs were to avoid, and that the text still has."""
        words = (words for piece in (*self.merged, *self.pieces) for words in piece.avoided.splitlines())
        return [each for each in dict.fromkeys(words) if pattern_for(each).search(text)]

    @property
    def flaws(self) -> list[str]:
        still_ending_so = [piece for piece in self.merged if self.base.endswith(piece.text[-20:])]
        return [piece.flaw for piece in (*still_ending_so, *self.pieces) if piece.flaw]

    def corrected_to(self, text: str) -> "Caption":
        ours = (*self.merged, *self.pieces)
        return Caption(text, (), ours, is_corrected=bool(ours))

    def reworded(self, reword: Callable[[str], str]) -> "Caption":
        """Rewords the base and each piece. Each word keeps its author, so this does not count as a correction."""
        return replace(
            self,
            base=reword(self.base).strip(),
            pieces=tuple(piece.reworded(reword) for piece in self.pieces),
            merged=tuple(piece.reworded(reword) for piece in self.merged),
        )

    def with_trigger(self, trigger: str) -> "Caption":
        """Puts the trigger in the place of one that a job gave it, and otherwise in front."""
        if self.pieces:
            given = (piece.with_affixes_of(replace(piece, trigger=trigger)) for piece in self.pieces)
            return replace(self, pieces=tuple(given))
        base = self.base
        for old in {name_in(piece.trigger) for piece in self.merged} - {""}:
            base = pattern_for(old).sub(lambda _: name_in(trigger), base, count=1)
        lines = (with_trigger(line, trigger) if lacks_trigger(line, trigger) else line for line in _lines(base))
        return replace(self, base="\n".join(lines))

    def with_piece(self, new: Piece, instead_of: Piece | None) -> "Caption":
        if instead_of in self.pieces:
            new = replace(new, is_appended=instead_of.is_appended)
            pieces = (new if piece == instead_of else piece.following(instead_of, new) for piece in self.pieces)
            return replace(self, pieces=tuple(pieces))
        base = self.base
        if instead_of:
            base = "\n".join(_without_ending(line, instead_of) for line in base.splitlines())
        merged = tuple(piece for piece in self.merged if piece != instead_of)
        return replace(self, base=base, pieces=(*self.pieces, new), merged=merged)


def name_in(trigger: str) -> str:
    """Returns the trigger's first tag, which is the one that can stand in a sentence."""
    return next(filter(None, map(bare, split_tags(trigger))), "")


def lacks_trigger(text: str, trigger: str) -> bool:
    """Tells whether a text needs the trigger put in front. JSON never does, since that would spoil it."""
    name = name_in(trigger)
    return bool(name and text) and not text.startswith(("{", "[")) and not pattern_for(name).search(text)


def _lines(base: str) -> list[str]:
    """Splits a person's text into its captions, one a line. With a single tag on each line, it is one caption."""
    lines = [line.strip() for line in base.splitlines() if line.strip()]
    tags = [line.rstrip(",") for line in lines]
    has_one_on_each = all(len(split_tags(tag)) == 1 and not tag.endswith((".", "!", "?", "。")) for tag in tags)
    if len(lines) > 1 and has_one_on_each and is_tag_list(", ".join(tags)):
        return [", ".join(tags)]
    return lines or [""]


def _without_ending(line: str, piece: Piece) -> str:
    """Removes our earlier words, but only if they still end the line, so that no words of a person's go with them."""
    ours = piece.text if line.endswith(piece.text) else f" {piece.answer}".rstrip()
    return line.removesuffix(ours).rstrip(", ")


def _after(prefix: str, answer: str) -> str:
    """Fits the answer to follow the prefix, which the model may have begun with too."""
    words = prefix.strip(",.: ")
    if not words:
        return answer
    answer = re.sub(rf"^{re.escape(words)}(?![\w'’-])[,.:\s]*(?=\S)", "", answer, flags=re.IGNORECASE)
    if prefix[-1].isalpha():  # the prefix has begun a sentence
        return re.sub(r"^(?:A|An|The)(?= )", lambda article: article[0].lower(), answer)
    return answer


def _ends_with(answer: str, suffix: str) -> bool:
    words = suffix.strip(",. ")
    return bool(words and re.search(rf"(?<![\w-]){re.escape(words)}\.?$", answer, re.IGNORECASE))


def _joined(earlier: str, piece: Piece) -> str:
    """Appends a piece to the earlier text, without what that already has."""
    prefix, suffix = (
        "" if _has_words(earlier, words.strip(",. ")) else words for words in (piece.prefix, piece.suffix)
    )
    text = replace(piece, prefix=prefix, suffix=suffix).text
    known = _phrases(earlier)
    if not earlier:
        return text
    if piece.is_tags or is_tag_list(text):
        text = without_tags(text, known)
    if _phrases(text) <= known:
        return earlier
    return earlier + (" " if earlier.endswith((".", ",", "!", "?")) else ", ") + text


def _has_words(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(words)}(?![\w'’-])", text))


def _phrases(text: str) -> set[str]:
    return {tag_key(tag) for sentence in re.split(r"[.!?]\s+|\n", text) for tag in split_tags(sentence)} - {""}


def with_trigger(text: str, trigger: str) -> str:
    """Starts the text with each of the trigger's tags, once, and spelt as the trigger has it."""
    tags = list({tag_key(tag): bare(tag) for tag in split_tags(trigger) if bare(tag)}.values())
    if not tags:
        return text
    runs_on = False  # as in "ohwx woman standing", where a comma would break the phrase
    for tag in tags:
        lead = re.match(rf"{re.escape(tag)}(?:(\s*[,.](?:\s+|$)|,|$)|\s+)", text, re.IGNORECASE)
        text, runs_on = (text[lead.end() :], lead[1] is None) if lead else (text, False)
    rest = without_tags(text, set(map(tag_key, tags)))
    if not rest:
        return ", ".join(tags)
    return ", ".join(tags) + (" " if runs_on else ", ") + rest
