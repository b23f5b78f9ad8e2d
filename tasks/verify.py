"""Yes-or-no questions, answered by the model's probabilities, or in words where an engine gives none."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..core.encodings import encodable
from ..core.errors import AnswerError, ContextError, RemoteError, UnsupportedError
from ..core.events import LEAST_TRUSTED, Scores
from ..core.options import Sampling
from ..core.values import Chat, Message, Part, Score, Text
from ..prompts.criteria import ANSWERS
from ..prompts.words import keys_in
from .asking import Aside, Steps
from .question import History, as_turns

ABOUT_A_FILM = "You help to prepare a film. Answer yes or no."  # the rules for questions on a cast and its shots
_IN_WORDS = Sampling(max_new_tokens=8, temperature=0)
_UNANSWERED = (AnswerError, ContextError, RemoteError, UnsupportedError)


def yes_or_no(shown: Sequence[Part], questions: Sequence[str], earlier: History = ()) -> Score:
    """Builds the operation that asks each question after what is shown. `earlier` must hold none of the user's text."""
    messages = (*earlier, Message("user", tuple(shown)))
    return Score(
        messages=messages, questions=tuple(map(encodable, questions)), answers=ANSWERS, guide_messages=len(earlier)
    )


def worked_examples(rules: str, examples: Iterable[tuple[str, str]]) -> History:
    """Makes the turns that come before a question, from questions with their answers."""
    return (Message("system", (Text(rules),)), *as_turns(examples))


def in_turn(examples: Mapping[str, Mapping[str, str]], opening: str, question: str) -> Iterator[tuple[str, str]]:
    """Lays out several questions about each text, with their answers. The text comes once, before the first."""
    for text, answers in examples.items():
        for at, (subject, answer) in enumerate(answers.items()):
            yield ("" if at else opening.format(text)) + question.format(subject), answer


def shares_of_yes(scores: Scores) -> list[float | None]:
    """Returns each question's probability of yes, or None where the model would say neither yes nor no."""
    return [yes / (yes + no) if yes + no >= LEAST_TRUSTED else None for yes, no in scores.probabilities]


def chances_of_yes(text: str, questions: Sequence[str], earlier: History = ()) -> Steps[list[float | None]]:
    """Asks about a text. A question that gets no answer is None, since a check must not cost the work it checks."""
    if not questions:
        return []
    score = yes_or_no([Text(encodable(text))] if text else [], questions, earlier)
    try:
        return shares_of_yes((yield Aside(score)).scores)
    except UnsupportedError:
        chances = []
        for conversation in score.conversations():
            chances.append((yield from _in_words(conversation)))
        return chances
    except _UNANSWERED:
        return [None] * len(questions)


def _in_words(conversation: History) -> Steps[float | None]:
    answer = yield from aside(Chat(messages=conversation, sampling=_IN_WORDS))
    return {"yes": 1.0, "no": 0.0}.get(next(iter(keys_in(answer)), ""))


def aside(request: Chat) -> Steps[str]:
    """Asks for a text that only serves a task. It is blank if the model gives none."""
    with contextlib.suppress(AnswerError, ContextError):
        return (yield Aside(request)).response
    return ""


def numbered_lines(answer: str, count: int) -> list[str]:
    """Reads the lines of an answer that are numbered from 1 to `count`. One that it lacks is blank."""
    lines = dict(reversed(re.findall(r"^\W*(\d+)[.:)] *(.+)", answer, re.MULTILINE)))
    return [lines.get(str(number), "") for number in range(1, count + 1)]
