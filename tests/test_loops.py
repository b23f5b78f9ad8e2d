"""An answer that falls into a loop is noticed while it is written."""

from dataclasses import replace

import pytest
from support.samples import request
from support.scripted import script

from resident_llm.core.events import Delta
from resident_llm.core.repetition import before_loop
from resident_llm.core.watcher import Watcher


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("A fox. " + "It is red. " * 7 + "It i", "A fox. It is red."),
        ("fox, " + "snow, tree, " * 6, "fox, snow, tree,"),
        ("狐。" + "雪がある。" * 13, "狐。雪がある。"),
        ("A very, very, very, very old fox.", None),
        ("The left one is wearing a long red coat and a hat. " * 2, None),
        ("", None),
    ],
)
def test_what_counts_as_a_loop(text, kept):
    assert before_loop(text) == kept


@pytest.mark.parametrize(
    ("loops_below", "restarts", "answer", "reason"), [(0.5, 2, "A fox.", "stop"), (2, 3, "A fox. It is red.", "loop")]
)
def test_it_is_begun_again_long_before_its_limit(scripted, pipeline, loops_below, restarts, answer, reason):
    chat, events = request(script(say=["A fox."], loops_below=loops_below), max_new_tokens=1000), []
    [result] = pipeline.answer(scripted(), [replace(chat, retries_loops=True)], Watcher(events.append))
    deltas = [event for event in events if isinstance(event, Delta)]
    assert (result.response, result.metadata["finish_reason"]) == (answer, reason)
    assert sum(delta.restart for delta in deltas) == restarts and max(delta.tokens for delta in deltas) < 30


def test_a_plain_request_may_repeat_itself(scripted, pipeline):
    [result] = pipeline.answer(scripted(), [request(script(say=["A"], loops_below=2), max_new_tokens=61)], Watcher())
    assert result.response.count("It is red.") == 20
