"""The text encoders that can write. Their files hold no chat template, so each family's is given here."""

from dataclasses import dataclass, replace
from typing import Any

from comfy.sd1_clip import SDClipModel

from ...backends.chat.template import ChatTemplate
from ...core.errors import UnsupportedError

IMAGE_MARKER = "<__image__>"
_CUT_SHORT = "qwen3vl_32b"  # MiniMax H3's copy lacks its last layers
_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
_NO_THOUGHT = "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
_GEMMA = (
    "{% for m in messages if m.role != 'system' %}<start_of_turn>{{ m.role | replace('assistant', 'model') }}\n"
    "{{ m.content }}<end_of_turn>\n{% endfor %}<start_of_turn>model\n{{ '' }}"
)
_GEMMA_4 = (
    "{% for m in messages %}<|turn>{{ m.role | replace('assistant', 'model') }}\n{{ m.content }}<turn|>\n{% endfor %}"
    "<|turn>model\n{{ '' }}"
)
_NO_THOUGHT_IN_GEMMA_4 = "{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}"
_MISTRAL = (
    "{% for m in messages %}{% if m.role == 'system' %}[SYSTEM_PROMPT]{{ m.content }}[/SYSTEM_PROMPT]"
    "{% elif m.role == 'user' %}[INST]{{ m.content }}[/INST]{% else %}{{ m.content }}</s>{% endif %}{% endfor %}"
)


@dataclass(frozen=True)
class ChatForm:
    source: str
    control_tokens: tuple[str, ...]
    image: str = ""  # the text that ComfyUI's tokenizer puts a picture in the place of

    def template(self) -> ChatTemplate:
        return ChatTemplate(self.source, {}, self.control_tokens, marker=IMAGE_MARKER)


_QWEN_TOKENS = ("<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
_QWEN_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
_SMALL_GEMMA_4 = ChatForm(_GEMMA_4, ("<|turn>", "<turn|>", "<|image|>", "<|audio|>"), "<|image><|image|><image|>")
_LARGE_GEMMA_4 = replace(_SMALL_GEMMA_4, source=_GEMMA_4 + _NO_THOUGHT_IN_GEMMA_4)
# By the start of the name of ComfyUI's class for the model or its configuration, the more particular first.
_FAMILIES = {
    "Qwen3VL": ChatForm(_CHATML + "{{ '' }}", _QWEN_TOKENS, _QWEN_IMAGE),
    "Qwen3": ChatForm(_CHATML + _NO_THOUGHT, _QWEN_TOKENS, _QWEN_IMAGE),
    "Gemma4_12B": _LARGE_GEMMA_4,
    "Gemma4_31B": _LARGE_GEMMA_4,
    "Gemma4": _SMALL_GEMMA_4,
    "Gemma": ChatForm(_GEMMA, ("<start_of_turn>", "<end_of_turn>", "<image_soft_token>"), "\n<image_soft_token>"),
    "Ministral": ChatForm(_MISTRAL, ("[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "</s>")),
}


@dataclass(frozen=True)
class Writer:
    """The part of a CLIP object that can write."""

    name: str  # ComfyUI's name, such as qwen3_4b
    model: Any
    family: ChatForm


def writer_in(clip: Any) -> Writer:
    """Finds the part that can write. Every CLIP object has `generate`, so it is the model inside that tells."""
    parts = {
        name.rpartition(".")[2] or type(module).__name__: module
        for name, module in clip.cond_stage_model.named_modules()
        if isinstance(module, SDClipModel)
    }
    for name, part in parts.items():
        family = _family_of(part.transformer)
        if family and name != _CUT_SHORT and hasattr(clip.cond_stage_model, "generate"):
            return Writer(name, part, family)
    names = " and ".join(name.replace("clip_", "clip-").upper() for name in parts) or "This model"
    raise UnsupportedError(
        f"The text encoder {names} cannot write. Disconnect clip to use the node's own model, or connect a Qwen3, "
        "Qwen3-VL, Qwen3.5, Gemma or Ministral encoder."
    )


def _family_of(transformer: Any) -> ChatForm | None:
    if not hasattr(transformer, "generate") or not hasattr(transformer.model.config, "stop_tokens"):
        return None
    classes = [kind.__name__ for kind in (*type(transformer).__mro__, type(transformer.model.config))]
    return next(
        (family for start, family in _FAMILIES.items() if any(name.startswith(start) for name in classes)), None
    )
