"""What is done to a run before ComfyUI checks it."""

from typing import Any

from server import PromptServer

from ..nodes.generate import Generate
from .kept import free_kept_nodes
from .queued import generating_nodes
from .variations import Run


def register_queue_handler() -> None:
    PromptServer.instance.add_on_prompt_handler(_prepared)


def _prepared(request: dict[str, Any]) -> dict[str, Any]:
    graph = request.get("prompt")
    if isinstance(graph, dict) and generating_nodes(graph):
        free_kept_nodes(graph, _defaults())
        Run(graph, request.get("extra_data", {}).get("extra_pnginfo")).agree_with_the_cache()
    return request


def _defaults() -> dict[str, Any]:
    """Of the inputs that LLM Generate cannot be without."""
    required = [entry for entry in Generate.define_schema().inputs if not entry.optional]
    return {entry.id: entry.options[0] if entry.default is None else entry.default for entry in required}
