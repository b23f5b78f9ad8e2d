"""Fills in the sampling that the user left open, once it is known which model and engine will answer."""

from dataclasses import replace

from ..core.recommended import PENALTIES
from ..core.values import Chat, Operation
from ..llm_profiles import catalogue, catalogue_name_of
from .sizing import Choice


def with_own_sampling(choice: Choice, operation: Operation) -> Operation:
    if not isinstance(operation, Chat) or not operation.left_to_the_model:
        return operation
    figures, source = choice.profile.sampling, "model files"
    # The files hold one set of figures. Makers who want another for reasoning say so only in prose.
    if (name := catalogue_name_of(choice.profile.snapshot.repository)) and (entry := catalogue()[name]).sampling:
        figures, source = (operation.reasoning and entry.reasoning_sampling) or entry.sampling, "catalogue"
    names = set(operation.left_to_the_model)
    if "penalties" not in choice.engine.abilities:
        names -= {*PENALTIES, "min_p"}
    if choice.speculative == "mtp" and not choice.engine.drafts_with_penalties:
        names -= set(PENALTIES)
    if operation.schema or not operation.sampling.temperature:  # JSON repeats itself, and 0 means the likeliest word
        names -= set(PENALTIES)
    taken = {name: figure for name, figure in figures.items() if name in names}
    sampling = operation.sampling.with_typed(taken)
    return replace(operation, sampling=sampling, left_to_the_model=(), sampling_source=source if taken else "")
