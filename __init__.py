"""ComfyUI's entry point. Imports wait until it is called, so that the pack also runs without ComfyUI."""


def __getattr__(name: str) -> object:
    """Give ComfyUI the names that it looks for. A ComfyUI that is too old finds no nodes, and prints no traceback."""
    if name == "WEB_DIRECTORY":
        from .comfyui.folders import web_directory

        return web_directory()
    if name in ("NODE_CLASS_MAPPINGS", "comfy_entrypoint"):
        from .comfyui.prerequisites import comfyui_is_recent, has_essential_packages

        if not (comfyui_is_recent() and has_essential_packages()):
            return globals().setdefault("NODE_CLASS_MAPPINGS", {})
        if name == "comfy_entrypoint":
            from .nodes import ResidentLLMExtension

            return ResidentLLMExtension
    raise AttributeError(name)
