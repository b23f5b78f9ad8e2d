"""The nodes' schemas. Saved workflows store widgets by position and links by index, so only ever append."""

import json
from collections.abc import Sequence
from typing import Any

from comfy_api.latest import ComfyExtension, io

from .core import options as values
from .core.options import ModelOptions, Sampling
from .core.sampling_text import parse_logit_bias, parse_stop_strings
from .host import widgets
from .host.changes import CHANGES
from .host.folders import register_model_folder
from .host.routes import register_routes
from .host.widgets import Files, History, Options, SamplingOptions, Schema
from .tasks import schemas

CATEGORY = "LLM"


class _ReadsFiles(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> int:
        return CHANGES.version(cls.hidden.unique_id)


class Generate(_ReadsFiles):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMGenerate",
            display_name="LLM Generate",
            category=CATEGORY,
            description="Asks a language or vision model about text, images, video, audio and documents.",
            search_aliases=["caption", "describe", "vlm", "chat", "prompt writer"],
            inputs=[
                io.String.Input(
                    "prompt",
                    multiline=True,
                    dynamic_prompts=False,
                    default="Write one sentence about a lighthouse.",
                    tooltip="What to ask. A list of prompts gives a list of answers.",
                ),
                *widgets.shared(
                    "system_prompt",
                    "model",
                    "run_on_modal",
                    "preset",
                    "max_new_tokens",
                    "temperature",
                    "seed",
                    "enable_reasoning",
                ),
                *widgets.shared("images_as", "max_image_side", "video_frames", "keep_model_loaded"),
                *widgets.shared("images", "video", "audio", "files", "history", "schema", "model_options", "sampling"),
            ],
            outputs=[
                io.String.Output("response", is_output_list=True, tooltip="The answer, without any reasoning."),
                io.String.Output("reasoning", is_output_list=True, tooltip="What the model thought first."),
                io.String.Output(
                    "metadata_json", is_output_list=True, tooltip="Engine, commit, tokens, times, memory and warnings."
                ),
                History.Output(
                    "history", is_output_list=True, tooltip="The conversation so far, for another LLM Generate."
                ),
            ],
            hidden=[io.Hidden.unique_id],
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def execute(cls, **lists: Sequence[object]) -> io.NodeOutput:
        from .host import work

        answers = work.generate(lists, cls.hidden.unique_id)
        results = [result for result, _ in answers]
        return io.NodeOutput(
            [result.response for result in results],
            [result.reasoning for result in results],
            [json.dumps(result.metadata, ensure_ascii=False) for result in results],
            [history for _, history in answers],
            ui=work.shown(results),
        )


class ModelOptionsNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        devices = ["auto", "cpu", "gpu", "mps", *(f"cuda:{index}" for index in range(4)), "gpu:0", "gpu:1"]
        return io.Schema(
            node_id="ResidentLLMModelOptions",
            display_name="LLM Model Options",
            category=CATEGORY,
            description="How a model is loaded. Without this node, all of it is chosen to fit the machine.",
            inputs=[
                io.Combo.Input(
                    "engine", list(values.ENGINE_NAMES), tooltip="auto takes the fastest that can run the model here."
                ),
                io.Combo.Input("device", devices, tooltip="auto takes the GPU if the engine can use it."),
                io.Int.Input(
                    "context_length",
                    default=0,
                    min=0,
                    max=values.MAX_TOKENS,
                    tooltip="Tokens for input and answer together. 0 sizes it to the request.",
                ),
                io.String.Input(
                    "quantization", default="auto", tooltip="auto, none, 8bit, 4bit, or a GGUF build such as Q5_K_M."
                ),
                io.Combo.Input(
                    "precision", list(values.PRECISIONS), tooltip="The number type of weights that are not quantised."
                ),
                io.Int.Input(
                    "gpu_layers",
                    default=-1,
                    min=-1,
                    max=1000,
                    tooltip="GGUF layers on the GPU. -1 takes as many as fit.",
                ),
                io.String.Input(
                    "projector", default="auto", tooltip="A GGUF's mmproj file: auto, none, or its file name."
                ),
                io.Int.Input(
                    "min_image_tokens",
                    default=0,
                    min=0,
                    max=65_536,
                    tooltip="The least detail for an image. 0 is the model's own.",
                ),
                io.Int.Input(
                    "max_image_tokens",
                    default=0,
                    min=0,
                    max=65_536,
                    tooltip="The most detail for an image. 0 is the model's own.",
                ),
                io.String.Input("lora", default="", tooltip="An adapter for the model, as owner/repo or local:name."),
                io.Float.Input(
                    "lora_strength",
                    default=1.0,
                    min=-4,
                    max=4,
                    step=0.05,
                    tooltip="1 applies the adapter as it was trained.",
                ),
                io.Combo.Input(
                    "speculative",
                    list(values.SPECULATIVE_MODES),
                    tooltip="Guesses several tokens at once. It changes speed, not quality.",
                ),
                io.Float.Input(
                    "memory_reserve_gib",
                    default=-1.0,
                    min=-1,
                    max=1024,
                    step=0.5,
                    tooltip="Memory to leave free. -1 follows the settings.",
                ),
                io.Combo.Input(
                    "modal_gpu",
                    ["auto", *values.MODAL_GPUS],
                    tooltip="auto rents the smallest that fits. Your settings cap it.",
                ),
                io.Combo.Input(
                    "vllm_mode",
                    list(values.VLLM_MODES),
                    tooltip="eager starts sooner; throughput compiles, and then runs faster.",
                ),
            ],
            outputs=[Options.Output("model_options", tooltip="For LLM Generate, Caption Folder or Choose.")],
        )

    @classmethod
    def execute(cls, **options: Any) -> io.NodeOutput:
        return io.NodeOutput(ModelOptions(**options))


class SamplingNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMSampling",
            display_name="LLM Sampling",
            category=CATEGORY,
            description="How each next word is picked, and when the model stops.",
            inputs=[
                io.Float.Input(
                    "top_p",
                    default=Sampling.top_p,
                    min=0.01,
                    max=1,
                    step=0.01,
                    tooltip="Keeps the likeliest tokens that add up to this. 1 is off.",
                ),
                io.Int.Input(
                    "top_k",
                    default=Sampling.top_k,
                    min=0,
                    max=10_000,
                    tooltip="Keeps this many of the likeliest tokens. 0 is off.",
                ),
                io.Float.Input(
                    "min_p",
                    default=0.0,
                    min=0,
                    max=1,
                    step=0.01,
                    tooltip="Drops tokens below this share of the likeliest one. 0 is off.",
                ),
                io.Float.Input(
                    "repetition_penalty", default=1.0, min=0.5, max=2, step=0.01, tooltip="Above 1 discourages repeats."
                ),
                io.Float.Input(
                    "presence_penalty",
                    default=0.0,
                    min=-2,
                    max=2,
                    step=0.05,
                    tooltip="Above 0 discourages any token already used.",
                ),
                io.Float.Input(
                    "frequency_penalty",
                    default=0.0,
                    min=-2,
                    max=2,
                    step=0.05,
                    tooltip="Above 0 discourages a token more each time it is used.",
                ),
                io.String.Input(
                    "logit_bias",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="logit_bias, a line each: word: -5",
                    tooltip="Lines of word: number, or token id: number. -100 bans it.",
                ),
                io.String.Input(
                    "stop_strings",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="stop_strings, a line each",
                    tooltip="The answer ends before any of these. Write a line break as \\n.",
                ),
                io.Int.Input(
                    "reasoning_budget",
                    default=0,
                    min=0,
                    max=values.MAX_TOKENS,
                    tooltip="The most tokens for reasoning. 0 leaves room for the answer.",
                ),
            ],
            outputs=[SamplingOptions.Output("sampling", tooltip="For LLM Generate or Caption Folder.")],
        )

    @classmethod
    def execute(cls, logit_bias: str, stop_strings: str, **numbers: Any) -> io.NodeOutput:
        return io.NodeOutput(
            Sampling(logit_bias=parse_logit_bias(logit_bias), stop=parse_stop_strings(stop_strings), **numbers)
        )


class LoadFiles(_ReadsFiles):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMFiles",
            display_name="LLM Load Files",
            category=CATEGORY,
            description="Documents for a model to read: PDF, DOCX, XLSX, HTML, CSV, JSON, subtitles, code and text.",
            inputs=[
                io.String.Input(
                    "paths",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="paths, a line each",
                    tooltip="A line for each file, in ComfyUI's input folder or a folder that you allowed.",
                ),
                io.String.Input("pages", default="", tooltip="Of a PDF, such as 1-3, 7. Blank reads all."),
                io.String.Input(
                    "encoding",
                    default="auto",
                    tooltip="Of a text file that is not UTF-8, such as cp1252, shift_jis or gbk.",
                ),
                Files.Input("files", optional=True, tooltip="More files, which come before these."),
            ],
            outputs=[Files.Output("files", tooltip="For LLM Generate or Choose.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, paths: str, pages: str, encoding: str, files: Sequence[object] | None = None) -> io.NodeOutput:
        from .host import work

        return io.NodeOutput([*(files or ()), *work.load_files(paths, pages, encoding, cls.hidden.unique_id)])


class CaptionFolder(_ReadsFiles):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMCaptionFolder",
            display_name="LLM Caption Folder",
            category=CATEGORY,
            description="Writes a .txt caption beside each image and video of a dataset. A stopped run carries on.",
            inputs=[
                io.String.Input(
                    "folder",
                    default="",
                    tooltip="A folder in ComfyUI's input folder, or the full path of one that you allowed.",
                ),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    tooltip="Your own instructions, added to the preset's.",
                ),
                *widgets.shared("system_prompt", "model", "run_on_modal"),
                widgets.preset("caption-detailed"),
                io.String.Input("trigger_word", default="", tooltip="Starts every caption, followed by a comma."),
                io.String.Input("prefix", default="", tooltip="Text before the model's words."),
                io.String.Input("suffix", default="", tooltip="Text after the model's words."),
                io.Combo.Input(
                    "existing", ["skip", "overwrite", "append"], tooltip="What to do where a caption is already there."
                ),
                io.Boolean.Input("recursive", default=False, tooltip="Also caption the folders inside."),
                io.Boolean.Input(
                    "write_metadata",
                    default=False,
                    tooltip="Also write metadata.jsonl, with every file and its caption.",
                ),
                *widgets.shared(
                    "max_new_tokens",
                    "temperature",
                    "seed",
                    "enable_reasoning",
                    "max_image_side",
                    "video_frames",
                    "keep_model_loaded",
                ),
                *widgets.shared("schema", "model_options", "sampling"),
            ],
            outputs=[io.String.Output("report", tooltip="How many were captioned, skipped and failed, and why.")],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, **inputs: object) -> io.NodeOutput:
        from .host import work

        report = work.caption_folder(inputs, cls.hidden.unique_id)
        return io.NodeOutput(report, ui={"resident_llm": [{"response": report}]})


class SchemaNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        example = "subject: text\nmood: calm | tense | joyful\nsteps: integer 10..40\ntags: list 1..5 of text"
        return io.Schema(
            node_id="ResidentLLMSchema",
            display_name="LLM Schema",
            category=CATEGORY,
            description="Makes the answer JSON with exactly these fields.",
            inputs=[
                io.String.Input(
                    "fields",
                    multiline=True,
                    dynamic_prompts=False,
                    default=example,
                    tooltip="One field a line, as in the example, or a full JSON Schema.",
                )
            ],
            outputs=[Schema.Output("schema", tooltip="For LLM Generate or Caption Folder.")],
        )

    @classmethod
    def execute(cls, fields: str) -> io.NodeOutput:
        return io.NodeOutput(schemas.parse_schema(fields))


class JSONField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMJSONField",
            display_name="LLM JSON Field",
            category=CATEGORY,
            description="Takes one field out of JSON, so that it can drive another node.",
            inputs=[
                io.String.Input("json", force_input=True, tooltip="The response of an LLM Generate that has a schema."),
                io.String.Input(
                    "path", default="", tooltip="The field, such as steps or people[0].name. Blank takes the whole."
                ),
            ],
            outputs=[
                io.String.Output("string", tooltip="The field as text. A list is joined with commas."),
                io.Int.Output("int", tooltip="The field, rounded to a whole number."),
                io.Float.Output("float", tooltip="The field as a number."),
                io.Boolean.Output("boolean", tooltip="The field as true or false."),
                io.String.Output(
                    "list", is_output_list=True, tooltip="A list's entries; the next node runs once for each."
                ),
            ],
        )

    @classmethod
    def execute(cls, json: str, path: str) -> io.NodeOutput:
        from comfy_execution.graph_utils import ExecutionBlocker

        value = schemas.pick(json, path)
        number, truth, text = schemas.as_number(value), schemas.as_boolean(value), schemas.as_text(value)
        # An output that the value cannot fill fails only a node that uses it.
        not_number, not_truth = (
            ExecutionBlocker(f"The field {path!r} is {text[:80]!r}, not {kind}.")
            for kind in ("a number", "true or false")
        )
        entries = [schemas.as_text(entry) for entry in value] if isinstance(value, list) else [text]
        numbers = (not_number, not_number) if number is None else (round(number), float(number))
        return io.NodeOutput(text, *numbers, not_truth if truth is None else truth, entries or [ExecutionBlocker(None)])


class Choose(_ReadsFiles):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMChoose",
            display_name="LLM Choose",
            category=CATEGORY,
            description="Answers a question with exactly one of your labels.",
            inputs=[
                io.String.Input(
                    "question",
                    multiline=True,
                    dynamic_prompts=False,
                    default="Is this a photo or a drawing?",
                    tooltip="What the model should decide.",
                ),
                io.String.Input(
                    "labels",
                    multiline=True,
                    dynamic_prompts=False,
                    default="photo\ndrawing",
                    tooltip="The possible answers, one a line.",
                ),
                *widgets.shared(
                    "model",
                    "run_on_modal",
                    "enable_reasoning",
                    "images_as",
                    "max_image_side",
                    "video_frames",
                    "keep_model_loaded",
                ),
                *widgets.shared("images", "video", "audio", "files", "history", "model_options"),
            ],
            outputs=[
                io.String.Output("label", is_output_list=True, tooltip="The chosen label."),
                io.Int.Output("index", is_output_list=True, tooltip="Its place among the labels, from 0."),
            ],
            hidden=[io.Hidden.unique_id],
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def execute(cls, **lists: Sequence[object]) -> io.NodeOutput:
        from .host import work

        chosen = work.choose(lists, cls.hidden.unique_id)
        results = [result for result, _ in chosen]
        return io.NodeOutput(
            [result.response for result in results], [index for _, index in chosen], ui=work.shown(results)
        )


class Unload(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        anything = io.MatchType.Template("value")
        return io.Schema(
            node_id="ResidentLLMUnload",
            display_name="LLM Unload",
            category=CATEGORY,
            description="Unloads every language model, then passes its input on.",
            inputs=[
                io.MatchType.Input(
                    "value", anything, optional=True, tooltip="Anything. The models are unloaded once it arrives."
                )
            ],
            outputs=[io.MatchType.Output(anything, "value", is_output_list=True, tooltip="The same value.")],
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> float:
        # With an input, it runs whenever that does, and leaves the nodes after it cached. Alone, it always runs.
        return 0 if inputs else float("nan")

    @classmethod
    def execute(cls, value: Sequence[object] = (None,)) -> io.NodeOutput:
        from .host.running import PIPELINE

        PIPELINE.manager.unload(later=True)
        return io.NodeOutput(list(value))


class ResidentLLMExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_model_folder()
        register_routes()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            Generate,
            ModelOptionsNode,
            SamplingNode,
            LoadFiles,
            CaptionFolder,
            SchemaNode,
            JSONField,
            Choose,
            Unload,
        ]
