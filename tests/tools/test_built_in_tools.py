"""The tools that only read, on folders as people really keep them."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import save
from support import documents
from support.samples import write_files

from resident_llm.core.errors import InputError
from resident_llm.core.options import ToolOptions
from resident_llm.core.settings import settings_path
from resident_llm.core.values import ToolCall
from resident_llm.core.watcher import Watcher
from resident_llm.tools.installed import ComfyFolders
from resident_llm.tools.toolbox import Toolbox


def lora(**metadata):
    return save({"weight": np.zeros(1, np.float32)}, metadata)


def note(encoding="utf-8", **fields):
    return json.dumps(fields, ensure_ascii=False).encode(encoding)


@pytest.fixture
def call(tmp_path, home):
    def run(tool, files=(), **arguments):
        comfy_folders = ComfyFolders.of(tmp_path, {"loras": [tmp_path / "other disk"]})
        with Toolbox.opened(ToolOptions((tool,)), comfy_folders, Watcher()) as toolbox:
            return toolbox.run(ToolCall(tool, json.dumps(arguments)), toolbox.offered(files))

    return run


def test_trigger_words_from_the_header_and_from_each_managers_notes(call, tmp_path):
    tags = json.dumps({"10_a": {"smile": 3, " ohwx": 9}})
    files = {
        "own.safetensors": lora(**{"modelspec.trigger_phrase": "inkwash", "modelspec.architecture": "flux-1-dev/lora"}),
        "tags.safetensors": lora(ss_tag_frequency=tags),
        "forge.v1.5.safetensors": lora(**{"modelspec.trigger_phrase": "older"}),
        "forge.v1.5.json": note("utf-8-sig", **{"activation text": "水彩, wet"}),
        "manager.safetensors": lora(),
        "manager.json": note(**{"activation text": ""}),
        "manager.metadata.json": note(
            civitai={"trainedWords": ["one,", "two"]}, model_name="Aqua", base_model="Pony", tags=["watercolor"]
        ),
        "helper.pt": b"never opened",
        "helper.civitai.info": note("utf-16", trainedWords=["three"]),
        "rgthree.safetensors": lora(),
        "rgthree.safetensors.rgthree-info.json": note(trainedWords=[{"word": "four", "civitai": True}, {"word": "x"}]),
        "damaged.safetensors": b"<html>",
        "damaged.json": b"[1",
        "damaged.metadata.json": note(civitai=None),
        "._mac.safetensors": b"",
    }
    write_files(tmp_path / "models" / "loras", files)
    write_files(tmp_path / "other disk", {"people/Zoë.safetensors": lora()})
    (tmp_path / "other disk" / "people" / "loop").symlink_to(tmp_path / "other disk")
    assert call("loras").text.splitlines() == [
        "There are 8 LoRAs:",
        "damaged.safetensors (trigger words: not known)",
        "forge.v1.5.safetensors (trigger words: 水彩, wet)",
        "helper.pt (trigger words: three)",
        "manager.safetensors (title: Aqua; base model: Pony; topics: watercolor; trigger words: one, two)",
        "own.safetensors (base model: flux-1-dev; trigger words: inkwash)",
        f"people{os.sep}Zoë.safetensors (trigger words: not known)",
        "rgthree.safetensors (trigger words: four)",
        "tags.safetensors (trigger words: not known; commonest training tags: ohwx, smile)",
    ]
    assert call("loras", search="INK painting").text.splitlines()[1:] == call("loras").text.splitlines()[5:6]
    assert call("loras", search="watercolour").text.startswith("1 of 8 LoRAs match:\nmanager")
    assert call("loras", search=None) == call("loras")
    assert call("loras", search="zebra").text.startswith("None matches zebra. There are 8 LoRAs")


def test_many_models_are_counted_and_can_be_searched(call, tmp_path):
    assert call("models").text == "There are no models."
    write_files(
        tmp_path / "models", {f"checkpoints/m{number:03}.ckpt": b"" for number in range(100)} | {"vae/v.pt": b""}
    )
    assert call("models").text.endswith("41 more are not shown. Search, or set skip to 60.")
    assert call("models", skip=99).text.splitlines()[1:] == ["m099.ckpt (checkpoints)", "v.pt (vae)"]
    assert call("models", search="m099").text.endswith("\nm099.ckpt (checkpoints)")
    assert call("models", kind="vae").text.endswith("\nv.pt (vae)")
    refused = call("models", kind="../input")
    assert refused.is_error and "is not one of" in refused.text


def test_wildcards_in_text_and_yaml_and_nothing_else(call, tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{at + 1}: &a{at + 1} [*a{at}, *a{at}]\n" for at in range(40))
    files = {
        "wildcards/art/Colours.txt": "# mine\r\nrosé\r\n\r\nteal\r\n".encode("utf-16"),
        "custom_nodes/impact/custom_wildcards/set.yaml": b"clothes:\n  hats:\n    - cap\n    - {text: no, weight: 2}\n",
        "models/wildcards/bomb.yml": bomb.encode(),
        "models/wildcards/broken.yaml": b"a: [",
        "secret.txt": b"hidden words",
    }
    write_files(tmp_path, files)
    write_files(settings_path().parent, {settings_path().name: b"# hidden words"})
    (tmp_path / "wildcards" / "link.txt").symlink_to(settings_path())
    assert {"__art/Colours__", "__clothes/hats__"} < set(call("wildcards").text.splitlines())
    assert call("wildcards", name="__art/colours__").text.splitlines()[1:] == ["rosé", "teal"]
    assert call("wildcards", name="clothes/hats").text.splitlines()[1:] == ["cap", "no"]
    assert call("wildcards", name="hats").text.splitlines()[1:] == ["__clothes/hats__"]
    assert not any("hidden words" in call("wildcards", name=name).text for name in ("../secret", "link"))


def test_search_in_the_connected_documents(call):
    lines = [f"Line {number} is dull." for number in range(1, 2000)]
    lines[1499] = "The key is in the vase."
    found = call("documents", [documents.read("notes.txt", "\n".join(lines).encode())], search="keys").text
    assert "in the vase" in found and found.startswith("notes.txt [Lines 1") and len(found) < 6000
    with pytest.raises(InputError, match="nothing to search"):
        call("documents", search="key")


def test_a_name_that_is_no_tool(call):
    with pytest.raises(InputError, match=r"no tool 'lora'\. There are loras, models"):
        call("lora")
