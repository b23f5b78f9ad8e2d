"""The nodes' schemas. Saved workflows store widgets by position and links by index, so only ever append."""

import json
from collections.abc import Sequence
from typing import Any

from comfy_api.latest import ComfyExtension, io

from .core.options import ModelOptions, Sampling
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
        return io.Schema(
            node_id="ResidentLLMModelOptions",
            display_name="LLM Model Options",
            category=CATEGORY,
            description="How a model is loaded. Without this node, all of it is chosen to fit the machine.",
            inputs=widgets.declared(ModelOptions),
            outputs=[Options.Output("model_options", tooltip="For LLM Generate, Caption Folder or Choose.")],
        )

    @classmethod
    def execute(cls, **typed: Any) -> io.NodeOutput:
        return io.NodeOutput(ModelOptions().with_typed(typed))


class SamplingNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMSampling",
            display_name="LLM Sampling",
            category=CATEGORY,
            description="How each next word is picked, and when the model stops.",
            inputs=[entry for entry in widgets.declared(Sampling) if entry.id not in widgets.ON_ASKING_NODES],
            outputs=[SamplingOptions.Output("sampling", tooltip="For LLM Generate or Caption Folder.")],
        )

    @classmethod
    def execute(cls, **typed: Any) -> io.NodeOutput:
        return io.NodeOutput(Sampling().with_typed(typed))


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
