"""LLM Unload."""

from collections.abc import Sequence

from comfy_api.latest import io

from .. import widgets


class Unload(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        anything = io.MatchType.Template("value")
        return io.Schema(
            node_id="ResidentLLMUnload",
            display_name="LLM Unload",
            category=widgets.CATEGORY,
            description=(
                "Unloads every language model, also from Ollama, LM Studio and your other machines, "
                "then passes its input on."
            ),
            inputs=[
                io.MatchType.Input(
                    "value", anything, optional=True, tooltip="Anything. The models are unloaded once it arrives."
                )
            ],
            outputs=[io.MatchType.Output(anything, "value", is_output_list=True, tooltip="The same value.")],
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> float:
        # With an input, it runs whenever that does, and leaves the nodes after it cached. Alone, it always runs.
        return 0 if inputs else float("nan")

    @classmethod
    def execute(cls, value: Sequence[object] = (None,)) -> io.NodeOutput:
        from ..running import PIPELINE

        PIPELINE.unload()
        return io.NodeOutput(list(value))
