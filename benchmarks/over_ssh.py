"""What SSH adds to a warm request, and how soon Stop is obeyed there. The box is this machine, behind a real sshd."""

import contextlib
import os
import statistics
import time
from unittest import mock

from support import assets
from support.any_remote import ENDLESS, WHAT_COLOUR, once_streaming
from support.comfy import wait_for
from support.samples import request
from support.sshd import Sshd, system_python

from resident_llm.core.errors import StoppedError
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.media.images import image_from_file
from resident_llm.pipeline import Pipeline
from resident_llm.targets.ssh import links, setup

_REQUESTS = 9


def _seconds(pipeline, job, asked):
    started = time.perf_counter()
    pipeline.answer(job, [asked], Watcher())
    return time.perf_counter() - started


def _stop_seconds(pipeline, job):
    """Until the run has ended here, and until the model is idle there."""
    pressed = []
    watcher, _ = once_streaming(lambda: pressed.append(time.perf_counter()))
    with contextlib.suppress(StoppedError):
        pipeline.answer(job, [ENDLESS], Watcher(watcher.emit, lambda: bool(pressed)))
    here = time.perf_counter() - pressed[0]
    [link] = links.open_links()
    state = link.state
    wait_for(lambda: link.state is not state and not any(one["busy"] for one in link.state["residents"]), pause=0.005)
    return here, time.perf_counter() - pressed[0]


def over_ssh(bench):
    box, pipeline = Sshd(bench.scratch / "ssh", RESIDENT_LLM_RUNTIME_CONSENT="false"), Pipeline()
    own = {"RESIDENT_LLM_SETTINGS": str(bench.scratch / "ssh.toml"), "RESIDENT_LLM_RUNTIME_CONSENT": "false"}
    with contextlib.closing(box), mock.patch.dict(os.environ, {**box.environment, **own}):
        setup.add("box", setup.drafted("box", box.fields(python=system_python())))
        photo = image_from_file(assets.CAT, 512)
        for work, name, asked in (
            ("16 tokens", "smollm2", request("Tell a story.", max_new_tokens=16)),
            ("A word about a photo", "smolvlm", request(WHAT_COLOUR, photo, max_new_tokens=2)),
        ):
            model = assets.gguf_folder() / f"{name}-Q8_0.gguf"
            jobs = (Job(str(model)), Job(f"ssh:box/{model}"))
            _, *turns = ([_seconds(pipeline, job, asked) for job in jobs] for _ in range(1 + _REQUESTS))
            local, far = map(statistics.median, zip(*turns, strict=True))
            figures = (f"{local:.2f} s", f"{far:.2f} s", f"{far - local:+.2f} s", "0.3 s at most")
            yield f"{work}, over SSH", "On this machine", *figures, "yes" if far - local <= 0.3 else "no"
        here, there = _stop_seconds(pipeline, Job(f"ssh:box/{assets.gguf_folder() / 'smollm2-Q8_0.gguf'}"))
        yield (
            "Stop over SSH",
            "",
            "",
            f"{here:.2f} s",
            f"idle there after {there:.2f} s",
            "2 s",
            "yes" if there < 2 else "no",
        )
        setup.remove("box")
    pipeline.unload()


PARTS = {"ssh": over_ssh}
