"""The nodes that the pack gives ComfyUI."""

from comfy_api.latest import ComfyExtension, io

from .host.folders import register_model_folder
from .host.leftovers import free_leftovers_meanwhile
from .host.queueing import register_queue_handler
from .host.routes import register_routes
from .host.schemas.asking import CaptionFolder, Generate
from .host.schemas.data import JSONField, LoadFiles, SchemaNode
from .host.schemas.deciding import Choose, Judge, Locate
from .host.schemas.models import ModelOptionsNode, SamplingNode, Unload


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
