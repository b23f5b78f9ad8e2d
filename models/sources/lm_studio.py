"""Where LM Studio keeps its models, in folders named publisher/model."""

import contextlib
import json
import os
from pathlib import Path


def lm_studio_folders() -> list[Path]:
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache" / "lm-studio"]
    folders = []
    with contextlib.suppress(OSError, ValueError):
        pointer = (Path.home() / ".lmstudio-home-pointer").read_text("utf-8")
        homes.insert(0, Path(pointer.strip().strip('"')))
    for home in homes:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            settings = json.loads((home / "settings.json").read_bytes())
            folders.append(Path(settings["downloadsFolder"]))
        folders.append(home / "models")
    return [folder for folder in dict.fromkeys(folders) if folder.is_absolute() and os.path.isdir(folder)]
