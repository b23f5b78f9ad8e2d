"""The tests see nothing of the developer's own."""

import json
import os
import subprocess
import sys

from support import ROOT, samples

PROGRAM = """
import support.isolation
from huggingface_hub import constants, get_token
from pathlib import Path
from resident_llm.core.settings import load_settings
from resident_llm.models.sources.lm_studio import lm_studio_folders
from resident_llm.models.sources.ollama_store import ollama_models
print(list(Path(constants.HF_HUB_CACHE).glob("*")), lm_studio_folders(), ollama_models(), get_token())
print(load_settings().batch_size)
"""


def test_a_developers_caches_models_and_settings_are_out_of_sight(tmp_path):
    theirs = {
        ".cache/huggingface/hub/models--a--b/refs/main": b"",
        ".cache/huggingface/token": b"hf_made_up",
        ".lmstudio/models/a/b/m.gguf": b"",
        ".ollama/models/manifests/registry.ollama.ai/library/a/latest": json.dumps({}).encode(),
        ".config/resident-llm/settings.toml": b"batch_size = 3",
    }
    samples.write_files(tmp_path, theirs)
    own = {name: value for name, value in os.environ.items() if name not in ("RESIDENT_LLM_SETTINGS", "OLLAMA_MODELS")}
    own |= {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "HF_HOME": str(tmp_path / ".cache" / "huggingface")}

    def seen(program):
        command = [sys.executable, "-c", program]
        return subprocess.run(command, env=own, cwd=ROOT / "tests", capture_output=True, text=True, check=True).stdout

    assert seen(PROGRAM).split("\n") == ["[] [] {} None", "16", ""]
    assert "models--a--b" in seen(PROGRAM.replace("support.isolation", "support"))
