"""A graph as ComfyUI queues it: nodes by id, each with a class_type, and inputs that are values or links."""

from typing import Any, TypeGuard

Graph = dict[str, Any]
GENERATE = "ResidentLLMGenerate"
WRITE_PROMPT = "ResidentLLMWritePrompt"
WRITE_STORY = "ResidentLLMWriteStory"


def is_link(value: object) -> TypeGuard[list[Any]]:
    """Tells whether a value is a link, which is a node's id and the number of its output."""
    return isinstance(value, list) and len(value) == 2


def nodes_of(graph: Graph, *kinds: str) -> list[str]:
    return [node_id for node_id, node in graph.items() if node.get("class_type") in kinds]


def generating_nodes(graph: Graph) -> list[str]:
    """Lists the nodes whose answers a workflow can hold."""
    return nodes_of(graph, GENERATE, WRITE_PROMPT, WRITE_STORY)
