"""LLM Model Options."""

from typing import Any

from comfy_api.latest import io

from ...core.options import ModelOptions
from .. import widgets


class ModelOptionsNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMModelOptions",
            display_name="LLM Model Options",
            category=widgets.CATEGORY,
            description="How a model is loaded. Without this node, all of it is chosen to fit the machine.",
            inputs=widgets.declared(ModelOptions),
            outputs=[widgets.OptionsSocket.Output("model_options", tooltip="For any LLM node that runs a model.")],
        )

    @classmethod
    def execute(cls, **typed: Any) -> io.NodeOutput:
        return io.NodeOutput(ModelOptions().with_typed(typed))
