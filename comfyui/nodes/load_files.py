"""Nodes for documents and JSON."""

from collections.abc import Sequence

from comfy_api.latest import io

from ...structured import json_fields
from ..blockers import blocked
from ..widgets import Files, Schema
from .common import CATEGORY, RerunsWhenStale


class LoadFiles(RerunsWhenStale):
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
                io.Boolean.Input(
                    "send_figures",
                    default=False,
                    optional=True,
                    tooltip="Also sends PDF pages with a figure or a table as images. Needs a model that sees.",
                ),
            ],
            outputs=[Files.Output("files", tooltip="For LLM Generate or Choose.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, paths: str, pages: str, encoding: str, files: Sequence[object] | None = None, send_figures: bool = False
    ) -> io.NodeOutput:
        from .. import inputs

        return io.NodeOutput(
            [*(files or ()), *inputs.load_files(paths, pages, encoding, send_figures, cls.hidden.unique_id)]
        )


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
        from .. import inputs

        return io.NodeOutput(inputs.schema(fields))


class JSONField(RerunsWhenStale):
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
                    "path",
                    default="",
                    tooltip="The field, such as steps, people[0].name or people[*].name. Blank takes the whole.",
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
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, json: str, path: str) -> io.NodeOutput:
        from comfy_execution.graph_utils import ExecutionBlocker

        value = json_fields.pick(json, path)
        number, truth, text = json_fields.as_number(value), json_fields.as_boolean(value), json_fields.as_text(value)

        def missing(output: int, kind: str) -> ExecutionBlocker:
            """It fails only a node that uses it."""
            return blocked(cls.hidden.unique_id, output, f"The field {path!r} is {text[:80]!r}, not {kind}.")

        entries = [json_fields.as_text(entry) for entry in value] if isinstance(value, list) else [text]
        return io.NodeOutput(
            text,
            missing(1, "a number") if number is None else round(number),
            missing(2, "a number") if number is None else float(number),
            missing(3, "true or false") if truth is None else truth,
            entries or [ExecutionBlocker(None)],
        )
