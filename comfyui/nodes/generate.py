"""LLM Generate."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ...core.events import Result
from ...core.options import HearingOptions, WritingOptions
from ...core.watcher import Watcher
from .. import widgets
from ..display import shown_as_takes
from ..lists import errors_of, resumed, with_gaps
from ..reruns import RerunsWhenStale
from ..saved.kept import kept_answers
from ..saved.texts import Round, typed_in
from ..saved.variations import QueuedRun

if TYPE_CHECKING:
    from ...tasks.asking import Done
    from ...tasks.question import History, Question
    from ..inputs import Lists

_MAY_DIFFER_AHEAD = ("prompt", "system_prompt", "preset", "seed", "temperature", "keep_words")


class Generate(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
            node_id="ResidentLLMGenerate",
            display_name="LLM Generate",
            category=widgets.CATEGORY,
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
                *widgets.shared("kept_answer", "clip"),
                *widgets.declared(HearingOptions),
                widgets.ToolsSocket.Input("tools", optional=True, tooltip="From LLM Tools: what the model may call."),
            ],
            outputs=[
                io.String.Output("response", is_output_list=True, tooltip="The answer, without any reasoning."),
                io.String.Output("reasoning", is_output_list=True, tooltip="What the model thought first."),
                io.String.Output(
                    "metadata_json", is_output_list=True, tooltip="Engine, commit, tokens, times, memory and warnings."
                ),
                widgets.HistorySocket.Output(
                    "history", is_output_list=True, tooltip="The conversation so far, for another LLM Generate."
                ),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_input_list=True,
            is_output_node=True,
        )
        face = ("prompt", "model", "run_on_modal", "preset", "max_new_tokens", "seed", "variations")
        return widgets.folded(schema, face=face)

    @classmethod
    def execute(cls, **lists: Sequence[Any]) -> io.NodeOutput:
        from ...tasks.generate.items import task_for
        from ..inputs import first_text, for_the_run, given, questions_from
        from ..running import watching
        from ..saved.answers import as_kept

        node_id = cls.hidden.unique_id
        inputs = given(lists)
        if not inputs:
            return cls._output([])
        kept = kept_answers(first_text(inputs, "kept_answer"))
        shared = for_the_run(inputs, "variations", "clip", "speech_model", "tools")
        count = WritingOptions().with_typed(shared).variations
        with watching(node_id) as (watcher, status):
            items = questions_from(inputs, shared, node_id, watcher)
            if kept:
                return cls._output(as_kept(kept, items))
            status.expect(len(items) * count, task_for(items[0]).most_tokens)
            return cls._written(inputs, shared, items, count, watcher)

    @classmethod
    def _written(
        cls, inputs: Lists, shared: Mapping[str, Any], items: Sequence[Question], count: int, watcher: Watcher
    ) -> io.NodeOutput:
        """By the model, unless the workflow holds variations for these very inputs."""
        from ...targets.holding import model_held
        from ...tasks.generate.items import answer_the_rest, ask
        from ...tasks.speech.hearing import Hearing, with_usable_sound
        from ..ahead import Ahead, Items
        from ..encoder.target import pipeline_for
        from ..inputs import job_from, questions_from, toolbox_for
        from ..saved.answers import history_of
        from ..saved.input_digest import input_digest

        node_id = cls.hidden.unique_id
        job = job_from(shared, node_id)
        pipeline = pipeline_for(shared.get("clip"))
        asked = [varied for item in items for varied in item.variations(count)]
        speech_model = HearingOptions().with_typed(shared).speech_model
        hearing = Hearing(pipeline, job, speech_model, watcher)
        answers: list[tuple[Result, History]] = []

        def items_of(lists: Lists, questions: Sequence[Question]) -> Items[Question]:
            return Items(questions, {**lists, "preset": [repr(question.preset) for question in questions]})

        def items_for(lists: Lists) -> Items[Question]:
            return items_of(lists, questions_from(lists, shared, node_id, Watcher(stopped=watcher.stopped)))

        def as_heard(questions: Sequence[Question]) -> list[Question]:
            varied = [one for question in questions for one in question.variations(count)]
            return with_usable_sound(varied, hearing)

        def answer_quietly(questions: Sequence[Question], watcher: Watcher, done: Done) -> None:
            answer_the_rest(pipeline, job, as_heard(questions), watcher, done)

        def write() -> list[Result]:
            own = items_of(inputs, items)
            ahead = Ahead(node_id, cls.hidden.prompt or {}, inputs, count, _MAY_DIFFER_AHEAD, items_for, answer_quietly)
            with (
                resumed(node_id, own.inputs, len(items), count) as done,
                toolbox_for(shared.get("tools"), node_id, watcher) as toolbox,
                model_held(),
            ):
                if not toolbox:
                    ahead.fill(own, done, watcher, pipeline=pipeline, job=job)
                answers.extend(ask(pipeline, job, as_heard(items), watcher, toolbox, count=count, done=done))
            return [result for result, _ in answers]

        results, written = QueuedRun(cls.hidden.prompt or {}, cls.hidden.extra_pnginfo).recalled_or_written(
            node_id,
            count=count,
            items=len(items),
            typed=typed_in(inputs),
            digest=lambda: input_digest(job, items, inputs.get("preset", ()), speech_model, shared.get("tools")),
            write=write,
        )
        # A lone item has fewer results than questions where a variation was left out.
        recalled = ((result, history_of(question, result)) for question, result in zip(asked, results, strict=False))
        return cls._output(answers or list(recalled), written)

    @classmethod
    def _output(cls, answers: Sequence[tuple[Result, History]], written: Round | None = None) -> io.NodeOutput:
        """Each item's variations follow one another."""
        node_id = cls.hidden.unique_id
        results = [result for result, _ in answers]
        outputs = (
            [result.response for result in results],
            [result.reasoning for result in results],
            [json.dumps(result.metadata, ensure_ascii=False) for result in results],
            [history for _, history in answers],
        )
        flowing = with_gaps(outputs, errors_of(results), cls.hidden.prompt or {}, node_id)
        return io.NodeOutput(*flowing, ui=shown_as_takes(results, written, node_id))
