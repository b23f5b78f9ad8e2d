"""What a node shows of its results. ComfyUI also keeps that in the queue's history."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..core.events import Result
from .saved.texts import Round, Text

MOST_CARDS = 100  # limited, since cards stay in the queue's history
Card = dict[str, object]


def shown_on(node_id: str) -> str:
    """Gives the node on the canvas. A loop runs copies of it, under ids of their own."""
    from comfy_execution.progress import get_progress_state  # late, so that this file works without ComfyUI

    return str(get_progress_state().dynprompt.get_display_node_id(node_id))


def card(scores: dict[str, float], **more: object) -> Card:
    """Makes a card that shows scores as bars, perhaps with a `title`, a `picture` and a `threshold`."""
    return {"lines": list(scores.items()), **more}


def shown(results: Sequence[Result], cards: Sequence[Sequence[Card]] = ()) -> dict[str, list[Any]]:
    """Builds what a node shows of its results. `cards` has an entry for each result, or none at all."""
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


def shown_as_takes(results: Sequence[Result], written: Round | None, node_id: str) -> dict[str, list[Any]]:
    """Adds the round for the record of the node's texts. Kept answers have none."""
    return {**shown(results), "resident_llm_round": [written.as_stored(shown_on(node_id))] if written else []}


def shown_as_revision(
    result: Result, *, before: str, change: str, marks: Sequence[object] = ()
) -> dict[str, list[Any]]:
    """Gives what the page needs to make the result a further version of the text `before`."""
    revision = {"before": before, "change": change, "marks": list(marks), "text": asdict(Text.of(result))}
    return {"resident_llm_revision": [{**revision, "id": uuid.uuid4().hex[:12]}]}
