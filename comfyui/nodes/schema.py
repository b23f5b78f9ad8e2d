"""LLM Schema."""

from comfy_api.latest import io

from .. import widgets


class SchemaNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        example = "subject: text\nmood: calm | tense | joyful\nsteps: integer 10..40\ntags: list 1..5 of text"
        return io.Schema(
            node_id="ResidentLLMSchema",
            display_name="LLM Schema",
            category=widgets.CATEGORY,
            description="Makes the answer JSON with exactly these fields.",
            inputs=[
                io.String.Input(
                    "fields",
                    multiline=True,
                    dynamic_prompts=False,
                    default=example,
                    tooltip="One field a line, as in the example, or a full JSON Schema.",
                )
            ],
            outputs=[widgets.SchemaSocket.Output("schema", tooltip="For LLM Generate or Caption Folder.")],
        )

    @classmethod
    def execute(cls, fields: str) -> io.NodeOutput:
        from ...structured.schemas import parse_schema
        from ..running import stoppable

        with stoppable() as watcher:
            return io.NodeOutput(parse_schema(fields, watcher))
