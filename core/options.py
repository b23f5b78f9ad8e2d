"""The options of sampling, loading, media, speech, shots, writing, tools, judging and locating.

Saved workflows store widgets by position, so a new option goes last in its class, with `is_later=True`.
"""

import re
from dataclasses import dataclass

from . import limits
from .checks import require_range
from .declaring import Declared, option
from .errors import InputError
from .sampling_text import parse_lines, parse_logit_bias, parse_stop_strings

MAX_SEED = 2**64 - 1
MAX_TOKENS = 2**21
AUTO_USE = "auto"
DEFAULT_TAGGER = "wd-eva02-large"
AUTO_SPEECH_MODEL = "auto"
NO_SPEECH_MODEL = "none"
ENGINE_NAMES = ("auto", "transformers", "llama.cpp", "llama-cpp-python", "vllm", "mlx-vlm", "mlx-dspark")
LOAD_BITS = {"none": 0, "8bit": 8, "4bit": 4}
# The pattern of a GGUF quantisation's name, in lower case.
GGUF_QUANTIZATION = r"(?:ud-|i1-)?(?:[it]?q\d(?:_[a-z0-9]{1,3})*|bf16|fp?16|fp?32|mxfp4(?:_moe)?|nvfp4)"
MODAL_GPUS = ("T4", "L4", "A10", "L40S", "A100-40GB", "A100-80GB", "RTX-PRO-6000", "H100", "H200", "B200")


@dataclass(frozen=True, repr=False)
class Sampling(Declared):
    max_new_tokens: int = option(
        512,
        "The longest answer, reasoning included. A token is about three quarters of a word. Left at 512, it gives "
        "way when an answer needs more.",
        between=(1, MAX_TOKENS),
    )
    temperature: float = option(
        0.6, "0 always takes the likeliest word; higher is more varied.", between=(0, 2), step=0.05
    )
    seed: int = option(
        0,
        "Change it for another answer. The same seed usually repeats an answer, but words can differ in a batch, "
        "among variations, or on another machine.",
        between=(0, MAX_SEED),
    )
    top_p: float = option(
        0.95, "Keeps the likeliest tokens that add up to this. 1 is off.", between=(0.01, 1), step=0.01
    )
    top_k: int = option(20, "Keeps this many of the likeliest tokens. 0 is off.", between=(0, 10_000))
    min_p: float = option(
        0.0,
        "Drops tokens below this share of the likeliest one. 0 is off.",
        between=(0, 1),
        step=0.01,
        ability="penalties",
    )
    repetition_penalty: float = option(
        1.0, "Above 1 discourages repeats.", between=(0.5, 2), step=0.01, ability="penalties"
    )
    presence_penalty: float = option(
        0.0, "Above 0 discourages any token already used.", between=(-2, 2), step=0.05, ability="penalties"
    )
    frequency_penalty: float = option(
        0.0, "Above 0 discourages a token more each time it is used.", between=(-2, 2), step=0.05, ability="penalties"
    )
    logit_bias: tuple[tuple[int | str, float], ...] = option(
        (),
        "Lines of word: number, or token id: number. -100 bans it.",
        from_lines=parse_logit_bias,
        placeholder="logit_bias, a line each: word: -5",
        ability="penalties",
    )
    stop: tuple[str, ...] = option(
        (),
        "The answer ends before any of these. Write a line break as \\n.",
        from_lines=parse_stop_strings,
        placeholder="stop_strings, a line each",
        typed_as="stop_strings",
    )
    reasoning_budget: int = option(
        0, "The most tokens for reasoning. 0 leaves room for the answer.", between=(0, MAX_TOKENS)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for token, bias in self.logit_bias:
            require_range(f"The logit bias of {token!r}", bias, -100, 100)
        if "" in self.stop:
            raise InputError("A stop string cannot be empty.")

    def abilities(self) -> frozenset[str]:
        return frozenset(declared.ability for declared in self.changed().values() if declared.ability)


@dataclass(frozen=True, repr=False)
class MediaOptions(Declared):
    max_image_side: int = option(
        1024,
        "Larger images and frames are reduced to this. Smaller is faster.",
        between=(64, limits.IMAGE_SIDE),
        step=64,
    )
    video_frames: int = option(
        12, "How many frames are taken from a video, spread over its shots.", between=(1, limits.VIDEO_FRAMES)
    )


@dataclass(frozen=True, repr=False)
class SpeechOptions(Declared):
    language: str = option("auto", "The language that is spoken, such as German or ja. auto tells it from the sound.")
    translate: bool = option(default=False, tooltip="Writes it in English, whatever is spoken.")


@dataclass(frozen=True, repr=False)
class HearingOptions(Declared):
    speech_model: str = option(
        AUTO_SPEECH_MODEL,
        "The Whisper model that writes down what is said, for a model that does not hear. auto suits it to your "
        "machine, and none leaves a video's sound out.",
        is_later=True,
    )


@dataclass(frozen=True, repr=False)
class ShotOptions(Declared):
    min_seconds: float = option(1.0, "A shorter shot is left out.", between=(0, 3600), step=0.1)
    max_seconds: float = option(
        15.0, "A longer shot is split into equal parts. 0 leaves it whole.", between=(0, 3600), step=0.1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_seconds < self.min_seconds:
            raise InputError(f"max_seconds, {self.max_seconds:g}, is less than min_seconds, {self.min_seconds:g}.")


@dataclass(frozen=True, repr=False)
class WritingOptions(Declared):
    variations: int = option(
        1, "This many answers for each item, from the seed upwards.", between=(1, 64), is_later=True
    )
    keep_words: tuple[str, ...] = option(
        (),
        "Trigger words or phrases, a line each. The answer has them exactly so, whatever the model writes.",
        from_lines=parse_lines,
        placeholder="keep_words, a line each",
        is_later=True,
    )


@dataclass(frozen=True, repr=False)
class PromptOptions(Declared):
    freedom: str = option(
        "balanced",
        "How much may be invented. faithful adds no people or props; inventive may also pick a medium and add words.",
        choices=("faithful", "balanced", "inventive"),
    )
    seconds: float = option(5.0, "The length of the clip, for a video generator.", between=(0.5, 600), step=0.01)
    vary: str = option(
        "",
        "What alone the variations change, such as: only the camera angle. Blank lets the model plan whole takes.",
        is_later=True,
    )
    video_as: str = option(
        AUTO_USE,
        "What video is for: to become the prompt, to be edited, or to lend its motion. auto goes by the idea.",
        choices=(AUTO_USE, "prompt", "edit", "motion"),
        is_later=True,
    )
    audio_as: str = option(
        AUTO_USE,
        "What audio is for. With lip sync its words are spoken, and with voice your own lines. auto goes by the idea.",
        choices=(AUTO_USE, "lip sync", "voice"),
        is_later=True,
    )
    instructions: str = option(
        "", "A maker's system prompt for its own rewriter model. It takes the place of the guide.", is_later=True
    )


@dataclass(frozen=True, repr=False)
class StoryOptions(Declared):
    shots: int = option(
        5, "How many. A script that numbers or times its shots keeps its own.", between=(1, limits.STORY_SHOTS)
    )
    seconds: float = option(25.0, "The length of all shots together.", between=(1, 3600), step=0.5)
    fps: float = option(
        0.0, "Frames a second, for the frame counts. 0 takes the generator's own.", between=(0, 240), step=1
    )


@dataclass(frozen=True, repr=False)
class ToolOptions(Declared):
    tools: tuple[str, ...] = option(
        (),
        "A line each: loras, models, wildcards, documents, or SERVER/TOOL of an MCP server that you have allowed.",
        from_lines=parse_lines,
        placeholder="tools, a line each",
    )
    max_calls: int = option(8, "The most calls for one answer. Then the model has to answer.", between=(1, 100))


@dataclass(frozen=True, repr=False)
class JudgeOptions(Declared):
    threshold: float = option(0.5, "An image is kept if every line scores at least this.", between=(0, 1), step=0.05)


@dataclass(frozen=True, repr=False)
class TagOptions(Declared):
    tagger: str = option(DEFAULT_TAGGER, "wd-eva02-large, wd-vit for a CPU, or any owner/repo in their layout.")
    threshold: float = option(0.35, "The least score of a general tag.", between=(0.01, 1), step=0.01)
    character_threshold: float = option(0.85, "The least score of a character's tag.", between=(0.01, 1), step=0.01)
    tags_for: str = option(
        "a prompt", "For a prompt, brackets are escaped. A trainer takes them plain.", choices=("a prompt", "training")
    )
    with_rating: bool = option(default=False, tooltip="Adds the likeliest rating, such as general, as the last tag.")


@dataclass(frozen=True, repr=False)
class LocateOptions(Declared):
    convention: str = option(
        "auto",
        "How the model writes a box. Change it only if the boxes come out turned or shrunk.",
        choices=("auto", "xyxy_1000", "yxyx_1000", "xyxy_pixels"),
    )


def _parsed_quantization(typed: str) -> str:
    text = typed.strip()
    word = re.sub(r"^([48])[ _-]?bits?$", r"\1bit", text.lower()) or "auto"
    if word in ("auto", *LOAD_BITS):
        return word
    if re.fullmatch(GGUF_QUANTIZATION, word):
        return word.upper().replace("FP16", "F16").replace("FP32", "F32")
    if word.endswith(".gguf"):
        return text
    raise InputError(f"quantization must be auto, none, 8bit, 4bit, or a GGUF build such as Q5_K_M, not {typed!r}.")


def _parsed_projector(typed: str) -> str:
    """Fold `auto` and `none` to lower case. A file's name keeps its case."""
    text = typed.strip() or "auto"
    return text.lower() if text.lower() in ("auto", "none") else text


@dataclass(frozen=True, repr=False)
class ModelOptions(Declared):
    engine: str = option("auto", "auto takes the fastest that can run the model here.", choices=ENGINE_NAMES)
    device: str = option(
        "auto",
        "auto takes the GPU if the engine can use it.",
        offered=("auto", "cpu", "gpu", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "gpu:0", "gpu:1"),
    )
    context_length: int = option(
        0, "Tokens for input and answer together. 0 sizes it to the request.", between=(0, MAX_TOKENS)
    )
    quantization: str = option("auto", "auto, none, 8bit, 4bit, or a GGUF build such as Q5_K_M.")
    precision: str = option(
        "auto", "The number type of weights that are not quantised.", choices=("auto", "bfloat16", "float16", "float32")
    )
    gpu_layers: int = option(-1, "GGUF layers on the GPU. -1 takes as many as fit.", between=(-1, 1000))
    projector: str = option("auto", "A GGUF's mmproj file: auto, none, or its file name.")
    min_image_tokens: int = option(0, "The least detail for an image. 0 is the model's own.", between=(0, 65_536))
    max_image_tokens: int = option(0, "The most detail for an image. 0 is the model's own.", between=(0, 65_536))
    lora: str = option("", "An adapter for the model, as owner/repo or local:name.")
    lora_strength: float = option(1.0, "1 applies the adapter as it was trained.", between=(-4, 4), step=0.05)
    speculative: str = option(
        "auto",
        "Guesses several tokens at once. It changes speed, not quality.",
        choices=("auto", "off", "lookup", "dspark", "dflash", "mtp"),
    )
    memory_reserve_gib: float = option(
        -1.0, "Memory to leave free. -1 follows the settings.", between=(-1, 1024), step=0.5
    )
    modal_gpu: str = option(
        "auto", "auto rents the smallest that fits. Your settings cap it.", choices=("auto", *MODAL_GPUS)
    )
    vllm_mode: str = option(
        "auto",
        "eager starts sooner; throughput compiles, and then runs faster.",
        choices=("auto", "eager", "throughput"),
    )

    def __post_init__(self) -> None:
        # Typed text gets its one spelling here, so that nothing further on has to strip or fold it.
        spelt = {
            "quantization": _parsed_quantization(self.quantization),
            "device": self.device.strip().lower() or "auto",
            "projector": _parsed_projector(self.projector),
            "lora": self.lora.strip(),
        }
        for name, value in spelt.items():
            object.__setattr__(self, name, value)
        super().__post_init__()
        if self.max_image_tokens:
            require_range("min_image_tokens", self.min_image_tokens, 0, self.max_image_tokens)

    @property
    def bits(self) -> int:
        """The bits that a quantization of `8bit` or `4bit` asks for, or else 0."""
        return LOAD_BITS.get(self.quantization, 0)

    @property
    def gguf_build(self) -> str:
        return "" if self.quantization in ("auto", *LOAD_BITS) else self.quantization
