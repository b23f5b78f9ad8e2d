"""LLM Sampling."""

from typing import Any

from comfy_api.latest import io

from ...core.options import Sampling
from .. import widgets


class SamplingNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMSampling",
            display_name="LLM Sampling",
            category=widgets.CATEGORY,
            description="How each next word is picked, and when the model stops.",
            inputs=[entry for entry in widgets.declared(Sampling) if entry.id not in widgets.ON_ASKING_NODES],
            outputs=[widgets.SamplingSocket.Output("sampling", tooltip="For LLM Generate or Caption Folder.")],
        )

    @classmethod
    def execute(cls, **typed: Any) -> io.NodeOutput:
        return io.NodeOutput(Sampling().with_typed(typed))
