"""Text encoders of their real sizes, for ComfyUI's own loader. Almost every weight is zero, so the files are sparse.

One layer of each writer maps every token of a sentence to the next, so it gives that sentence whatever it is asked.
"""

import json
import math
import struct
import sys
from pathlib import Path

SENTENCE = 'Prompt: A red fox naps under one sign that reads "Helo" in snow.'
QWEN3, QWEN35, CLIP_L = (f"{name}.safetensors" for name in ("qwen3", "qwen35", "clip_l"))


def folder():
    from . import assets

    def make(place):
        assets.run(sys.executable, __file__, place, cwd=assets.comfyui())

    return assets.built(f"encoders-{assets.digest(Path(__file__))}", make)


def _save(path, shapes, values):
    """`values` has, by a tensor's name, the numbers that are not zero, by their flat places."""
    header, size = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "F16", "shape": list(shape), "data_offsets": [size, size + 2 * math.prod(shape)]}
        size += 2 * math.prod(shape)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        start = file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(start + size)
        for name, numbers in values.items():
            for place, number in numbers.items():
                file.seek(start + header[name]["data_offsets"][0] + 2 * place)
                file.write(struct.pack("<e", number))


def _chain(shapes, tokens, norm):
    width, inner = shapes["model.layers.0.mlp.down_proj.weight"]
    steps = range(len(tokens) - 1)
    assert len(set(tokens)) == len(tokens)
    return {
        "model.embed_tokens.weight": {token * width + at: 1 for at, token in enumerate(tokens)},
        "model.layers.0.post_attention_layernorm.weight": dict.fromkeys(range(width), norm),
        "model.layers.0.mlp.gate_proj.weight": {at * width + at: 1 for at in steps},
        "model.layers.0.mlp.up_proj.weight": {at * width + at: 1 for at in steps},
        "model.layers.0.mlp.down_proj.weight": {(at + 1) * inner + at: 0.01 for at in steps},
        "model.norm.weight": dict.fromkeys(range(width), norm),
    }


def _build(place):
    sys.path[0] = "."
    import comfy.cli_args

    comfy.cli_args.args.cpu = True
    from comfy import sd1_clip
    from comfy.text_encoders import anima, qwen35

    def shapes_of(model):
        return {name: tensor.shape for name, tensor in model.transformer.state_dict().items()}

    def tokens_of(tokenizer):
        return tokenizer.tokenizer(f"</think>\n\n{SENTENCE}<|im_end|>")["input_ids"][1:]

    shapes = shapes_of(anima.Qwen3_06BModel(device="meta"))
    _save(place / QWEN3, shapes, _chain(shapes, tokens_of(anima.Qwen3Tokenizer()), norm=1))

    def as_published(tensors):
        prefixes = {"model": "model.language_model", "visual": "model.visual"}
        return {f"{prefixes[name.split('.')[0]]}.{name.partition('.')[2]}": one for name, one in tensors.items()}

    shapes = shapes_of(qwen35.Qwen35ClipModel(device="meta", model_type="qwen35_08b"))
    values = _chain(shapes, tokens_of(qwen35.Qwen35Tokenizer()), norm=0)  # its norms add 1 to their weights
    _save(place / QWEN35, as_published(shapes), as_published(values))
    _save(place / CLIP_L, shapes_of(sd1_clip.SDClipModel(device="meta")), {})


if __name__ == "__main__":
    _build(Path(sys.argv[1]))
