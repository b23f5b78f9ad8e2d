"""What LLM Generate does, and what a node shows of its results."""

from collections.abc import Sequence

from ..core.events import Answer, Json, Result
from ..core.options import WritingOptions
from ..core.values import Message, Text
from ..metadata import KEYS
from ..tasks.generate import History, ask
from .running import PIPELINE, watching
from .work import Lists, for_the_run, given, job, questions, text


def generate(lists: Lists, node_id: str) -> list[tuple[Result, History]]:
    if not (lists := given(lists)):
        return []
    if (kept := text({"kept_answer": lists.get("kept_answer", [""])[0]}, "kept_answer")).strip():
        turns = (Message("user", (Text(str(lists["prompt"][0])),)), Message("assistant", (Text(kept),)))
        metadata: dict[str, Json] = {**dict.fromkeys(KEYS), "warnings": [], "kept": True}
        return [(Result(0, (Answer(kept),), metadata), (*lists.get("history", [()])[0], *turns))]
    shared = for_the_run(lists, "variations")
    count = WritingOptions().with_typed(shared).variations
    with watching(node_id) as (watcher, status):
        asked = [varied for one in questions(lists, shared, node_id, watcher) for varied in one.variations(count)]
        status.expect(len(asked), asked[0].sampling.max_new_tokens)
        return ask(PIPELINE, job(shared, node_id), asked, watcher)


def shown(results: Sequence[Result], cards: Sequence[Sequence[object]] = ()) -> dict[str, list[object]]:
    """What the node displays, and keeps in the queue's history. Cards are pictures and scores, for each result."""
    return {
        "resident_llm": [
            {"response": result.response, "reasoning": result.reasoning, "metadata": result.metadata}
            | ({"cards": cards[at]} if cards else {})
            for at, result in enumerate(results)
        ],
        "text": [result.response for result in results],  # for app mode and the list of jobs
    }
