"""LLM Tools."""

from comfy_api.latest import io

from ...core.options import ToolOptions
from ...core.settings import load_settings
from .. import widgets


class ToolsNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        names, max_calls = widgets.declared(ToolOptions)
        names.default = "loras"
        return io.Schema(
            node_id="ResidentLLMTools",
            display_name="LLM Tools",
            category=widgets.CATEGORY,
            description="Lets a model look up your LoRAs, models, wildcards and documents, or use your MCP servers.",
            search_aliases=["mcp", "function calling", "trigger words"],
            inputs=[names, max_calls],
            outputs=[widgets.ToolsSocket.Output("tools", tooltip="For LLM Generate.")],
        )

    @classmethod
    def execute(cls, **inputs: object) -> io.NodeOutput:
        from ...tools.toolbox import require_allowed

        options = ToolOptions().with_typed(inputs)
        require_allowed(options.tools, load_settings())
        return io.NodeOutput(options)
