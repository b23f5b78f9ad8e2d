"""A job's requests on core's TextGenerate and on our node, with the same random weights in the shape of Qwen3-0.6B."""

import json
import re

from peers import Timing
from support import assets, samples, tiny

_SHAPE = {
    "vocab_size": 151_936, "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28,
    "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": True,
}  # fmt: skip
_NAME = "random-qwen3"
# Sampled, so that random weights neither repeat themselves, which lookup would guess, nor reach an end token.
_SAMPLING = {"temperature": 2.0, "top_k": 64, "top_p": 0.95, "min_p": 0.0, "repetition_penalty": 1.0}


def _weights():
    """In bfloat16 for both sides."""

    def make(folder):
        import torch
        import transformers

        tokenizer = tiny.qwen2_tokenizer()
        tokenizer.chat_template = samples.CHATML
        tokenizer.save_pretrained(folder)
        torch.manual_seed(0)
        config = transformers.Qwen3Config(**_SHAPE, eos_token_id=tokenizer.eos_token_id, initializer_range=0.005)
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
        assets.convert(folder, folder / f"{_NAME}-BF16.gguf", "--outtype", "bf16")

    return assets.built(_NAME, make)


def _plain(ask):
    return re.sub(r"<\|im_\w+\|>", "", ask.text)


class OnRandomWeights:
    def __init__(self, bench):
        self._bench, self._comfy = bench, bench.comfy
        links = {
            f"LLM/{_NAME}-BF16.gguf": f"{_NAME}-BF16.gguf",
            f"text_encoders/{_NAME}.safetensors": "model.safetensors",
        }
        for link, file in links.items():
            place = self._comfy.models / link
            place.parent.mkdir(exist_ok=True)
            place.unlink(missing_ok=True)
            place.symlink_to(_weights() / file)

    def text_generate(self, work):
        """It takes one request at a time."""
        node = self._comfy.node
        mode = {"sampling_mode": "on", **{f"sampling_mode.{name}": value for name, value in _SAMPLING.items()}}
        graph = {"clip": node("CLIPLoader", clip_name=f"{_NAME}.safetensors")}
        for at, ask in enumerate(work.asks):
            inputs = {"clip": ["clip", 0], "prompt": _plain(ask), "max_length": ask.tokens, **mode}
            graph[f"write{at}"] = node("TextGenerate", **inputs, **{"sampling_mode.seed": next(self._bench.fresh)})
            graph[f"text{at}"] = node("PreviewAny", source=[f"write{at}", 0])
        return Timing(self._bench.timed(graph)[0], sum(ask.tokens for ask in work.asks))

    def ours(self, work):
        node = self._comfy.node
        seconds = tokens = 0
        for step in work.steps:
            asks = [ask for item in step for ask in item]
            inputs = {"prompt": ["prompts", 0], "max_new_tokens": ["lengths", 0], "seed": next(self._bench.fresh)}
            graph = {
                "prompts": node("ProbeList", entries=json.dumps([_plain(ask) for ask in asks])),
                "lengths": node("ProbeList", entries=json.dumps([ask.tokens for ask in asks])),
                "llm": self._comfy.generate(
                    model=f"local:{_NAME}-BF16.gguf", temperature=_SAMPLING["temperature"], **inputs
                ),
            }
            taken, run = self._bench.timed(graph)
            seconds += taken
            tokens += sum(answer["metadata"]["output_tokens"] for answer in run.answers("llm"))
        return Timing(seconds, tokens)
