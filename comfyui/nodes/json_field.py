"""LLM JSON Field."""

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ...structured import json_fields
from .. import widgets
from ..reruns import RerunsWhenStale, blocked


class JSONField(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMJSONField",
            display_name="LLM JSON Field",
            category=widgets.CATEGORY,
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
        value = json_fields.pick(json, path)
        number = json_fields.as_number(value)
        truth = json_fields.as_boolean(value)
        text = json_fields.as_text(value)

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
