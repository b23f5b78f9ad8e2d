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

_LEAST_GAIN = 1.2  # the speed-up needed: more than a short timing wavers, and enough to pay for the slower reading
_TIMINGS = 2  # the best timing counts, since a cold start or another program can only slow one
_MOST_FAILURES = 3  # one failure may be another program's doing, but each costs a load
# The trial is sampled, as users' answers are: a head guesses greedy text more easily.
_TRIAL = {
    "prompt": "A detailed description of a photograph of a harbour at dawn:",
    "temperature": 0.7,
    "seed": 1,
    "n_predict": 32,
    "ignore_eos": True,
}


def launch_the_fastest(spec: LoadSpec) -> tuple[Launched, LoadSpec]:
    """Start the server, with the model's head if that is faster. Returns it with the spec that it really has."""
    drafting = replace(spec, speculative="mtp")
    if spec.tries_head and _gain(spec, drafting) >= _LEAST_GAIN:
        with contextlib.suppress(EngineError):  # there may be too little memory for the head today
            return launch(drafting), drafting
    return launch(spec), spec


def _gain(spec: LoadSpec, drafting: LoadSpec) -> float:
    circumstances = (recent_version(), spec.program, spec.path, spec.stamp, spec.device.name, spec.gpu, spec.lora)
    name = hashlib.sha256(ascii(circumstances).encode()).hexdigest()[:32]
    path = Path(os.environ["RESIDENT_LLM_HEAD_TRIALS"], f"{name}.json")
    record = {}
    with contextlib.suppress(ValueError, StorageError):
        record = read_record(path)
    if isinstance(gain := record.get("gain"), float):
        return gain
    noted = record.get("failures")
    failures = noted if isinstance(noted, int) else 0
    if failures >= _MOST_FAILURES:
        return 0.0
    try:
        gain = _tokens_a_second(drafting) / _tokens_a_second(spec)
    except (EngineError, ServerError):  # if the fault is not the head's, the real load will report it
        gain = None
        failures += 1
    with contextlib.suppress(StorageError):
        write_record(path, {"model": spec.label, "gain": gain, "failures": failures})
    return gain or 0.0


def _tokens_a_second(spec: LoadSpec) -> float:
    server = launch(spec)
    try:
        replies = [server.client.call("/completion", _TRIAL) for _ in range(_TIMINGS)]
        return max(float(reply["timings"]["predicted_per_second"]) for reply in replies)
    finally:
        if server.process:
            server.process.kill()
            server.process.wait()
