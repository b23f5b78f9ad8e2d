"""The pack as it is published."""

import json

from . import ROOT

FROZEN = json.loads((ROOT / "tests" / "contract.json").read_text("utf-8"))


def published():
    ignored = [*(ROOT / ".comfyignore").read_text().split(), ".git", "."]
    files = (path.relative_to(ROOT) for path in ROOT.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return [path for path in files if not path.as_posix().startswith(tuple(ignored))]


def our_nodes(comfy):
    return {name: info for name, info in comfy.nodes.items() if name.startswith("ResidentLLM")}
