"""Nodes that have a model write."""

import json
from collections.abc import Sequence

from comfy_api.latest import io

from ...core.options import WritingOptions
from ...tasks.caption.options import CaptionOptions
from .. import widgets
from ..saved.variations import Run
from ..widgets import History
from .common import CATEGORY, RerunsWhenStale, folded


class Generate(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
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
                    default="",
                    placeholder="prompt: a question, or an idea for the preset",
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
                *widgets.declared(WritingOptions),
                io.String.Input(
                    "kept_answer",
                    default="",
                    optional=True,
                    socketless=True,
                    extra_dict={"hidden": True},  # the node's own panel shows and edits it
                    tooltip="Unless blank, this is the response, and no model runs.",
                ),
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
            hidden=[io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_input_list=True,
            is_output_node=True,
        )
        face = ("prompt", "model", "run_on_modal", "preset", "max_new_tokens", "seed", "variations", "kept_answer")
        return folded(schema, face=face)

    @classmethod
    def execute(cls, **lists: Sequence[object]) -> io.NodeOutput:
        from ..saved import answers

        run = Run(cls.hidden.prompt or {}, cls.hidden.extra_pnginfo)
        generated = answers.generate(lists, cls.hidden.unique_id, run)
        results = [result for result, _ in generated.answers]
        return io.NodeOutput(
            [result.response for result in results],
            [result.reasoning for result in results],
            [json.dumps(result.metadata, ensure_ascii=False) for result in results],
            [history for _, history in generated.answers],
            ui=generated.shown(),
        )


class CaptionFolder(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        captioning = widgets.declared(CaptionOptions)
        schema = io.Schema(
            node_id="ResidentLLMCaptionFolder",
            display_name="LLM Caption Folder",
            category=CATEGORY,
            description="Writes a caption beside each image and video of a dataset. A stopped run carries on.",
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
                    tooltip="Added to the preset's instructions. {tags}, {filename} and {folder} are filled in.",
                ),
                *widgets.shared("system_prompt", "model", "run_on_modal"),
                widgets.preset("caption-detailed"),
                *(entry for entry in captioning if not entry.optional),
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
                *(entry for entry in captioning if entry.optional),
            ],
            outputs=[
                io.String.Output("report", tooltip="How many were captioned, skipped and failed, and why."),
                io.String.Output("captions", is_output_list=True, tooltip="Every caption that the folder now has."),
                io.String.Output("file_names", is_output_list=True, tooltip="The image or video of each caption."),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
            is_output_node=True,
        )
        face = ("folder", "prompt", "model", "run_on_modal", "preset", "trigger_word", "existing", "limit")
        return folded(schema, face=face)

    @classmethod
    def execute(cls, **inputs: object) -> io.NodeOutput:
        from . import captioning

        report, captions = captioning.caption_folder(inputs, cls.hidden.unique_id, cls.hidden.prompt or {})
        shown = {
            "response": str(report),
            "has_failures": bool(report.problems),
            "place": {name: inputs[name] for name in captioning.PLACE if name in inputs},
        }
        return io.NodeOutput(str(report), list(captions.values()), list(captions), ui={"resident_llm": [shown]})
