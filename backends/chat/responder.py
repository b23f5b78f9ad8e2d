"""Answers one chat on one engine. Reasoning, its budget, stop strings and the context check are the same for all."""

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import replace

from ...core.errors import ContextError, CutOffError, FlawedAnswerError
from ...core.events import Answer, Delta, Event, Json, Progress, Reasoning, Result, ResultPart
from ...core.repetition import before_loop
from ...core.values import Chat, Room, ToolCall
from ...llm_reasoning import THINK, Splitter, reasoning_budget
from ..engine import Abort, ChatEngine, Completion, Usage
from .template import Prompt

_DELTA_SECONDS = 0.1
_HANDOVER_TOKENS = 16
_START_OF_AN_OBJECT = '{"'


class Responder:
    def __init__(
        self, engine: ChatEngine, item: int, request: Chat, emit: Callable[[Event], None], abort: Abort
    ) -> None:
        self._engine = engine
        self._item = item
        self._request = request
        self._emit = emit
        self._abort = abort
        self._form = engine.template.reasoning or THINK
        self._handover = engine.template.thought_form(may_call=bool(request.tools)).handover
        self._call_form = engine.template.call_form if request.tools else None
        self._calls: list[ToolCall] = []
        self._may_think = request.reasoning and engine.template.reasoning is not None
        self._warnings: list[str] = []
        self._before_loop = ""
        self._usages: list[Usage] = []
        self._tokens = 0
        self._reasoning_tokens = 0
        self._answer_shown = 0  # characters
        self._reasoning_shown = 0
        self._shown_at = 0.0
        self._started = time.monotonic()
        self._first_token_at = 0.0

    def respond(self, room: Room) -> Result:
        request = self._request
        sampling = self._request.sampling
        prompt = self._prompt()
        counted = self._engine.count(prompt)
        needed = counted + sampling.max_new_tokens
        if self._may_think:
            needed += _HANDOVER_TOKENS
        if needed > room.item_tokens:
            raise ContextError(f"{counted:,} for the input and {needed - counted:,} for the answer", needed)
        if request.reasoning and not self._may_think:
            self._warnings.append("This model has no reasoning mode, so enable_reasoning changed nothing.")
        unseen_opening = self._engine.template.reasoning is not None and not request.schema
        self._splitter = Splitter(
            self._form, opened=prompt.thought_open, stop=sampling.stop, unseen_opening=unseen_opening
        )
        if self._call_form:
            self._splitter.expect_calls(self._call_form.opening, self._call_form.endings)
        # A schema would forbid a thought, so the answer then gets a second pass with the schema.
        thinks_first = self._may_think and self._engine.continues
        first_schema = None if thinks_first else request.schema
        written = self._run(prompt, first_schema, needed, room)
        if written is not None:
            self._run(prompt.continued(written), request.schema, needed, room)
        self._splitter.finish()
        self._show()
        return self._result()

    def _prompt(self) -> Prompt:
        request = self._request
        template = self._engine.template
        prompt = template.render(
            request.messages, request.reasoning, request.tools, request.rounds, has_a_guide=bool(request.guide_messages)
        )
        return replace(prompt, guide=template.guide_of(request.messages[: request.guide_messages], request.reasoning))

    def _run(self, prompt: Prompt, schema: str | None, needed: int, room: Room) -> str | None:
        """Run one pass of the engine. Returns the text to carry on from if the answer needs a pass of its own."""
        tokens_before = self._tokens
        raw = ""
        tokens_left = self._request.sampling.max_new_tokens - tokens_before
        sampling = replace(self._request.sampling, max_new_tokens=tokens_left)
        completion = Completion(
            prompt=self._with_json_start(prompt, schema),
            sampling=sampling,
            schema=schema,
            tokens=needed,
            room=room,
            abort=self._abort,
            prefilled=self._prefilled,
            waiting_for=self._waiting_for,
            has_a_follow_up=self._request.has_a_follow_up,
        )
        self._usages.append(completion.usage)
        may_hand_over = len(self._usages) == 1 and schema is None and self._engine.continues
        with contextlib.closing(self._engine.complete(completion)) as pieces:
            for piece in pieces:
                self._abort.check()
                self._take(piece.text, tokens=tokens_before + piece.tokens)
                raw += piece.text
                self._calls += piece.calls
                if self._splitter.state == "stopped":
                    completion.usage.finish_reason = "stop"
                    return None
                if self._request.stops_at_loop and (kept := before_loop(self._splitter.answer)):
                    self._before_loop = kept
                    return None
                if may_hand_over and piece.tokens < tokens_left:
                    written = self._hand_over(raw)
                    if written is not None:
                        return written
                if time.monotonic() - self._shown_at > _DELTA_SECONDS:
                    self._show()
        self._abort.check()
        ended_mid_thought = completion.usage.finish_reason == "stop" and self._splitter.state == "thought"
        if may_hand_over and ended_mid_thought and self._tokens < tokens_left:
            return self._close_thought(raw)
        return None

    def _with_json_start(self, prompt: Prompt, schema: str | None) -> Prompt:
        if self._engine.follows_schemas or not schema or json.loads(schema).get("type") != "object":
            return prompt
        self._splitter.feed(_START_OF_AN_OBJECT)
        return prompt.continued(_START_OF_AN_OBJECT)

    def _take(self, text: str, tokens: int) -> None:
        """Sorts new text into thought and answer. `tokens` counts all passes so far."""
        if not self._first_token_at:
            self._first_token_at = time.monotonic()
        self._tokens = tokens
        thought_before = len(self._splitter.reasoning)
        self._splitter.feed(text)
        if self._splitter.state == "thought" or len(self._splitter.reasoning) > thought_before:
            self._reasoning_tokens = tokens

    def _hand_over(self, raw: str) -> str | None:
        """The text that the answer's own pass carries on from, or None while this pass is to go on."""
        splitter = self._splitter
        form = self._form
        request = self._request
        if splitter.state == "thought":
            budget = reasoning_budget(request.sampling) if request.reasoning else 0
            if self._tokens < budget:
                return None
            if budget:
                self._warnings.append(f"Reasoning was ended at its budget of {budget} tokens.")
            return self._close_thought(raw)
        if request.schema and (splitter.reasoned or splitter.state != "start"):
            splitter.begin_answer()
            if splitter.reasoned:
                return raw.partition(form.closing)[0] + form.handover
            return form.answer_header
        return None

    def _close_thought(self, raw: str) -> str:
        self._splitter.feed(self._handover)
        return raw + self._handover

    def _prefilled(self, done: int, total: int) -> None:
        self._emit(Progress("prefill", "", done, total))

    def _waiting_for(self, what: str) -> None:
        self._emit(Progress("wait", what))

    def _show(self) -> None:
        answer = self._splitter.answer
        reasoning = self._splitter.reasoning
        # An answer that turns out to have been a thought is taken back.
        restart = self._answer_shown > 0 and len(reasoning) > self._reasoning_shown
        answer_at = 0 if restart else self._answer_shown
        reasoning_at = 0 if restart else self._reasoning_shown
        self._emit(
            Delta(
                item=self._item,
                text=answer[answer_at:],
                reasoning=reasoning[reasoning_at:],
                tokens=self._tokens,
                restart=restart,
            )
        )
        self._answer_shown = len(answer)
        self._reasoning_shown = len(reasoning)
        self._shown_at = time.monotonic()

    def _result(self) -> Result:
        first = self._usages[0]
        last = self._usages[-1]
        now = time.monotonic()
        answer = (self._before_loop or self._splitter.answer).strip()
        reasoning = self._splitter.reasoning.strip()
        finish_reason = "loop" if self._before_loop else last.finish_reason
        parts = self._parts(answer, reasoning, finish_reason)
        has_reasoning = self._engine.template.reasoning or self._splitter.reasoned
        metadata: dict[str, Json] = {
            **last.details,
            "input_tokens": first.input_tokens,
            "cached_tokens": first.cached_tokens,
            "output_tokens": self._tokens,
            "reasoning_tokens": self._reasoning_tokens,
            "finish_reason": finish_reason,
            "reasoning_parser": self._form.name if has_reasoning else None,
            **self._timings(now),
        }
        warnings = dict.fromkeys([*self._warnings, *first.warnings, *last.warnings])
        return Result(self._item, parts, metadata, tuple(warnings))

    def _parts(self, answer: str, reasoning: str, finish_reason: str) -> tuple[ResultPart, ...]:
        calls = self._calls
        if self._call_form:
            calls = self._call_form.calls_in(self._splitter.calls, self._request.tools)
        if not calls:
            self._check_answer(answer, reasoning, finish_reason)
            return Reasoning(reasoning), Answer(answer)
        if finish_reason == "length":  # half a call may still read as a whole one
            most = self._request.sampling.max_new_tokens
            raise CutOffError(f"A tool call was cut off at max_new_tokens ({most}), and was not run. Raise it.")
        # What a model says before a call is not its answer.
        return Reasoning(f"{reasoning}\n\n{answer}".strip()), *calls

    @property
    def _way_to_less_reasoning(self) -> str:
        if self._request.reasoning:
            return "lower reasoning_budget, or switch enable_reasoning off"
        return "choose another model, since this one reasons although enable_reasoning is off"

    def _check_answer(self, answer: str, reasoning: str, finish_reason: str) -> None:
        """Raises if the answer is of no use, and warns if it is only cut off or empty."""
        limit = f"max_new_tokens ({self._request.sampling.max_new_tokens})"
        if finish_reason == "length":
            if self._splitter.reasoned and not answer:
                raise CutOffError(
                    f"Reasoning used up {limit} before the answer began. "
                    f"Raise max_new_tokens, or {self._way_to_less_reasoning}."
                )
            if self._request.schema:
                raise CutOffError(f"The JSON was cut off at {limit}. Raise it, or bound the schema's lists and texts.")
            self._warnings.append(f"The answer was cut off at {limit}.")
        if not answer and reasoning:
            raise FlawedAnswerError(
                f"The model reasoned but gave no answer. Try another seed, or {self._way_to_less_reasoning}."
            )
        if not answer:
            self._warnings.append("The model gave an empty answer.")

    def _timings(self, now: float) -> dict[str, Json]:
        to_first_token = None
        if self._first_token_at:
            to_first_token = round(self._first_token_at - self._started, 4)
        decoding = now - self._first_token_at
        speed = None
        if self._tokens > 1 and decoding:
            speed = round((self._tokens - 1) / decoding, 2)
        return {
            "generation_seconds": round(now - self._started, 4),
            "time_to_first_token_seconds": to_first_token,
            "tokens_per_second": speed,
        }
