"""Transformers encodes a picture once, whatever is asked about it."""

from unittest import mock

import numpy as np
import pytest
from support import assets, tiny
from support.in_process import Running
from support.samples import colour, request, score

from resident_llm.backends.chat.scorer import Scorer
from resident_llm.backends.transformers import encodings
from resident_llm.core.values import Message, Text

FOLDERS = {
    "qwen3.5": tiny.qwen35,
    "qwen3-vl": tiny.qwen3_vl,
    "gemma4": tiny.gemma4,
    "smolvlm": lambda: assets.snapshot("smolvlm-256m"),
}
GUIDE = (Message("system", (Text("Write a prompt."),)),)
RED, BLUE, GREEN = colour("red", (96, 64)), colour("blue", (64, 96)), colour("green", (96, 64))


@pytest.fixture
def family(request):
    """With `encoder`, which counts the calls of the real one."""
    running = Running(FOLDERS[request.param]())
    model = running.model.base_model
    with mock.patch.object(
        type(model), "get_image_features", autospec=True, side_effect=type(model).get_image_features
    ) as spy:
        running.encoder = spy
        yield running


def asking(*pictures, **options):
    return request("What is this?", *pictures, max_new_tokens=1, **options)


@pytest.mark.parametrize("family", FOLDERS, indirect=True)
def test_pictures_that_were_looked_at_in_a_batch_serve_a_guide_together(family):
    family.ask(asking(RED), asking(BLUE))
    family.encoder.reset_mock()
    together = asking(BLUE, RED, history=GUIDE)
    family.ask(together)
    recalled = family.logits[-1][0].numpy()
    assert not family.encoder.called
    assert np.allclose(recalled, family.last_logits(together), atol=2e-3)
    assert not np.allclose(recalled, family.last_logits(asking(BLUE, GREEN, history=GUIDE)), atol=2e-3)


@pytest.mark.parametrize("family", ["smolvlm"], indirect=True)
def test_claims_are_scored_on_the_captions_encoding_and_another_picture_is_encoded(family):
    def colour_of(picture):
        [result] = family.ask(score(["What colour is this?"], ["Red", "Green"], picture), handler=Scorer)
        [(red, green)] = result.scores.probabilities
        return "red" if red > green else "green"

    family.ask(asking(RED))
    assert colour_of(RED) == "red" and family.encoder.call_count == 1
    assert colour_of(GREEN) == "green" and family.encoder.call_count == 2


@pytest.mark.parametrize("family", ["qwen3.5"], indirect=True)
def test_the_oldest_encoding_gives_way(family, monkeypatch):
    family.ask(asking(RED))
    [kept] = family.engine._encodings._kept.values()
    monkeypatch.setattr(encodings, "_MOST_BYTES", kept.nbytes)
    family.ask(asking(GREEN))
    family.ask(asking(GREEN, history=GUIDE))
    assert family.encoder.call_count == 2
    family.ask(asking(RED, history=GUIDE))
    assert family.encoder.call_count == 3
