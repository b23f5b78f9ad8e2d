"""Nodes that have a model decide."""

from collections.abc import Sequence

from comfy_api.latest import io

from .. import widgets
from .common import CATEGORY, ReadsFiles


class Choose(ReadsFiles):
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
        from .. import work

        chosen = work.choose(lists, cls.hidden.unique_id)
        results = [result for result, _ in chosen]
        return io.NodeOutput(
            [result.response for result in results], [index for _, index in chosen], ui=work.shown(results)
        )
