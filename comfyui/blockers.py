"""Outputs that have no value. A node that uses one fails, and must fail again at the next run."""

from comfy_execution.graph_utils import ExecutionBlocker
from server import PromptServer

_BLOCKED: dict[str, set[int]] = {}


def blocked(node_id: str, output: int, message: str) -> ExecutionBlocker:
    _BLOCKED.setdefault(node_id, set()).add(output)
    return ExecutionBlocker(message)


def take_if_used(node_id: str) -> bool:
    """ComfyUI caches the node that failed as done and empty. Only a change upstream has it fail again."""
    if not (outputs := _BLOCKED.get(node_id)):
        return False
    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    links = [value for run in running for node in run[2].values() for value in node.get("inputs", {}).values()]
    return any([node_id, output] in links for output in outputs) and bool(_BLOCKED.pop(node_id))
