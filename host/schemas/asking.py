"""Nodes that have a model write."""

import json
from collections.abc import Sequence

from comfy_api.latest import io

from .. import widgets
from ..widgets import History
from .common import CATEGORY, ReadsFiles


class Generate(ReadsFiles):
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
        from .. import work

        answers = work.generate(lists, cls.hidden.unique_id)
        results = [result for result, _ in answers]
        return io.NodeOutput(
            [result.response for result in results],
            [result.reasoning for result in results],
            [json.dumps(result.metadata, ensure_ascii=False) for result in results],
            [history for _, history in answers],
            ui=work.shown(results),
        )


class CaptionFolder(ReadsFiles):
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
        from .. import work

        report = work.caption_folder(inputs, cls.hidden.unique_id)
        return io.NodeOutput(report, ui={"resident_llm": [{"response": report}]})
