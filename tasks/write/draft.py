"""A model's answer as labelled lines, and the finished prompt that code makes of them."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...core.events import Result
from ...prompts import answer_check
from ...prompts.cast import Cast
from ...prompts.markers import unwrapped
from ...prompts.prompt_syntax import bare, ended, sentence_spans, spliced, split_tags, without_repeats
from ...prompts.quotes import quoted_in, quotes_in, requoted, with_exact_quotes
from ...prompts.tidying import is_only_a_preamble, tidy
from ...prompts.words import stems_in
from ...structured.layouts import laid_out, text_fields
from . import instructions
from .describing import described, led_by_style, styled, with_the_whole_style, without_hints
from .dialogue import Reading
from .idea import Idea
from .layout import CUT, Line, as_sentence, description_of, lines_in, named_parts, prompt_from
from .pictures import with_tags
from .ratios import ratio_of_an_answer
from .rewriters import bare_json, unpacked
from .speech import Speakers, with_markup
from .strays import before_the_next_turn, without_made_up_labels, without_the_blank_form

NOTHING = "N/A"
_STOPS = tuple(".!?。！？")
_STYLE = "Style"  # the label of a guide's part
# Whatever a model writes behind "N/A", or in brackets behind "None", is a stray.
_NOTHING = re.compile(r"(?:none|na)\W*|(?:n/a\b|none\W*\().*", re.IGNORECASE | re.DOTALL)
_MANNER_BEFORE_THE_WORDS = re.compile(r"\bsays ([^\n\"]{1,60}) those words$")  # as a screenplay's line comes
_COUNT_OF_PEOPLE = re.compile(r"(\d)(wom[ae]n|m[ae]n)")  # no tag, though small models write it


@dataclass(frozen=True)
class Draft:
    idea: Idea
    result: Result
    lines: Sequence[Line]  # of a JSON answer, its texts
    negative: str = ""  # that the model wrote unasked
    ratio: str = ""  # that it chose
    is_json: bool = False
    notes: tuple[str, ...] = ()  # for the report

    @classmethod
    def of(cls, idea: Idea, result: Result) -> "Draft":
        """Raises an AnswerError if the answer cannot be used at all."""
        if idea.brief.mode.answer_schema:
            return cls._of_json(idea, result)
        answer = unwrapped(result.response)
        prompt, chosen_ratio = unpacked(answer) if idea.brief.guide.is_for_a_rewriter else (answer, "")
        if prompt is None:
            return cls._of_json(idea, result.with_response(bare_json(answer)))
        answer, named_ratio = ratio_of_an_answer(prompt, idea.typed)
        answer = before_the_next_turn(ended(answer) if answer_check.was_cut_off(result) else answer, idea.typed)
        labels = (*idea.brief.mode.parts, "Prompt", CUT, *instructions.ECHOES)
        draft = cls(idea, result, *_tidied(lines_in(answer, labels), idea), ratio=chosen_ratio or named_ratio)
        answer_check.require_usable(draft.text, asked=idea.typed, may_repeat=False)
        return draft.with_exact_quotes().with_parts([tag for tag in idea.wordless_tags if tag not in draft.text])

    @classmethod
    def _of_json(cls, idea: Idea, result: Result) -> "Draft":
        lines = [Line("", holder[key]) for holder, key in text_fields(json.loads(result.response))]
        return cls(idea, result, lines, is_json=True).with_exact_quotes()

    @property
    def texts(self) -> list[str]:
        return [line.text for line in self.lines]

    @property
    def text(self) -> str:
        return (", " if self.idea.brief.as_tags else " ").join(self.texts)

    @property
    def cast(self) -> Cast:
        """Has those of the idea, and any other whom the model has named."""
        whole = self.idea.brief.cast
        return whole.narrowed_to("", [*(member.name for member in self.idea.cast.members), *whole.names_in(self.text)])

    def with_texts(self, texts: Sequence[str]) -> "Draft":
        return replace(self, lines=[Line(line.label, text) for line, text in zip(self.lines, texts, strict=True)])

    def with_exact_quotes(self, *, is_final: bool = False) -> "Draft":
        """Takes an unlike quote for a translation at once only if the idea has foreign ones."""
        quotes = self.idea.quotes
        may_be_translated = is_final or not all(map(str.isascii, quotes))
        return self.with_texts(with_exact_quotes(self.texts, quotes, may_be_translated=may_be_translated))

    def with_each_line_once(self) -> "Draft":
        """Takes out the words of a spoken line where the model has it said again."""
        unsaid = Counter(reading.words for reading in self.idea.readings if reading.is_speech)
        texts = []
        for text in self.texts:
            repeats = {}
            for quote in (one for one in quotes_in(text) if one.words in unsaid):
                unsaid[quote.words] -= 1
                if unsaid[quote.words] < 0:
                    repeats[len(text[: quote.start].rstrip(" ,:")), quote.end] = (
                        "." if quote.words.endswith(_STOPS) else ""
                    )
            texts.append(spliced(text, repeats))
        return self.with_texts(texts)

    def in_one_shot(self) -> "Draft":
        return replace(self, lines=[Line("" if label == CUT else label, text) for label, text in self.lines])

    def without_tags(self, unwanted: Sequence[str]) -> "Draft":
        kept = ([bare(tag) for tag in split_tags(text) if bare(tag) not in unwanted] for text in self.texts)
        return self.with_texts([", ".join(tags) for tags in kept])

    def with_parts(self, parts: Sequence[str]) -> "Draft":
        """Adds the user's own words to the line that has most of the idea."""
        if not parts:
            return self
        of_the_idea = set(stems_in(self.idea.plain))
        unnamed = [at for at, line in enumerate(self.lines) if line.label not in named_parts(self.idea.brief)]
        if not unnamed:
            return replace(self, lines=[Line("", ""), *self.lines]).with_parts(parts)
        at = max(unnamed, key=lambda at: len(of_the_idea.intersection(stems_in(self.lines[at].text))))
        there = quoted_in(self.text)
        added = [_without_quotes_of(there, requoted(part, '"')) for part in parts]
        texts = self.texts
        if self.idea.brief.as_tags:
            texts[at] = ", ".join(filter(None, (texts[at], *added)))
        else:
            for part in added:
                place = _place_for(part, texts[at], self.idea.quotes)
                pieces = (texts[at][:place].rstrip(), part, texts[at][place:])
                texts[at] = " ".join(as_sentence(piece, self.idea.keep_words) for piece in pieces if piece)
        return self.with_texts(texts)

    def prompt(self, readings: Sequence[Reading], *, for_an_encoder: bool = True) -> str:
        """Lays the lines out, with the user's syntax back in them, and the generator's markup."""
        brief = self.idea.brief
        protected = self.idea.protected
        texts = [with_tags(text, brief) for text in self.texts] if brief.pictures else self.texts
        if self.is_json:
            document = json.loads(self.result.response)
            for (holder, key), text in zip(text_fields(document), texts, strict=True):
                holder[key] = text
            return laid_out(json.dumps(document), brief.mode.layout, self._as_first_field, self.idea.quotes)
        lines = self.with_texts(self._with_the_casts_style(texts)).lines
        description = description_of(lines, brief)
        description = without_repeats(description) if brief.as_tags else without_hints(description, self.cast)
        is_escaped = brief.as_tags and for_an_encoder
        description = protected.restored_in_tags(description) if is_escaped else protected.restored(description)
        if brief.guide.speech:
            description = with_markup(description, brief.guide.speech, readings, Speakers())
        description = described(description, self.cast, brief.guide)
        return self._in_its_style(description, lambda text: prompt_from(text, lines, brief))

    def _with_the_casts_style(self, texts: Sequence[str]) -> Sequence[str]:
        brief = self.idea.brief
        default = brief.mode.defaults.get(_STYLE, "")
        is_asked_for = set(stems_in(default)).issubset(stems_in(f"{self.idea.plain} {self.idea.in_english}"))
        style = "" if brief.as_tags else self.idea.cast.style
        return with_the_whole_style(texts, style, "" if is_asked_for else default)

    def _as_first_field(self, text: str) -> str:
        return self._in_its_style(described(self.idea.protected.restored(text), self.cast, self.idea.brief.guide))

    def _in_its_style(self, description: str, lay_out: Callable[[str], str] = str) -> str:
        style = self.idea.cast.style
        return styled(lay_out(description), style) or lay_out(led_by_style(description, style, self.idea.brief.guide))


def _tidied(lines: Sequence[Line], idea: Idea) -> tuple[list[Line], str]:
    """Gives the prompt's own lines, each as sentences or tags, and a negative prompt that came with them."""
    brief = idea.brief
    has_parts = any(label in brief.mode.parts for label, _ in lines)
    tidied = []
    negative = ""
    for label, text in map(_without_echo, without_the_blank_form(lines, brief.mode.parts)):
        cleaned = tidy(without_made_up_labels(text, idea.typed) if label else text, as_tags=brief.as_tags)
        negative = negative or cleaned.negative
        is_chatter = not label and has_parts and (cleaned.text.endswith(":") or is_only_a_preamble(cleaned.text))
        if _NOTHING.fullmatch(cleaned.text):
            tidied += [Line(label, NOTHING)] if label in named_parts(brief) else []
        elif cleaned.text and brief.as_tags and not is_chatter:
            tidied.append(Line(label, _COUNT_OF_PEOPLE.sub(_as_a_tag, cleaned.text.rstrip(" ,."))))
        elif cleaned.text and not is_chatter:
            tidied.append(Line(label, as_sentence(cleaned.text, idea.keep_words) if label else cleaned.text))
    return tidied, negative


def _as_a_tag(count: re.Match[str]) -> str:
    return count[1] + ("girl" if count[2].startswith("wo") else "boy") + ("" if count[1] == "1" else "s")


def _without_echo(line: Line) -> Line:
    """Keeps only what the model wrote below a line of ours that it repeated."""
    return Line("", line.text.partition("\n")[2]) if line.label in instructions.ECHOES else line


def _place_for(part: str, text: str, quotes_in_order: Sequence[str]) -> int:
    """A part goes last, but one with a quote goes ahead of the quotes that follow it in the idea."""
    own = quoted_in(part)
    from_its_own_on = list(itertools.dropwhile(lambda words: words not in own, quotes_in_order))
    later = next((quote for quote in quotes_in(text) if quote.words in from_its_own_on), None)
    return max(start for start, _ in sentence_spans(text) if start <= later.start) if later else len(text)


def _without_quotes_of(there: Sequence[str], part: str) -> str:
    """Keeps a line from being said twice."""
    for quote in reversed(quotes_in(part)):
        if quote.words in there:
            part = f"{part[: quote.start].rstrip(' ,:')} those words {part[quote.end :].lstrip(' ,')}"
    return _MANNER_BEFORE_THE_WORDS.sub(r"says those words \1", part.strip())
