"""The nodes that the pack gives ComfyUI."""

from comfy_api.latest import ComfyExtension, io

from .comfyui.folders import register_model_folder
from .comfyui.nodes.generate import CaptionFolder, Generate
from .comfyui.nodes.judge import Choose, Judge, Locate
from .comfyui.nodes.load_files import JSONField, LoadFiles, SchemaNode
from .comfyui.nodes.model_options import ModelOptionsNode, SamplingNode, Unload
from .comfyui.routes.registry import register_routes
from .comfyui.saved.queueing import register_queue_handler
from .comfyui.start import free_leftovers_meanwhile


class ResidentLLMExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_model_folder()
        register_routes()
        free_leftovers_meanwhile()
        register_queue_handler()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            Generate,
            ModelOptionsNode,
            SamplingNode,
            LoadFiles,
            CaptionFolder,
            SchemaNode,
            JSONField,
            Choose,
            Judge,
            Locate,
            Unload,
        ]
