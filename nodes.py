"""The nodes that the pack gives ComfyUI."""

import importlib

from comfy_api.latest import ComfyExtension, io

from .comfyui.start import set_up
from .core.missing_packages import missing_packages_explained

# Each entry names a file of comfyui/nodes/, and the node's class in it.
NODES = (
    "generate.Generate",
    "write_prompt.WritePrompt",
    "write_story.WriteStory",
    "cast.CastNode",
    "model_options.ModelOptionsNode",
    "sampling.SamplingNode",
    "load_files.LoadFiles",
    "caption_folder.CaptionFolder",
    "schema.SchemaNode",
    "json_field.JSONField",
    "choose.Choose",
    "judge.Judge",
    "locate.Locate",
    "tag.TagNode",
    "transcribe.TranscribeNode",
    "split_shots.SplitShots",
    "sort_folder.SortFolder",
    "tools.ToolsNode",
    "unload.Unload",
)


class ResidentLLMExtension(ComfyExtension):
    async def on_load(self) -> None:
        set_up()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [_node(entry) for entry in NODES]


def _node(entry: str) -> type[io.ComfyNode]:
    file, _, name = entry.partition(".")
    node: type[io.ComfyNode] = getattr(importlib.import_module(f".comfyui.nodes.{file}", __package__), name)
    # A node imports its libraries only when it runs, so that is where a missing one shows.
    node.execute = classmethod(missing_packages_explained()(node.execute.__func__))
    return node
