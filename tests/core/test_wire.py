"""What passes between processes. ComfyUI may outlive an update of the pack, and then meets a newer child."""

import dataclasses
import json
from pathlib import Path

import pytest
from support.samples import colour, request
from support.scripted import script

from resident_llm.backends.engine import Gpu, Support
from resident_llm.core import wire
from resident_llm.core.declaring import Declared
from resident_llm.core.errors import EngineError
from resident_llm.core.events import Answer, Failure, Result
from resident_llm.core.values import Video
from resident_llm.core.watcher import Watcher

FROZEN = Path(__file__).with_name("wire_schema.json")


def schema():
    """Options only ever gain a field with a default, and a probe's reply travels as plain JSON."""
    kinds = [kind for kind in (*wire.TYPES.values(), Support, Gpu) if not issubclass(kind, Declared)]
    return {kind.__name__: " ".join(sorted(field.name for field in dataclasses.fields(kind))) for kind in kinds}


def test_the_schema_changes_only_with_the_version():
    frozen = json.loads(FROZEN.read_text("utf-8"))
    assert {"version": wire.VERSION, "types": schema()} == frozen, f"Raise wire.VERSION, and update {FROZEN.name}."


def test_values_survive_the_wire():
    media = colour("red"), Video((colour("blue"),), (0.5,), 1.0)
    asked = request("田中 \U0001f408", *media, logit_bias=((5, 1.0), ("a", -1.0)), seed=2**64 - 1)
    for value in (asked, Result(1, (Answer("a"),), {"list": [1, None]}), Failure(1, "ContextError", "long", 9)):
        assert wire.decode(wire.encode(value)) == value


@pytest.mark.parametrize(
    "message",
    [[wire.VERSION + 1, None], [wire.VERSION, {"Novelty": {}}], [wire.VERSION, {"Text": {"text": "", "novelty": 1}}]],
)
def test_what_is_not_understood_asks_for_a_restart(message):
    with pytest.raises(EngineError, match="Restart ComfyUI"):
        wire.decode(json.dumps(message).encode())


def test_a_newer_childs_event_asks_for_a_restart_rather_than_hanging(scripted, pipeline):
    with pytest.raises(EngineError, match="Restart ComfyUI"):
        pipeline.answer(scripted(), [request(script(fault="newer"))], Watcher())


def test_a_command_that_the_child_cannot_read_does_too(scripted, pipeline):
    @dataclasses.dataclass(frozen=True)
    class Novelty(type(request("?"))):
        pass

    with pytest.raises(EngineError, match="Restart ComfyUI"):
        pipeline.answer(scripted(), [Novelty(request("?").messages)], Watcher())
