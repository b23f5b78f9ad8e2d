"""LLM Write Prompt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ...core.errors import LLMError
from ...core.events import Result
from ...core.options import HearingOptions, PromptOptions, WritingOptions
from ...core.watcher import Watcher
from .. import widgets
from ..display import shown, shown_as_revision, shown_as_takes
from ..lists import Gap, errors_of, resumed, with_gaps
from ..reruns import RerunsWhenStale, blocked
from ..saved.kept import kept_answers
from ..saved.queued import WRITE_PROMPT
from ..saved.texts import Round, Text, typed_in
from ..saved.variations import QueuedRun

if TYPE_CHECKING:
    from ...tasks.asking import Done
    from ...tasks.write.order import Order
    from ..inputs import Lists

_NEGATIVE_OUTPUT = 1
_LIST_OUTPUTS = (0, 4, 5)
_MAY_DIFFER_AHEAD = ("idea", "seed", "freedom", "seconds", "vary", "keep_words", "temperature", "shot")
_SWITCHED_OFF = "Switched off under enabled: your idea flows on as it is"


class WritePrompt(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        variations, keep_words = widgets.declared(WritingOptions)
        freedom, seconds, vary, video_as, audio_as, instructions = widgets.declared(PromptOptions)
        variations.optional = keep_words.optional = False  # so that they keep their places among the widgets
        instructions.multiline = True
        instructions.dynamic_prompts = False
        schema = io.Schema(
            node_id=WRITE_PROMPT,
            display_name="LLM Write Prompt",
            category=widgets.CATEGORY,
            description="Writes the prompt that a generator wants, from an idea, frames or references.",
            search_aliases=["prompt enhancer", "enhance prompt", "expand prompt", "rewrite prompt", "prompt writer"],
            inputs=[
                io.String.Input(
                    "idea",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder='idea, in any language. Put speech and lettering "in quotes"',
                    tooltip="What to make. Words in quotes come out exact, and the seed chooses among {a|b}.",
                ),
                *widgets.shared("generator"),
                freedom,
                io.MultiType.Input(seconds, [io.Int]),
                variations,
                *widgets.shared("seed"),
                keep_words,
                *widgets.shared("model", "run_on_modal", "temperature", "enable_reasoning", "max_image_side"),
                *widgets.shared("keep_model_loaded"),
                io.Image.Input("first_frame", optional=True, tooltip="The picture that a video begins on."),
                io.Image.Input("last_frame", optional=True, tooltip="The picture that a video ends on."),
                *widgets.shared("clip", "model_options", "sampling", "kept_answer"),
                widgets.pictures("To edit, or to take people and things from. Name it as in: the hat from picture 2."),
                widgets.hidden_text("change", "With kept_answer, a change to make to that prompt, such as: darker."),
                vary,
                io.Combo.Input(
                    "idea_as",
                    ["one", "lines"],
                    optional=True,
                    tooltip="With lines, each line of idea gets a prompt of its own.",
                ),
                video_as,
                audio_as,
                *widgets.declared(HearingOptions),
                io.Int.Input("shot", default=1, min=1, optional=True, tooltip="Which shot of story to write."),
                *widgets.shared("cast"),
                io.Video.Input(
                    "video", optional=True, tooltip="A clip to turn into a prompt, to edit, or to move like."
                ),
                io.Audio.Input("audio", optional=True, tooltip="Speech for lip sync, or a voice to speak your lines."),
                widgets.FilesSocket.Input("ideas", optional=True, tooltip="A text or CSV file, with an idea a line."),
                io.String.Input(
                    "story", optional=True, force_input=True, tooltip="LLM Write Story's plan_json, to write one shot."
                ),
                instructions,
                io.Boolean.Input(
                    "enabled", default=True, optional=True, tooltip="Off: idea flows on as it is, and no model runs."
                ),
            ],
            outputs=[
                io.String.Output("prompt", is_output_list=True, tooltip="One for each variation."),
                io.String.Output("negative", tooltip="The generator's negative prompt. Blank if it takes none."),
                io.String.Output("lines", tooltip="All the prompts in one text, one to a line."),
                io.String.Output("report", tooltip="What was checked, and any warnings."),
                io.String.Output(
                    "aspect_ratio", is_output_list=True, tooltip="Such as 16:9, if your idea or a rewriter chose one."
                ),
                io.String.Output("lyrics", is_output_list=True, tooltip="For a song, whose tags are in prompt."),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_input_list=True,
            is_output_node=True,
        )
        return widgets.folded(schema, face=("idea", "generator", "freedom", "seconds", "variations", "seed"))

    @classmethod
    def execute(cls, references: Lists | None = None, **lists: Sequence[Any]) -> io.NodeOutput:
        from ..inputs import first_text, given
        from ..running import watching
        from ..saved.answers import kept_results

        inputs = given({**lists, **(references or {})})
        if not inputs:
            return io.NodeOutput([], "", "", "", [], [], ui=shown([]))
        kept = kept_answers(first_text(inputs, "kept_answer"))
        change = first_text(inputs, "change").strip()
        with watching(cls.hidden.unique_id) as (watcher, _):
            if _is_off(inputs):
                return cls._output(inputs, _untouched(inputs["idea"]))
            if kept and change:
                return cls._revised(inputs, kept[0] or "", change, watcher)
            if kept:
                return cls._output(inputs, kept_results(kept))
            return cls._written(inputs, watcher)

    @classmethod
    def _written(cls, inputs: Lists, watcher: Watcher) -> io.NodeOutput:
        """By the model, unless the workflow holds variations for these very inputs."""
        from ...targets.holding import model_held
        from ...tasks.write.writer import write, write_the_rest
        from ..ahead import Ahead, Items
        from ..encoder.target import pipeline_for
        from ..inputs import for_the_run, job_from
        from ..orders import as_resolved, orders_from
        from ..saved.input_digest import orders_digest

        node_id = cls.hidden.unique_id
        run = QueuedRun(cls.hidden.prompt or {}, cls.hidden.extra_pnginfo)
        shared = for_the_run(inputs, "variations", "clip", "speech_model")
        count = WritingOptions().with_typed(shared).variations
        pipeline = pipeline_for(shared.get("clip"))
        job = job_from(shared, node_id)
        orders = orders_from(inputs, run.graph, node_id, watcher)
        speech_model = HearingOptions().with_typed(shared).speech_model

        def items_for(lists: Lists) -> Items[Order]:
            theirs = orders_from(lists, run.graph, node_id, Watcher(stopped=watcher.stopped))
            return Items(theirs, as_resolved(lists, theirs))

        def write_quietly(some: Sequence[Order], watcher: Watcher, done: Done) -> None:
            write_the_rest(pipeline, job, some, count, watcher, done=done, speech_model=speech_model)

        def write_its_own() -> list[Result]:
            own = Items(orders, as_resolved(inputs, orders))
            ahead = Ahead(node_id, run.graph, inputs, count, _MAY_DIFFER_AHEAD, items_for, write_quietly)
            with resumed(node_id, own.inputs, len(orders), count) as done, model_held():
                ahead.fill(own, done, watcher, pipeline=pipeline, job=job)
                return write(pipeline, job, orders, count, watcher, done=done, speech_model=speech_model)

        results, written = run.recalled_or_written(
            node_id,
            count=count,
            items=len(orders),
            typed=typed_in(inputs),
            digest=lambda: orders_digest(job, orders, speech_model),
            write=write_its_own,
        )
        return cls._output(inputs, results, written)

    @classmethod
    def _revised(cls, inputs: Lists, prompt: str, change: str, watcher: Watcher) -> io.NodeOutput:
        from ...tasks.revise.marks import changes_between
        from ...tasks.write.writer import revise
        from ..encoder.target import pipeline_for
        from ..inputs import for_the_run, job_from
        from ..orders import order_to_revise

        node_id = cls.hidden.unique_id
        shared = for_the_run(inputs, "clip")
        pipeline = pipeline_for(shared.get("clip"))
        order = order_to_revise(inputs, prompt, cls.hidden.prompt or {}, node_id)
        [result] = revise(pipeline, job_from(shared, node_id), order, change, watcher)
        output = cls._output(inputs, [result])
        marks = changes_between(prompt, result.response)
        output.ui.update(shown_as_revision(result, before=prompt, change=change, marks=marks))
        return output

    @classmethod
    def _output(cls, inputs: Lists, results: Sequence[Result], written: Round | None = None) -> io.NodeOutput:
        from ...tasks.write.songs import tags_and_lyrics
        from ...tasks.write.writer import as_lines, negative_for, report_of
        from ..orders import guide_from

        node_id = cls.hidden.unique_id
        prompts = [result.response for result in results]
        graph = cls.hidden.prompt or {}
        is_a_song = False
        try:
            guide = guide_from(inputs, graph, node_id)
            negative = "" if _is_off(inputs) else negative_for(guide, prompts)
            is_a_song = bool(guide.lyrics)
        except LLMError as error:  # a kept prompt needs no generator
            negative = blocked(node_id, _NEGATIVE_OUTPUT, str(error))
        halves = [tags_and_lyrics(prompt) if is_a_song else (prompt, "") for prompt in prompts]
        lists = [[first for first, _ in halves], list(map(cls._ratio_of, results)), [lyrics for _, lyrics in halves]]
        flowing, ratios, lyrics = with_gaps(lists, errors_of(results), graph, node_id, numbers=_LIST_OUTPUTS)
        lines = as_lines([result.response for result in results if not result.error])
        ui = shown_as_takes(results, written, node_id)
        return io.NodeOutput(flowing, negative, lines, report_of(results), ratios, lyrics, ui=ui)

    @classmethod
    def _ratio_of(cls, result: Result) -> str:
        """A kept or revised prompt has the ratio of the take that it came from."""
        from ...tasks.write.ratios import ratio_in
        from ...tasks.write.writer import ratio_of

        run = QueuedRun(cls.hidden.prompt or {}, cls.hidden.extra_pnginfo)
        return ratio_of(result) or ratio_in(run.first_report_of(cls.hidden.unique_id, result.response))


def _is_off(inputs: Lists) -> bool:
    """A revision is made all the same."""
    from ..inputs import first_text, for_the_run

    return not (first_text(inputs, "change").strip() or for_the_run(inputs, "enabled").get("enabled", True))


def _untouched(ideas: Sequence[object]) -> list[Result]:
    from ...tasks.failures import placeholder
    from ..inputs import text_in

    return [
        placeholder(item, "Its idea is missing, since it failed in an earlier node.")
        if isinstance(idea, Gap)
        else Text(text_in({"idea": idea}, "idea"), report=[_SWITCHED_OFF]).as_result(item)
        for item, idea in enumerate(ideas)
    ]
