"""Imported first by the tests: none of them reads the developer's own caches, models, settings or accounts."""

import json
import os

from . import CACHE

_PLACES = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_HUB = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN")
_OF_THE_SUITE = ("RESIDENT_LLM_DEV", "RESIDENT_LLM_MLX_PYTHON", "RESIDENT_LLM_VLLM_PYTHON")

# Noted once, since pytest's workers inherit the changed ones. `assets.run` gives them back to installers.
os.environ.setdefault(
    "DEVELOPERS_PLACES", json.dumps({name: os.environ[name] for name in _PLACES if name in os.environ})
)
_own_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
if os.path.isdir(f"{_own_cache}/ms-playwright"):
    os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", f"{_own_cache}/ms-playwright")
elif os.path.isdir(_on_a_mac := os.path.expanduser("~/Library/Caches/ms-playwright")):
    os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", _on_a_mac)

for name in list(os.environ):
    if name in (*_PLACES, *_HUB) or (name.startswith(("RESIDENT_LLM_", "MODAL_")) and name not in _OF_THE_SUITE):
        del os.environ[name]

# Without cached bytecode, every ComfyUI would compile itself as it starts, and under Wine torch as well.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

EMPTY_HOME = CACHE / "empty-home"
EMPTY_HOME.mkdir(parents=True, exist_ok=True)
os.environ |= {
    "HOME": str(EMPTY_HOME),
    "USERPROFILE": str(EMPTY_HOME),
    "RESIDENT_LLM_DEV": str(CACHE),
    "RESIDENT_LLM_HOME": str(CACHE / "home"),
    "RESIDENT_LLM_SETTINGS": str(CACHE / "no-settings.toml"),
    "OLLAMA_MODELS": str(CACHE / "no-ollama"),
    # No test reaches GitHub or Modal.
    "RESIDENT_LLM_RUNTIME_MIRROR": "http://127.0.0.1:9",
    "MODAL_CONFIG_PATH": str(CACHE / "no-modal.toml"),
    "MODAL_SERVER_URL": "http://127.0.0.1:9",
}
