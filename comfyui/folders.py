"""ComfyUI's folders, as the pack uses them."""

from pathlib import Path
from urllib.parse import quote

import folder_paths

from ..core.commands import PACK_FOLDER
from ..core.settings import Folders, Settings


def register_model_folder() -> None:
    folder_paths.add_model_folder_path("LLM", str(Path(folder_paths.models_dir) / "LLM"))


def web_directory() -> str | None:
    """Registers the pack's scripts. ComfyUI serves them under the folder's name, and fails at a space or an accent."""
    if quote(PACK_FOLDER.name) == PACK_FOLDER.name:
        return "web"
    import nodes  # ComfyUI's own

    nodes.EXTENSION_WEB_DIRS["resident-llm"] = str(PACK_FOLDER / "web")
    return None


def _roots(name: str) -> list[Path]:
    known = folder_paths.folder_names_and_paths
    return [Path(root) for key in known if key.lower() == name for root in known[key][0]]


def comfy_base() -> Path:
    return Path(folder_paths.base_path)


def registered_folders() -> dict[str, list[Path]]:
    return {name.lower(): _roots(name.lower()) for name in folder_paths.folder_names_and_paths}


def model_folders(settings: Settings) -> Folders:
    models = Path(folder_paths.models_dir)
    roots = dict.fromkeys([*_roots("llm"), models / "llm"])  # packs and users spell it either way
    return Folders(Path(settings.home or models / "LLM" / "resident-llm"), tuple(roots), tuple(_roots("text_encoders")))


def allowed_folders(settings: Settings) -> list[Path]:
    """Lists the folders where a workflow may read and write. Relative paths start at the first."""
    own = (folder_paths.get_input_directory(), folder_paths.get_output_directory())
    return [Path(folder) for folder in (*own, *settings.allowed_folders) if Path(folder).is_absolute()]
