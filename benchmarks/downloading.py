"""A download from a Hub on loopback that throttles each connection, as a distant server in effect does."""

import contextlib
import os
import statistics
import subprocess
import sys
import time

from support import ROOT, samples
from support.comfy import wait_for
from support.hub import Hub

_MEBIBYTES, _MEBIBYTES_A_SECOND = 256, 8


def download(bench):
    weights = samples.gguf_file() + os.urandom(_MEBIBYTES * 2**20)

    def pull(hub):
        home = bench.scratch / "download"
        environment = {**os.environ, "HF_ENDPOINT": hub.url, "RESIDENT_LLM_HOME": str(home)}
        command = [sys.executable, ROOT, "models", "pull", "a/b"]
        return home, subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def seconds(hub, is_killed_once=False):
        home, process = pull(hub)
        partial = wait_for(lambda: next(home.rglob("*.part"), None))
        start = time.perf_counter()
        if is_killed_once:
            wait_for(lambda: partial.stat().st_size > len(weights) / 3)
            process.kill()
            process.wait()
            arrived, hub.requests = partial.stat().st_size, []
            _, process = pull(hub)
        assert process.wait() == 0
        taken = time.perf_counter() - start
        assert not is_killed_once or min(hub.downloads("m.gguf")) == arrived
        assert partial.with_suffix("").read_bytes() == weights
        partial.with_suffix("").unlink()
        return taken

    with contextlib.closing(Hub()) as hub:
        hub.add("a/b", {"m.gguf": weights})
        hub.bytes_a_second = _MEBIBYTES_A_SECOND * 2**20
        several = statistics.median(seconds(hub) for _ in range(bench.runs))
        seconds(hub, is_killed_once=True)
        hub.ignores_ranges = True  # which leaves it one connection
        one = statistics.median(seconds(hub) for _ in range(bench.runs))
    yield (
        f"A download of {_MEBIBYTES} MiB, at {_MEBIBYTES_A_SECOND} MiB/s a connection",
        "One connection",
        f"{one:.1f} s",
        f"{several:.1f} s",
        f"{one / several:.1f}× as fast, and it resumes after a kill",
        "3×",
        "yes" if one >= 3 * several else "no",
    )


PARTS = {"download": download}
