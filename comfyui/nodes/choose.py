"""LLM Choose."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from .. import widgets
from ..display import card, shown
from ..lists import errors_of, resumed, with_gaps
from ..reruns import RerunsWhenStale, blocked

if TYPE_CHECKING:
    from ...tasks.choose import Chosen


_PROBABILITY_OUTPUT = 3
_NO_PROBABILITY = (
    "LLM Choose has no probability here. It needs enable_reasoning off, an engine that gives probabilities, and "
    "labels that the model would begin with."
)


class Choose(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
            node_id="ResidentLLMChoose",
            display_name="LLM Choose",
            category=widgets.CATEGORY,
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
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
            is_input_list=True,
            is_output_node=True,
        )
        return widgets.folded(schema, face=("question", "labels", "model", "run_on_modal"))

    @classmethod
    def execute(cls, **lists: Sequence[Any]) -> io.NodeOutput:
        node_id = cls.hidden.unique_id
        chosen = _choose({**lists, "prompt": lists["question"]}, node_id)

        def probability(one: Chosen) -> object:
            return max(one.shares.values()) if one.shares else blocked(node_id, _PROBABILITY_OUTPUT, _NO_PROBABILITY)

        cards = [[card(one.shares)] if one.shares else [] for one in chosen]
        results = [one.result for one in chosen]
        outputs = (
            [result.response for result in results],
            [one.index for one in chosen],
            [one.index == 0 for one in chosen],
            [None if one.result.error else probability(one) for one in chosen],
        )
        flowing = with_gaps(outputs, errors_of(results), cls.hidden.prompt or {}, node_id)
        return io.NodeOutput(*flowing, ui=shown(results, cards))


def _choose(lists: Mapping[str, Sequence[Any]], node_id: str) -> list[Chosen]:
    from ...tasks.choose import LabelQuestion, choose, parse_labels
    from ...tasks.generate.items import for_item
    from ..inputs import for_the_run, given, job_from, questions_from
    from ..running import PIPELINE, watching

    inputs = given(lists)
    if not inputs:
        return []
    shared = for_the_run(inputs)
    label_sets = [parse_labels(text) for text in inputs["labels"]]
    with watching(node_id) as (watcher, status):
        questions = questions_from(inputs, shared, node_id, watcher)
        label_questions = [LabelQuestion(question, for_item(label_sets, at)) for at, question in enumerate(questions)]
        status.expect(len(label_questions), verb="Choosing")
        with resumed(node_id, inputs, len(label_questions)) as done:
            return choose(PIPELINE, job_from(shared, node_id), label_questions, watcher, done)
