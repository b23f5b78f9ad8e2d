"""Nodes that have a model decide."""

from collections.abc import Sequence

from comfy_api.latest import io

from ...core.options import JudgeOptions, LocateOptions
from .. import widgets
from .common import CATEGORY, RerunsWhenStale, folded


class Choose(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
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
                io.Boolean.Output(
                    "is_first", is_output_list=True, tooltip="True for the first label. It fits a switch."
                ),
                io.Float.Output(
                    "probability", is_output_list=True, tooltip="The chosen label's share among the labels, up to 1."
                ),
            ],
            hidden=[io.Hidden.unique_id],
            is_input_list=True,
            is_output_node=True,
        )
        return folded(schema, face=("question", "labels", "model", "run_on_modal"))

    @classmethod
    def execute(cls, **lists: Sequence[object]) -> io.NodeOutput:
        from . import decisions

        return decisions.choose(lists, cls.hidden.unique_id)


_MODEL_INPUTS = ("model", "run_on_modal", "max_image_side", "keep_model_loaded", "model_options")
_IMAGES = "A batch, or a list of different sizes."


class Judge(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
            node_id="ResidentLLMJudge",
            display_name="LLM Judge",
            category=CATEGORY,
            description="Scores each image against your criteria, picks the best, and sorts out the rest.",
            search_aliases=["best of", "score", "rank", "filter images", "vqascore"],
            inputs=[
                io.Image.Input("images", tooltip=_IMAGES),
                io.String.Input(
                    "criteria",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="criteria, a line each: a red fox",
                    tooltip="What a good image shows, one thing a line. A line can also be a question for yes or no.",
                ),
                *widgets.declared(JudgeOptions),
                *widgets.shared(*_MODEL_INPUTS),
            ],
            outputs=[
                io.Image.Output("best", tooltip="The image with the highest score, even if that is below threshold."),
                io.Float.Output("scores", is_output_list=True, tooltip="From 0 to 1, in the order of the images."),
                io.Image.Output("kept", is_output_list=True, tooltip="Those that reach threshold, best first."),
                io.Image.Output("rejected", is_output_list=True, tooltip="The others, best first."),
                io.String.Output("report", tooltip="Each image's score for each line."),
            ],
            hidden=[io.Hidden.unique_id],
            is_input_list=True,
            is_output_node=True,
        )
        return folded(schema, face=("criteria", "threshold", "model", "run_on_modal"))

    @classmethod
    def execute(cls, **lists: Sequence[object]) -> io.NodeOutput:
        from . import decisions

        return decisions.judge(lists, cls.hidden.unique_id)


class Locate(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
            node_id="ResidentLLMLocate",
            display_name="LLM Locate",
            category=CATEGORY,
            description="Finds what you describe, and gives boxes and a mask of it.",
            search_aliases=["detect", "bounding box", "mask by text", "grounding", "find"],
            inputs=[
                io.Image.Input("images", tooltip=_IMAGES),
                io.String.Input(
                    "target",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="target: the red cup",
                    tooltip="What to find, in your own words. Each one that is there gets a box.",
                ),
                *widgets.declared(LocateOptions),
                *widgets.shared(*_MODEL_INPUTS),
            ],
            outputs=[
                io.BoundingBox.Output(
                    "boxes", is_output_list=True, tooltip="For Crop Image, Crop By Bounding Boxes, SAM and others."
                ),
                io.Mask.Output("mask", is_output_list=True, tooltip="White inside the boxes. Empty if none was found."),
                io.Image.Output("preview", is_output_list=True, tooltip="The images with labelled boxes."),
                io.String.Output("json", is_output_list=True, tooltip="The boxes as text: a list for each image."),
            ],
            hidden=[io.Hidden.unique_id],
            is_input_list=True,
            is_output_node=True,
        )
        return folded(schema, face=("target", "model", "run_on_modal"))

    @classmethod
    def execute(cls, **lists: Sequence[object]) -> io.NodeOutput:
        from . import decisions

        return decisions.locate(lists, cls.hidden.unique_id)
