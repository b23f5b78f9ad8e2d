"""Puts the scripted engine in place of the real ones."""

import json
from pathlib import Path

from resident_llm.backends.registry import ALL_PENALTIES, ENGINES, EngineInfo


def use_scripted_engine(monkeypatch):
    for name in reversed(list(ENGINES)):  # undone in the opposite order, and the order is their rank
        monkeypatch.delitem(ENGINES, name)
    abilities = frozenset({"image", "batch", "schema", "penalties"})
    engine = EngineInfo(
        "scripted",
        "scripted_engine",
        ("safetensors",),
        abilities,
        "scripted",
        2**25,
        answer_only_penalties=ALL_PENALTIES,
    )
    monkeypatch.setitem(ENGINES, "scripted", engine)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))


def script(**orders):
    return f"script:{json.dumps(orders)}!"
