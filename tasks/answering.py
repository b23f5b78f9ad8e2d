"""The task of answering a question, plainly or under a preset that is no guide."""

import functools
import json
import re
from dataclasses import dataclass, replace

from ..core.events import Answer, Json, Result
from ..core.values import Chat
from ..core.watcher import Watcher
from ..metadata import KEYS
from ..prompts import answer_check
from ..prompts.markers import unwrapped
from ..prompts.presets import NO_PRESET
from ..prompts.prompt_syntax import ended
from ..prompts.protecting import Protected, protect
from ..structured.cut_texts import with_texts_ended
from ..structured.layouts import laid_out
from ..structured.schemas import parse_schema, require_valid
from .asking import Send, Steps, directly
from .question import Question, as_turns
from .retries import Tries
from .tagging.real_tags import NOT_CHECKED, checked

_JSON_KEEPS_NO_WORDS = "keep_words does not apply with a schema."
_FENCED = re.compile(r'[^`{\["]*```\w*\n(.*)```[^`]*', re.DOTALL)
parsed_schema = functools.lru_cache(parse_schema)


@dataclass(frozen=True)
class Answering:
    question: Question
    watcher: Watcher = Watcher()

    def run(self, send: Send = directly) -> Steps[Result]:
        if as_typed := self.without_a_model():
            return as_typed
        return (yield from self.answer_to(self.request(), send))

    def answer_to(self, request: Chat, send: Send = directly) -> Steps[Result]:
        tries = Tries(request, send, is_checked=self.is_checked, may_be_long=self._may_repeat or not self.is_checked)
        result = yield from tries.until_usable(self.finish)
        has_real_tags = self.question.preset.has_real_tags and not self._schema
        return (yield from self._with_real_tags(result)) if has_real_tags else result

    def _with_real_tags(self, result: Result) -> Steps[Result]:
        question = self.question
        if not question.vocabulary:
            return replace(result, metadata={**result.metadata, "report": [NOT_CHECKED]})
        tags = yield from checked(
            [result.response], "\n".join([question.prompt, *question.keep_words]), question.vocabulary
        )
        [text] = tags.texts
        report: list[Json] = ["Tags were checked", *tags.report()]
        return replace(
            result.with_response(self.restored(text) or result.response), metadata={**result.metadata, "report": report}
        )

    def without_a_model(self) -> Result | None:
        return passed_on(self.question, self.protected)

    @property
    def is_checked(self) -> bool:
        """Whether the answer is checked. Without a preset, the user gets what the model said."""
        return self.question.preset.name != NO_PRESET

    @property
    def most_tokens(self) -> int:
        return self.question.sampling.max_new_tokens

    def request(self) -> Chat:
        question = self.question
        preset = question.preset
        if preset.name != NO_PRESET:
            question.require_something_to_work_on(self.protected.plain)
        if question.schema and question.keep_words:
            question = replace(question, warnings=(*question.warnings, _JSON_KEEPS_NO_WORDS))
        examples = [(preset.asking(example.text), example.answer) for example in preset.examples]
        chat = question.chat(
            preset.asking(self.protected.plain, question.has_material),
            system=preset.system,
            examples=as_turns(examples, are_json=bool(preset.answer_schema)) if question.takes_examples else (),
            schema=self._schema,
        )
        return replace(chat, stops_at_loop=self.is_checked and not self._may_repeat)

    def finish(self, result: Result) -> Result:
        """Gives the answer as it flows on. Raises an AnswerError if it must not."""
        answer_check.require_no_stop_at_a_loop(result)
        if self.is_checked or answer_check.has_default_limit(self.question.sampling):
            way_out = "Raise max_new_tokens, or choose another model."
            answer_check.require_whole(result, self.question.sampling, way_out=way_out)
        if not self._schema:
            return self._finished_text(result)
        result = valid_json(result, self._schema, self.question, self.watcher, is_checked=self.is_checked)
        if self.question.schema:
            return result
        return result.with_response(laid_out(result.response, self.question.preset.layout, self.protected.restored))

    def _finished_text(self, result: Result) -> Result:
        tidied = self.question.preset.tidy(unwrapped(result.response) if self.is_checked else result.response)
        text = tidied.text
        if self.is_checked:
            answer_check.require_usable(text, asked=self.question.prompt, may_repeat=self._may_repeat)
        if self.is_checked and answer_check.was_cut_off(result):
            text = ended(text)
        return with_negative_named(result.with_response(self.restored(text)), tidied.negative)

    def restored(self, text: str) -> str:
        is_tags = self.question.preset.output == "tags"
        return self.protected.restored_in_tags(text) if is_tags else self.protected.restored(text)

    @property
    def _schema(self) -> str | None:
        """The schema to follow. The user's own outranks the preset's."""
        of_the_preset = self.question.preset.answer_schema
        return self.question.schema or (parsed_schema(of_the_preset) if of_the_preset else None)

    @property
    def _may_repeat(self) -> bool:
        """Whether the answer may repeat itself, as a copy or a translation does wherever its source does."""
        preset = self.question.preset
        return preset.name != NO_PRESET and preset.output == "text" and not self._schema

    @functools.cached_property
    def protected(self) -> Protected:
        question = self.question
        if question.preset.syntax == "as typed" or question.schema:
            return Protected(question.prompt, (), question.keep_words)
        protected = protect(question.prompt, question.keep_words, with_emphasis=question.preset.output == "tags")
        return protected if question.preset.syntax == "keep" else Protected(protected.plain)


def passed_on(question: Question, protected: Protected) -> Result | None:
    """Passes on an idea of only LoRAs and the like, which leaves a model nothing to write about."""
    if protected.plain.strip() or not protected.phrases or question.has_material or question.history:
        return None
    result = Result(0, (Answer(protected.restored("")),), dict.fromkeys(KEYS))
    return result.with_warning("The idea has no words to write about, so it was passed on as it is.")


def valid_json(result: Result, schema: str, question: Question, watcher: Watcher, *, is_checked: bool) -> Result:
    """Gives the result with bare JSON that fits the schema. Raises an AnswerError if it has none."""
    # A server that applies no schema, as for Ollama's cloud models, leaves the model free to wrap its answer.
    answer = unwrapped(result.response) if is_checked and result.response.startswith("<") else result.response
    if fenced := _FENCED.fullmatch(answer):
        answer = fenced[1].strip()
    require_valid(answer, schema, bool(question.sampling.stop), watcher)
    if is_checked:
        answer_check.require_usable_fields(json.loads(answer), asked=question.prompt)
    text, cut_fields = with_texts_ended(answer, schema)
    result = result.with_response(text)
    if not cut_fields:
        return result
    result = replace(result, metadata={**result.metadata, "finish_reason": "length"})
    return result.with_warning(f"The text of {', '.join(cut_fields)} was cut off at the schema's limit.")


def with_negative_named(result: Result, negative: str) -> Result:
    return result.with_warning(f"A negative prompt was left out: {negative}") if negative else result
