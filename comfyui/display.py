"""What a node shows of its results. ComfyUI also keeps that in the queue's history."""

from collections.abc import Sequence
from typing import Any

from ..core.events import Result

MOST_CARDS = 100  # since they stay in that history
Card = dict[str, object]


def card(scores: dict[str, float], **more: object) -> Card:
    """Scores as bars, perhaps with a `title`, a `picture` and a `threshold`."""
    return {"lines": list(scores.items()), **more}


def shown(results: Sequence[Result], cards: Sequence[Sequence[Card]] = ()) -> dict[str, list[Any]]:
    """`cards` has an entry for each result, or none at all."""
    items: list[object] = []
    for at, result in enumerate(results):
        item: dict[str, object] = {
            "response": result.response,
            "reasoning": result.reasoning,
            "metadata": result.metadata,
        }
        if cards:
            item["cards"] = cards[at]
        items.append(item)
    texts: list[object] = [result.response for result in results]  # for app mode and the list of jobs
    return {"resident_llm": items, "text": texts}
