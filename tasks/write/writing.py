"""The task of writing one prompt from one idea."""

import functools
from dataclasses import dataclass, replace

from ...core.errors import AnswerError, ContextError
from ...core.events import Json, Result
from ...core.values import Chat
from ...core.watcher import Watcher
from ...prompts import answer_check
from ...prompts.quotes import quoted_in
from ..answering import parsed_schema, passed_on, valid_json, with_negative_named
from ..asking import Send, Steps, directly
from ..question import Question, as_turns
from ..retries import Tries, reminded
from ..tagging.counting import with_true_counts
from ..tagging.real_tags import NOT_CHECKED, checked
from . import instructions
from .brief import Brief
from .describing import hint_of
from .dialogue import Reading, read
from .draft import Draft
from .idea import Idea
from .parts import Fate
from .ratios import REPORTED
from .review import Review, reviewed
from .songs import song

_NOT_COMPARED = "Not compared with the idea, since there is other material, or max_new_tokens cuts it short"
_THINKING_TOKENS = 2048  # beyond a guide's own
_TOKENS_A_CHARACTER = 0.7  # of the idea, which is written out
_MOST_TOKENS_FOR_THE_IDEA = 4096


@dataclass(frozen=True)
class Writing:
    question: Question  # has the idea, the pictures, the sampling and the words to keep
    brief: Brief
    watcher: Watcher = Watcher()
    readings: tuple[Reading, ...] = ()  # of the idea's quotes, where they are known already

    @classmethod
    def of_preset(cls, question: Question, watcher: Watcher) -> "Writing":
        return cls(question, Brief(question.preset, question.preset.mode), watcher)

    def run(self, send: Send = directly) -> Steps[Result]:
        if not self.brief.guide.lyrics:
            return self._prompt(send)
        return song(
            self.question, self.brief.guide, self.brief.seconds, lambda tags: replace(self, question=tags)._prompt(send)
        )

    def _prompt(self, send: Send) -> Steps[Result]:
        if as_typed := self.without_a_model():
            return as_typed
        idea = yield from self._idea.read()
        request = self._request_for(idea)
        if not self._is_held_to_its_idea:
            return (yield from self._unchecked(idea, request, send))
        first = yield from self._tried(idea, request, send)
        if not first.faults:
            return _finished(first)
        try:
            second = yield from self._tried(first.draft.idea, reminded(request, first.reminder), send)
        except (AnswerError, ContextError):
            second = first
        return _finished(min(second, first, key=lambda review: review.faults), first_complaint=first.complaint)

    def without_a_model(self) -> Result | None:
        return passed_on(self.question, self._idea.protected)

    def request(self) -> Chat:
        return self._request_for(self._idea)

    def answer_to(self, request: Chat) -> Steps[Result]:
        """Writes for a trainer, which reads brackets as they are."""
        draft = yield from Tries(request).until_usable(functools.partial(self._draft, self._idea))
        draft = yield from self._with_real_tags(draft)
        result = draft.result.with_response(draft.prompt((), for_an_encoder=False))
        return replace(result, metadata={**result.metadata, "report": [*draft.notes]})

    @functools.cached_property
    def _idea(self) -> Idea:
        return replace(Idea.of(self.question.prompt, self.brief, self.question.keep_words), readings=self.readings)

    @property
    def _has_other_sources(self) -> bool:
        """A brief's own pictures have their place in its text, and are not such."""
        return not self.brief.pictures and not self.question.takes_examples

    @property
    def _is_held_to_its_idea(self) -> bool:
        """Not where the idea may be about other material, or the user has the answer cut short."""
        sampling = self.question.sampling
        has_a_low_limit = (
            not answer_check.has_default_limit(sampling) and sampling.max_new_tokens < self.brief.mode.tokens
        )
        return not (self._has_other_sources or has_a_low_limit)

    @property
    def _has_a_set_length(self) -> bool:
        """The user's own instructions, or a maker's, may ask for another."""
        return not (self.question.system.strip() or self.brief.guide.has_a_makers_rules)

    @property
    def most_tokens(self) -> int:
        """Gives the guide's own budget, unless the user set a limit."""
        if not answer_check.has_default_limit(self.question.sampling):
            return self.question.sampling.max_new_tokens
        for_the_idea = min(int(len(self.question.prompt) * _TOKENS_A_CHARACTER), _MOST_TOKENS_FOR_THE_IDEA)
        return self.brief.mode.tokens + for_the_idea + (_THINKING_TOKENS if self.question.reasoning else 0)

    def _request_for(self, idea: Idea) -> Chat:
        question = replace(self.question, sampling=replace(self.question.sampling, max_new_tokens=self.most_tokens))
        question.require_something_to_work_on(idea.plain)
        schema = self.brief.mode.answer_schema
        examples = as_turns(instructions.example_turns(self.brief), are_json=bool(schema))
        chat = question.chat(
            instructions.asking_text(
                idea.plain,
                self.brief,
                english=idea.in_english,
                cast=idea.cast,
                has_other_material=self._has_other_material,
            ),
            system=instructions.system_text(self.brief, with_form=not schema),
            examples=() if self._has_other_sources else examples,
            schema=parsed_schema(schema) if schema else None,
        )
        has_only_a_guide = not question.system.strip() and not question.history
        return replace(chat, guide_messages=len(chat.messages) - 1 if has_only_a_guide else 0, stops_at_loop=True)

    @property
    def _has_other_material(self) -> bool:
        return self.question.has_material and not self.brief.pictures

    def _draft(self, idea: Idea, result: Result) -> Draft:
        answer_check.require_no_stop_at_a_loop(result)
        has_run_on = self._has_a_set_length and len(result.response.split()) > self.brief.mode.words[1]
        if not (self._is_held_to_its_idea and has_run_on):  # a second try may mend that
            way_out = "Choose another model, or change the prompt."  # LLM Write Prompt has no max_new_tokens
            answer_check.require_whole(result, self.question.sampling, way_out=way_out)
        if schema := self.brief.mode.answer_schema:
            result = valid_json(result, parsed_schema(schema), self.question, self.watcher, is_checked=True)
        return Draft.of(idea, result)

    def _with_real_tags(self, draft: Draft) -> Steps[Draft]:
        """Comes before the review, which puts back any part of the idea that this has cost."""
        vocabulary = self.question.vocabulary
        if not self.brief.guide.has_real_tags or not vocabulary:
            return replace(draft, notes=(NOT_CHECKED,)) if self.brief.guide.has_real_tags else draft
        idea = draft.idea
        names = [member.name for member in idea.cast.members]
        said = "\n".join([idea.plain, idea.in_english, *idea.keep_words, *names, idea.cast.style])
        tags = yield from checked(draft.texts, said, vocabulary)
        if not self._has_other_sources:
            people = ". ".join([idea.in_english or idea.plain, *map(hint_of, idea.cast.members)])
            tags.lines = yield from with_true_counts(tags.lines, people, idea.parts)
        return replace(draft.with_texts(tags.texts), notes=tuple(tags.report()))

    def _tried(self, idea: Idea, request: Chat, send: Send) -> Steps[Review]:
        draft = yield from Tries(request, send).until_usable(functools.partial(self._draft, idea))
        draft = yield from self._with_real_tags(draft)
        return (yield from reviewed(draft, has_a_set_length=self._has_a_set_length))

    def _unchecked(self, idea: Idea, request: Chat, send: Send) -> Steps[Result]:
        draft = yield from Tries(request, send).until_usable(functools.partial(self._draft, idea))
        draft = yield from self._with_real_tags(draft)
        added = [words for words in quoted_in(draft.text) if words not in idea.quotes and self.brief.guide.speech]
        readings = yield from read(draft.text, added)
        result = draft.result.with_response(draft.prompt([*idea.readings, *readings]))
        report: list[Json] = [_NOT_COMPARED, *draft.notes]
        return with_negative_named(replace(result, metadata={**result.metadata, "report": report}), draft.negative)


def _finished(review: Review, first_complaint: str = "") -> Result:
    """Puts in what is still missing, and reports on each part."""
    draft = (
        review.draft.with_exact_quotes(is_final=bool(review.missing)).with_each_line_once().with_parts(review.missing)
    )
    prompt = draft.prompt(review.readings)
    least, most = draft.idea.brief.mode.words
    exact = [phrase.typed for phrase in draft.idea.protected.phrases]
    ratio = draft.idea.ratio or draft.ratio
    length = f"{len(prompt.split())} words"
    cast = draft.cast
    of_the_cast = [*(member.name for member in cast.members), *(["the style"] if cast.style else [])]
    report: list[Json] = [
        _summary(review) + (", after a second try" if first_complaint else ""),
        *map(str, review.verdicts),
        *map(str, review.readings),
        *draft.notes,
        *draft.idea.brief.footage.notes,
        *([REPORTED + ratio] if ratio else []),
        *([f"Exact: {', '.join(exact)}"] if exact else []),
        *([f"From the cast: {', '.join(of_the_cast) or 'nobody is named'}"] if draft.idea.brief.cast else []),
        *([f"The first try {first_complaint}"] if first_complaint else []),
        length if draft.idea.brief.guide.has_a_makers_rules else f"{length}, where the guide aims at {least} to {most}",
    ]
    result = replace(draft.result.with_response(prompt), metadata={**draft.result.metadata, "report": report})
    if flaws := ", and ".join(flaw.what for flaw in review.flaws if not flaw.is_mended_by_code):
        result = result.with_warning(
            f"After a second try, the model still {flaws}. Try another seed or a larger model."
        )
    return with_negative_named(result, draft.negative)


def _summary(review: Review) -> str:
    unknown = [verdict for verdict in review.verdicts if verdict.fate is Fate.UNKNOWN]
    count = len(review.verdicts)
    kept = f"{count - len(unknown)} of {count} {'part' if count == 1 else 'parts'} kept" if count else "Written"
    return kept + (f", {len(review.missing)} put in as typed" if review.missing else "")
