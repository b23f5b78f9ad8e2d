"""Nodes that only the tests' ComfyUI has: they make unusual inputs, and show what reaches them."""

import base64
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from comfy import model_management, model_patcher
from comfy_execution.graph_utils import GraphBuilder
from PIL import Image as Pillow

import nodes


def node(inputs, outputs=(), **attributes):
    def define(function):
        members = {"INPUT_TYPES": staticmethod(lambda: {"required": inputs}), "run": staticmethod(function)}
        members |= {"RETURN_TYPES": outputs, "FUNCTION": "run", "CATEGORY": "test", **attributes}
        NODE_CLASS_MAPPINGS[function.__name__] = type(function.__name__, (), members)

    return define


NODE_CLASS_MAPPINGS = {}
KEPT = []


@node({"value": ("*",)}, OUTPUT_NODE=True)
def ProbeValue(value):
    return {"ui": {"values": [list(value.shape) if isinstance(value, torch.Tensor) else value]}}


@node({"entries": ("STRING",)}, ("*",), OUTPUT_IS_LIST=(True,))
def ProbeList(entries):
    return (json.loads(entries),)


@node({"entries": ("STRING",)}, ("IMAGE",), OUTPUT_IS_LIST=(True,))
def ProbeImages(entries):
    """Each entry is a height, a width, and the colours of one batch."""
    return (
        [
            torch.tensor(colours).float()[:, None, None].expand(-1, height, width, -1)
            for height, width, colours in json.loads(entries)
        ],
    )


@node({"names": ("STRING",)}, ("IMAGE",), OUTPUT_IS_LIST=(True,))
def ProbeFiles(names):
    return ([nodes.LoadImage().load_image(name)[0] for name in json.loads(names)],)


@node({"mask": ("MASK",)}, OUTPUT_NODE=True)
def ProbeMaskBounds(mask):
    return {"ui": {"values": [[Pillow.fromarray((one == 1).numpy()).getbbox() for one in mask]]}}


@node({"text": ("STRING",)}, ("OPENAI_INPUT_FILES",))
def ProbeCoreFile(text):
    return (
        [
            SimpleNamespace(
                filename="core.txt", file_data="data:text/plain;base64," + base64.b64encode(text.encode()).decode()
            )
        ],
    )


@node({"size": ("FLOAT",), "nonce": ("FLOAT",)}, OUTPUT_NODE=True)
def ProbeFreeMemory(size, nonce):
    """What loading a diffusion model does on a GPU."""
    device = model_management.get_torch_device()
    model_management.free_memory(model_management.get_free_memory(device) + size, device)
    return ()


@node({"text": ("STRING",)}, OUTPUT_NODE=True)
def ProbeEvictingSampler(text):
    """Takes all memory, as a sampler does on a small card. Shows its text, and how many models had to go."""
    loaded = len(model_management.current_loaded_models)
    model_management.free_memory(1e30, model_management.get_torch_device())
    return {"ui": {"values": [[text, loaded - len(model_management.current_loaded_models)]]}}


@node({"value": ("*",), "path": ("STRING", {})}, OUTPUT_NODE=True)
def ProbeGate(value, path):
    """Holds its run until that file exists."""
    Path(path).with_suffix(".reached").touch()
    while not Path(path).exists():
        time.sleep(0.02)
    return ()


@node({"text": ("STRING",)}, ("STRING",), IS_CHANGED=staticmethod(lambda text: float("nan")))
def ProbeEverNew(text):
    """As a wildcard node that draws anew in each run."""
    return (f"{text} The time is {time.time()}.",)


@node({"nonce": ("FLOAT",)}, OUTPUT_NODE=True)
def ProbeLoadModel(nonce):
    device = model_management.get_torch_device()
    KEPT.append(model_patcher.ModelPatcher(torch.nn.Linear(4, 4), device, device))
    model_management.load_models_gpu(KEPT[-1:])
    return ()


@node({"path": ("STRING",)}, OUTPUT_NODE=True)
async def ProbeImportSeconds(path):
    """What a pack adds to ComfyUI's start. The log has that too, but only to a tenth of a second."""
    start = time.perf_counter()
    assert await nodes.load_custom_node(path)
    return {"ui": {"values": [time.perf_counter() - start]}}


@node({"nonce": ("FLOAT",), "torch_says": ("FLOAT",), "driver_says": ("INT",)}, OUTPUT_NODE=True)
def ProbeWindowsFreeMemory(nonce, torch_says, driver_says):
    """What ComfyUI takes for free, where torch caches 10 bytes. At 0 no driver tells, as on an AMD card."""
    [memory] = (module for name, module in sys.modules.items() if name.endswith(".comfyui.memory"))
    with (
        mock.patch.object(model_management, "get_free_memory", lambda device, torch_free_too: (int(torch_says), 10)),
        mock.patch.object(memory.hardware, "free_memory", lambda device: driver_says or None),
    ):
        memory._count_our_memory.__wrapped__()
        return {"ui": {"values": [model_management.get_free_memory()]}}


class ProbeLoop:
    """Runs a copy of the node that feeds it for each idea, as newer ComfyUI's loops do with their bodies."""

    RETURN_TYPES = ()
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        inputs = {"body": ("*", {"rawLink": True}), "ideas": ("STRING",)}
        return {"required": inputs, "hidden": {"graph": "DYNPROMPT"}}

    def run(self, body, ideas, graph):
        original = graph.get_node(body[0])
        copies = GraphBuilder()
        for idea in ideas.split(","):
            copies.node(original["class_type"], **{**original["inputs"], "idea": idea}).set_override_display_id(body[0])
        return {"result": (), "expand": copies.finalize()}


NODE_CLASS_MAPPINGS["ProbeLoop"] = ProbeLoop


@node({}, ("*",))
def ProbeModel(**settings):
    """Stands in for a text encoder or a VAE. Its conditioning holds the prompt."""
    model = SimpleNamespace(
        tokenize=lambda text, **media: text,
        encode_from_tokens_scheduled=lambda text: [[torch.zeros(1), {"text": text}]],
        encode=lambda pixels: torch.zeros(1, 4, 8, 8),
    )
    return (model,)


@node({"positive": ("CONDITIONING",), "latent_image": ("LATENT",)}, OUTPUT_NODE=True)
def ProbeSampler(positive, latent_image, **settings):
    """Shows the prompt that it gets, and its latent's length."""
    return {"ui": {"values": [[positive[0][1]["text"], latent_image["samples"].shape[2]]]}}


@node({"prompt": ("STRING",), "cat_for": ("STRING",)}, ("IMAGE",))
def ProbePainter(prompt, cat_for):
    """Stands in for a generator, which draws the cat only for a prompt with that word."""
    cat = nodes.LoadImage().load_image("cat.png")[0]
    return (cat if cat_for in prompt else cat * 0,)
