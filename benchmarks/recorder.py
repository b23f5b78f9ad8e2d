"""A custom node that notes what the pack asks of a model, so that peers can be asked the same."""

import functools
import importlib

from aiohttp import web
from server import PromptServer

import nodes

NODE_CLASS_MAPPINGS = {}
_RUNS = []  # for each run, and each of its items: an operation, its outcome, the retry's operation, and so on


def _of_the_pack(name):
    """ComfyUI imports a pack under its path."""
    pack = nodes.NODE_CLASS_MAPPINGS["ResidentLLMGenerate"].__module__.removesuffix(".comfyui.nodes.generate")
    return importlib.import_module(f"{pack}.{name}")


@functools.cache
def _start_recording():
    pipeline = _of_the_pack("pipeline").Pipeline
    run = pipeline.run

    def recorded_run(self, job, operations, watcher, expected=0, review=lambda outcome: outcome):
        items = []
        _RUNS.append(items)

        def noted():
            for operation in operations:
                items.append([operation])
                yield operation

        def noting(outcome):
            verdict = review(outcome)
            is_retry = isinstance(verdict, _of_the_pack("core.values").Operation)
            items[outcome.item] += [outcome, verdict] if is_retry else [outcome]
            return verdict

        return run(self, job, noted(), watcher, expected, noting)

    pipeline.run = recorded_run


@PromptServer.instance.routes.get("/recorded")
async def recorded(request):
    """What has run since the last call. The first call starts the recording."""
    _start_recording()
    runs = tuple(tuple(map(tuple, items)) for items in _RUNS if items)
    _RUNS.clear()
    return web.Response(body=_of_the_pack("core.wire").encode(runs))
