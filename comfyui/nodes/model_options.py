"""Nodes that set how a model is run, and unload it."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io

from ...core.options import ModelOptions, Sampling
from .. import widgets
from ..widgets import Options, SamplingOptions
from .common import CATEGORY


class ModelOptionsNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMModelOptions",
            display_name="LLM Model Options",
            category=CATEGORY,
            description="How a model is loaded. Without this node, all of it is chosen to fit the machine.",
            inputs=widgets.declared(ModelOptions),
            outputs=[Options.Output("model_options", tooltip="For any LLM node that runs a model.")],
        )

    @classmethod
    def execute(cls, **typed: Any) -> io.NodeOutput:
        return io.NodeOutput(ModelOptions().with_typed(typed))


class SamplingNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMSampling",
            display_name="LLM Sampling",
            category=CATEGORY,
            description="How each next word is picked, and when the model stops.",
            inputs=[entry for entry in widgets.declared(Sampling) if entry.id not in widgets.ON_ASKING_NODES],
            outputs=[SamplingOptions.Output("sampling", tooltip="For LLM Generate or Caption Folder.")],
        )

    @classmethod
    def execute(cls, **typed: Any) -> io.NodeOutput:
        return io.NodeOutput(Sampling().with_typed(typed))


class Unload(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        anything = io.MatchType.Template("value")
        return io.Schema(
            node_id="ResidentLLMUnload",
            display_name="LLM Unload",
            category=CATEGORY,
            description="Unloads every language model, also from Ollama or LM Studio, then passes its input on.",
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

        PIPELINE.manager.unload(later=True)
        return io.NodeOutput(list(value))
