"""The task of revising. The model names the sentences to replace, add or remove, and code applies that."""

import contextlib
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...core.errors import AnswerError, InputError
from ...core.events import Answer, Json, Result
from ...core.values import Chat
from ...metadata import KEYS
from ...prompts import answer_check
from ...prompts.encoder_syntax import WORDLESS
from ...prompts.markers import unwrapped
from ...prompts.presets import Preset
from ...prompts.protecting import Protected, protect, require_idea_size
from ...prompts.quotes import quoted_in
from ...prompts.tidying import tidy
from ...prompts.words import keys_in
from ..asking import Steps
from ..question import Question, as_turns
from ..retries import Tries, reminded
from ..write.dialogue import read
from ..write.layout import lines_in
from ..write.speech import Speakers, readings_of, with_markup, without_markup
from .checking import lack_in, leftovers, taken_out
from .edits import edits_in, scope_in, topic_in
from .guarding import Guard, without_doubles
from .instructions import EDITING, EDITS, LONGER, MEANS, REWRITES, REWRITES_OF_TAGS, REWRITING, SHORTER
from .passages import MAIN, Editable, Edits, Stretch

_LENGTHS = {SHORTER: 0.55, LONGER: 1.6}  # what is asked for, as a share of the words
_TOKENS_A_CHARACTER = 0.7
_SPARE_TOKENS = 200
_THINKING_TOKENS = 2048


@dataclass(frozen=True)
class _Version:
    text: str
    result: Result
    scope: str = ""  # blank for an edit of single sentences
    lack: str = ""  # what to tell the model, if the change was not made
    taken_out: frozenset[str] = frozenset()  # the change's own words that its edits removed


@dataclass(frozen=True)
class Revising:
    question: Question  # its prompt is the one to change
    guide: Preset
    change: str

    def run(self) -> Steps[Result]:
        self._require_usable_input()
        if self._is_only_syntax:
            return self._finished(_Version(self._applied({}), Result(0, (Answer(""),), dict.fromkeys(KEYS))))
        first = yield from self._tried()
        if not first.lack:
            return self._finished((yield from self._without_leftovers(first)))
        second = yield from self._tried(first.scope, reminder=first.lack)
        is_better = not second.lack or first.text == self._prompt.text
        version = yield from self._without_leftovers(second if is_better else first)
        return self._finished(version, is_a_second_try=True)

    def _tried(self, scope: str = "", reminder: str = "") -> Steps[_Version]:
        if not scope:
            result = yield from self._asked(EDITING, EDITS, self._listed(), reminder)
            scope = scope_in(result.response)
            edits = edits_in(result.response, self._prompt)
        if scope:
            result = yield from self._asked(REWRITING, self._rewrites, self._labelled(scope), reminder)
            edits = self._rewritten(self._sections, result.response)
        edits = yield from self._guarded(edits)
        text = self._applied((yield from self._marked_up(edits)))
        lack = yield from lack_in(
            text, edits, self._prompt, change=self.change, scope=scope, topic=topic_in(result.response)
        )
        return _Version(text, result, scope, lack, taken_out=taken_out(edits, self._prompt, self.change))

    def _without_leftovers(self, version: _Version) -> Steps[_Version]:
        """Has the model change, one at a time, the lines that still go against the change."""
        following = replace(self, question=replace(self.question, prompt=version.text))
        prompt = following._prompt
        edits: dict[Stretch, str] = {}
        for unit in (yield from leftovers(prompt, self.change, scope=version.scope, words=version.taken_out)):
            with contextlib.suppress(AnswerError):  # the change itself is made, and must not be lost over this
                asking = f"{MAIN}: {prompt.words_of(unit)}\nChange: {self.change}"
                result = yield from self._asked(REWRITING, self._rewrites, asking)
                edits |= following._rewritten({MAIN: unit}, result.response)
        edits = yield from following._marked_up((yield from following._guarded(edits)))
        return replace(version, text=following._applied(edits)) if edits else version

    def _require_usable_input(self) -> None:
        if not self.question.prompt.strip() or not self.change.strip():
            raise InputError("A revision needs a prompt, and a change to make to it.")
        require_idea_size(self.question.prompt)
        require_idea_size(self.change)

    @functools.cached_property
    def _prompt(self) -> Editable:
        return Editable(self.question.prompt, self.guide)

    @property
    def _rewrites(self) -> tuple[tuple[str, str], ...]:
        """A small model answers in the form of its examples, whatever the prompt's is."""
        return REWRITES_OF_TAGS if self._prompt.as_tags else REWRITES

    @functools.cached_property
    def _typed_syntax(self) -> Protected:
        """The LoRAs and weights that the change brings."""
        protected = protect(self.change)
        return replace(protected, phrases=tuple(one for one in protected.phrases if one.typed not in self._prompt.text))

    @property
    def _is_only_syntax(self) -> bool:
        typed = self._typed_syntax
        weighted = {key for phrase in typed.phrases for key in keys_in(phrase.words)}
        return bool(typed.phrases) and weighted.issuperset(keys_in(typed.plain))

    @functools.cached_property
    def _guard(self) -> Guard:
        return Guard(" ".join(map(self._prompt.shown, self._prompt.sections)), self.change)

    def _listed(self) -> str:
        """Leaves out the LoRAs that the change does not name, since a small model mixes them up."""
        lines = []
        for unit in self._prompt.units:
            line = self._prompt.line_of(unit)
            if not re.fullmatch(WORDLESS, line) or self._guard.names_piece(line):
                lines.append(line if unit.label == MAIN else f"[{unit.label}] {line}")
        return "\n".join([*lines, f"Change: {self.change}"])

    @functools.cached_property
    def _sections(self) -> dict[str, Stretch]:
        """By labels that differ, as those of JSON's lists do not."""
        sections: dict[str, Stretch] = {}
        for number, section in enumerate(self._prompt.sections, 1):
            sections[f"{section.label} {number}" if section.label in sections else section.label] = section
        return sections

    def _labelled(self, scope: str) -> str:
        bare = {label: self._prompt.words_of(one) for label, one in self._sections.items()}
        length = self._length(" ".join(bare.values()), _LENGTHS[scope]) if scope in _LENGTHS else ""
        return "\n".join([*(f"{label}: {text}" for label, text in bare.items()), f"Change: {self.change}{length}"])

    def _length(self, text: str, share: float) -> str:
        """A small model counts sentences far better than words."""
        units = max(round(sum(map(bool, map(self._prompt.words_of, self._prompt.units))) * share), 1)
        kind = ("tag" if self._prompt.as_tags else "sentence") + ("s" if units > 1 else "")
        return f" ({units} {kind}, about {round(len(text.split()) * share)} words)"

    def _asked(self, rules: str, examples: tuple[tuple[str, str], ...], text: str, reminder: str = "") -> Steps[Result]:
        """A first try is greedy, unless the user set a temperature."""
        question = self.question
        tokens = question.sampling.max_new_tokens
        if answer_check.has_default_limit(question.sampling):
            tokens = (
                _SPARE_TOKENS + int(len(text) * _TOKENS_A_CHARACTER) + (_THINKING_TOKENS if question.reasoning else 0)
            )
        is_greedy = "temperature" in question.left_to_the_model and not reminder
        ours = {"temperature": 0.0} if is_greedy else {}
        question = replace(
            question,
            sampling=replace(question.sampling.with_typed(ours), max_new_tokens=tokens),
            left_to_the_model=tuple(name for name in question.left_to_the_model if name not in ours),
            preset=Preset(),
            media=(),
        )
        chat = question.chat(text, system=rules, examples=as_turns(examples))
        request: Chat = replace(chat, guide_messages=len(chat.messages) - 1, stops_at_loop=True)
        return Tries(reminded(request, reminder) if reminder else request).until_usable(self._usable)

    def _usable(self, result: Result) -> Result:
        answer_check.require_no_stop_at_a_loop(result)
        if answer_check.was_cut_off(result):
            raise AnswerError("The revision was cut off before its end. Try again, or put the change in other words.")
        answer = unwrapped(result.response)
        answer_check.require_usable(answer, asked=self._prompt.text, may_repeat=True)
        return result.with_response(answer)

    def _rewritten(self, sections: Mapping[str, Stretch], answer: str) -> dict[Stretch, str]:
        """A section that the model left out stays as it was."""
        edits = {}
        for label, text in reversed(lines_in(answer, [*sections, "Change", MEANS])):
            section = sections.get(label or MAIN)
            if section and section not in edits and (new := tidy(text, as_tags=self._prompt.as_tags).text):
                protected = protect(self._prompt.shown(section), with_emphasis=True)
                edits[section] = protected.restored_in_tags(new) if self._prompt.as_tags else protected.restored(new)
        return edits

    def _guarded(self, edits: Edits) -> Steps[dict[Stretch, str]]:
        guarded = {}
        for stretch, text in edits.items():
            elsewhere = " ".join(other for place, other in edits.items() if place != stretch)
            old = self._prompt.shown(stretch)
            if (new := (yield from self._guard.mended(old, text, elsewhere))) != old:
                guarded[stretch] = new
        return guarded

    def _marked_up(self, edits: Edits) -> Steps[dict[Stretch, str]]:
        """Gives each line its speaker's number and its language again. The model reads only the new lines."""
        template = self.guide.speech
        marked = {stretch: text.strip('"') if stretch.label == "text" else text for stretch, text in edits.items()}
        if not template:
            return marked
        known = readings_of(self._prompt.text, template)
        old_quotes = quoted_in(without_markup(self._prompt.text, template))
        speakers = Speakers.of(known)
        for stretch, text in edits.items():
            new = yield from read(text, [words for words in quoted_in(text) if words not in old_quotes])
            gone = [one for one in readings_of(self._prompt.text_of(stretch), template) if one.words not in text]
            if len(new) == len(gone) == 1 and not speakers.knows(new[0].speaker):
                new = [replace(new[0], number=gone[0].number)]
            marked[stretch] = with_markup(text, template, [*known, *new], speakers)
        return marked

    def _applied(self, edits: Edits) -> str:
        edited = Editable(self._prompt.edited(edits), self.guide)
        lacking = [phrase for phrase in self._typed_syntax.phrases if phrase.typed not in edited.text]
        if lacking or any(words not in edited.text for words in self.question.keep_words):
            main = next((section for section in edited.sections if section.label == MAIN), edited.sections[0])
            whole = Protected("", tuple(lacking), self.question.keep_words).restored(edited.text_of(main))
            edited = Editable(edited.edited({main: whole}), self.guide)
        return without_doubles(self._prompt.text, edited.text)

    def _finished(self, version: _Version, *, is_a_second_try: bool = False) -> Result:
        if version.text == self._prompt.text:
            raise AnswerError("The model left the prompt as it was. Try again, or put the change in other words.")
        how = "The whole prompt was rewritten" if version.scope else "All else is as it was, to the letter"
        report: list[Json] = [f"Changed: {self.change}" + (", after a second try" if is_a_second_try else ""), how]
        result = replace(
            version.result.with_response(version.text), metadata={**version.result.metadata, "report": report}
        )
        return (
            result.with_warning(f"The change may not have been made in full: {self.change}") if version.lack else result
        )
