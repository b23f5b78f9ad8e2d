"""Fills in the sampling that the user left open, once it is known which model and engine will answer.

A penalty that we choose must never count the prompt: it would push the model away from the user's own words.
"""

from dataclasses import replace

from ..core.options import Sampling
from ..core.values import Chat, Operation
from ..llm_profiles import catalogue, catalogue_name_of
from ..models.recommended import PENALTIES, Figures
from .sizing import Choice

_MOST_FREQUENCY_PENALTY = 2


def with_own_sampling(choice: Choice, operation: Operation) -> Operation:
    if not isinstance(operation, Chat):
        return operation
    return _with_loop_penalty(choice, _with_recommended(choice, operation))


def recommended(choice: Choice, reasoning: bool) -> tuple[Figures, str]:
    """Return the sampling figures that the model's makers recommend, and where they come from."""
    name = catalogue_name_of(choice.profile.snapshot.repository)
    entry = catalogue()[name] if name else None
    if not entry or not entry.sampling:
        return dict(choice.profile.sampling), "model files"
    # The files hold one set of figures. Makers who want another for reasoning say so only in prose.
    if reasoning and entry.reasoning_sampling:
        return dict(entry.reasoning_sampling), "catalogue"
    return dict(entry.sampling), "catalogue"


def _with_recommended(choice: Choice, chat: Chat) -> Chat:
    if not chat.left_to_the_model:
        return chat
    figures, source = recommended(choice, chat.reasoning)
    names = set(chat.left_to_the_model) & figures.keys()
    if "penalties" not in choice.engine.abilities:
        names.discard("min_p")
    if chat.schema or not chat.sampling.temperature:  # JSON repeats itself, and 0 means the likeliest word
        names -= set(PENALTIES)
    left_off = (names & set(PENALTIES)) - _usable_penalties(choice)
    taken = {name: figures[name] for name in names - left_off}
    # Makers recommend a penalty for a model that tends to loop, so without it the answer is watched instead.
    needs_watching = any(figures[name] != getattr(Sampling, name) for name in left_off)
    return replace(
        chat,
        sampling=chat.sampling.with_typed(taken),
        left_to_the_model=(),
        sampling_source=source if taken else "",
        stops_at_loop=chat.stops_at_loop or needs_watching,
    )


def _with_loop_penalty(choice: Choice, chat: Chat) -> Chat:
    if not chat.loop_penalty or "frequency_penalty" not in _usable_penalties(choice):
        return chat
    raised = max(chat.sampling.frequency_penalty, 0) + chat.loop_penalty
    sampling = replace(chat.sampling, frequency_penalty=min(raised, _MOST_FREQUENCY_PENALTY))
    return replace(chat, sampling=sampling, loop_penalty=0.0)


def _usable_penalties(choice: Choice) -> frozenset[str]:
    if choice.speculative == "mtp" and not choice.engine.drafts_with_penalties:
        return frozenset()
    return choice.engine.answer_only_penalties
