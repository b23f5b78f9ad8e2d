"""Whether a model's own prediction head makes it faster on this machine. That is timed once, and remembered."""

import contextlib
import hashlib
import os
from dataclasses import replace
from pathlib import Path

from ...core.errors import EngineError, StorageError
from ...core.storage import read_record, write_record
from ...core.values import LoadSpec
from ..http.client import ServerError
from .launch import Launched, launch, recent_version

_LEAST_GAIN = 1.2  # more than a short timing wavers, and enough to pay for the slower reading
_WARMING_TOKENS = 8
_TIMED_TOKENS = 48
# Sampled, as users' answers are: a head guesses greedy text more easily.
_TRIAL = {
    "prompt": "A detailed description of a photograph of a harbour at dawn:",
    "temperature": 0.7,
    "seed": 1,
    "ignore_eos": True,
}


def launch_the_fastest(spec: LoadSpec) -> tuple[Launched, LoadSpec]:
    """The server, and the spec that it really has."""
    drafting = replace(spec, speculative="mtp")
    if spec.tries_head and _gain(spec, drafting) >= _LEAST_GAIN:
        with contextlib.suppress(EngineError):  # today the memory may not do
            return launch(drafting), drafting
    return launch(spec), spec


def _gain(spec: LoadSpec, drafting: LoadSpec) -> float:
    circumstances = (recent_version(), spec.program, spec.path, spec.stamp, spec.device.name, spec.gpu, spec.lora)
    name = hashlib.sha256(ascii(circumstances).encode()).hexdigest()[:32]
    path = Path(os.environ["RESIDENT_LLM_HEAD_TRIALS"], f"{name}.json")
    with contextlib.suppress(ValueError, StorageError):
        if isinstance(gain := read_record(path).get("gain"), float):
            return gain
    try:
        gain = _tokens_a_second(drafting) / _tokens_a_second(spec)
    except (EngineError, ServerError):  # if the fault is not the head's, the real load will report it
        gain = 0.0
    with contextlib.suppress(StorageError):
        write_record(path, {"model": spec.label, "gain": gain})
    return gain


def _tokens_a_second(spec: LoadSpec) -> float:
    server = launch(spec)
    try:
        server.client.call("/completion", {**_TRIAL, "n_predict": _WARMING_TOKENS})
        reply = server.client.call("/completion", {**_TRIAL, "n_predict": _TIMED_TOKENS})
        return float(reply["timings"]["predicted_per_second"])
    finally:
        if server.process:
            server.process.kill()
            server.process.wait()
