"""Answers one Score. Rendering, the context check and the reading of answers are the same for all engines."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...core.errors import AnswerError, ContextError
from ...core.events import LEAST_TRUSTED, Event, Json, Progress, Result, Scores
from ...core.options import Sampling
from ...core.values import Room, Score
from ..engine import Abort, ChatEngine, Completion, Scoring
from .answers import Weights, weigh

_ONE_TOKEN = Sampling(max_new_tokens=1, temperature=0)
_MOST_UNDECIDED = 0.1  # the most undecided probability, as a share of what was found


@dataclass(frozen=True)
class Scorer:
    engine: ChatEngine
    item: int
    score: Score
    emit: Callable[[Event], None]
    abort: Abort

    def respond(self, room: Room) -> Result:
        started = time.monotonic()
        answers = self.score.answers
        template = self.engine.template
        render = functools.partial(template.render, reasoning=False, has_a_guide=bool(self.score.guide_messages))
        prompts = tuple(map(render, self.score.conversations()))
        counted = max(map(self.engine.count, prompts))
        needed = counted + max(len(answer.encode()) for answer in answers)
        if needed > room.item_tokens:
            raise ContextError(f"{counted:,} for the input and {needed - counted:,} for the answer", needed)
        guide = template.guide_of(self.score.messages[: self.score.guide_messages], reasoning=False)
        completion = Completion(
            prompt=replace(prompts[0], guide=guide),
            sampling=_ONE_TOKEN,
            schema=None,
            tokens=needed,
            room=room,
            abort=self.abort,
            prefilled=self._prefilled,
        )
        weighed = self.engine.score(Scoring(completion, prompts, functools.partial(weigh, answers)))
        self.abort.check()
        for weights in weighed:
            _require_decided(weights, answers)
        usage = completion.usage
        for question, weights in zip(self.score.questions, weighed, strict=True):
            if sum(weights.found) < LEAST_TRUSTED:
                usage.warnings.append(
                    f"The model would hardly give any of these answers, so its score means little: {question}"
                )
        metadata: dict[str, Json] = {
            **usage.details,
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.cached_tokens,
            "output_tokens": 0,
            "generation_seconds": round(time.monotonic() - started, 4),
        }
        scores = Scores(tuple(weights.found for weights in weighed))
        return Result(self.item, (scores,), metadata, tuple(dict.fromkeys(usage.warnings)))

    def _prefilled(self, done: int, total: int) -> None:
        self.emit(Progress("prefill", "", done, total))


def _require_decided(weights: Weights, answers: Sequence[str]) -> None:
    found = sum(weights.found)
    if not found and not weights.undecided:
        raise AnswerError(f"The model would not begin with any of: {', '.join(answers)}. Try a larger model.")
    if weights.undecided > _MOST_UNDECIDED * found:
        raise AnswerError(f"The model's first words do not tell these answers apart: {', '.join(answers)}.")
