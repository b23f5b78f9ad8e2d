"""One captioning job: what makes it the same job again, what it asks, and what it makes of an answer."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...core.errors import AnswerError, InputError
from ...core.events import Json, Result
from ...core.options import MAX_SEED, NO_SPEECH_MODEL, MediaOptions
from ...core.values import Job, Part, Text
from ...core.watcher import Watcher
from ...dataset.items import Item
from ...dataset.options import NO_TRAINER, USUAL_PRESET, CaptionOptions
from ...dataset.parts import CUT_OFF, MADE_UP_SPEECH, Piece, name_in
from ...dataset.text import digest
from ...media.audio import clips_of
from ...media.images import image_from_file, is_animated
from ...media.sound import Soundtrack
from ...media.video import video_from_file
from ...prompts.answer_check import was_cut_off
from ...prompts.presets import Preset
from ...prompts.prompt_syntax import within
from ..question import Question
from ..speech.hearing import with_sound, with_speech
from .captioning import UNHEARD, Captioning
from .hints import filled, placeholders
from .listening import ClipSound
from .purpose import Purpose

# Another seed or limit gives another try at the same job. Where and how fast a model runs changes nothing either.
_NOT_THE_JOB = {"seed", "max_new_tokens", "reasoning_budget"}
_OF_THE_MODEL = {"quantization", "projector", "min_image_tokens", "max_image_tokens", "lora", "lora_strength"}
_NO_TAG = "no tag is likely enough. Lower tag_threshold."
_TAGS_ALONE = Preset(name="a tagger", output="tags")  # takes the place of all that a language model would be asked


@dataclass(frozen=True)
class Material:
    """All that one caption is made from."""

    item: Item
    hints: Mapping[str, str]
    controls: Sequence[Item]
    sound: ClipSound


@dataclass(frozen=True)
class Recipe:
    job: Job
    question: Question
    options: CaptionOptions = CaptionOptions()
    media: MediaOptions = MediaOptions()
    keeps_appended: bool = False  # whether another node appends to these captions, so that overwriting spares its part

    def __post_init__(self) -> None:
        if self.options.tagging and "tags" not in placeholders(self.question):
            object.__setattr__(self, "question", Question("", preset=_TAGS_ALONE))
        if self.options.extension.lower() == "json" and not self.writes_json:
            raise InputError(
                "A .json caption needs a schema, and cannot be appended to or take a trigger word, prefix or suffix."
            )
        options = self.options
        preset = self.question.preset
        if preset.needs == "pair" and not options.control_folder.strip():
            raise InputError(f"{preset.name} needs control_folder: the folder of the pictures from before the edit.")
        if "trigger" in self.placeholders and not (self._name or preset.trigger_stands_for):
            raise InputError("The prompt has {trigger}, but trigger_word is blank. Type one.")
        if "speech" in self.placeholders and options.speech_model.strip().lower() == NO_SPEECH_MODEL:
            raise InputError("The prompt has {speech}, but speech_model is none. Set it to auto.")
        if options.export_for != NO_TRAINER and options.output_folder.strip():
            raise InputError(
                f"{options.export_for} looks for each caption beside its picture. Leave output_folder blank."
            )

    @functools.cached_property
    def placeholders(self) -> set[str]:
        return placeholders(self.question)

    @property
    def tags_alone(self) -> bool:
        return self.question.preset == _TAGS_ALONE

    @property
    def hints_from_files(self) -> set[str]:
        return self.placeholders - {"tags"} if self.options.tagging else self.placeholders

    @property
    def _name(self) -> str:
        """The trigger, if it is to stand in the sentence."""
        return name_in(_one_line(self.options.trigger)) if "trigger" in self.placeholders else ""

    @property
    def appends(self) -> bool:
        return self.options.existing == "append"

    @property
    def writes_json(self) -> bool:
        """Whether captions are saved as JSON. Text around JSON would spoil it, so then its values become a caption."""
        options = self.options
        is_surrounded = self.appends or (options.trigger + options.prefix + options.suffix).strip()
        return bool(self.question.schema) and not is_surrounded

    @property
    def checks_claims(self) -> bool:
        """Whether claims are checked. An edit's instruction makes none, and nor does JSON."""
        return self.options.check_claims and not (self.options.control_folder.strip() or self.writes_json)

    def blank_piece(self, item: Item) -> Piece:
        """Returns this job's piece for an item, without what depends on the file's content and the answer."""
        return self._pieces[item.is_video]

    @functools.cached_property
    def _pieces(self) -> dict[bool, Piece]:
        question = self.question
        options = self.options
        sampling = self.question.sampling
        # The digest takes the preset's name, so that a reworded preset replaces what it appended before.
        asked = digest(question.preset.name, question.prompt.strip(), question.system.strip(), question.schema)
        examples = [(example.text, example.answer) for example in question.preset.examples]
        settings: tuple[object, ...] = (
            (asked, question.preset.instruction, question.preset.system, question.preset.output, question.reasoning),
            (examples, question.preset.answer_schema, question.preset.layout),
            {name: getattr(sampling, name) for name in sampling.changed().keys() - _NOT_THE_JOB},
            {name: getattr(self.job.options, name) for name in self.job.options.changed().keys() & _OF_THE_MODEL},
            (self.job.model.strip(), self.media.max_image_side, options.max_words, self.writes_json),
            *self._later_settings(),
        )
        if self.tags_alone:
            settings = (options.max_words, *self._later_settings())
        piece = Piece(
            asked,
            digest(settings),
            is_tags=question.preset.output == "tags",
            is_appended=self.appends,
            trigger=_one_line(options.trigger),
            prefix=_one_line(options.prefix),
            suffix=_one_line(options.suffix),
            token_limit=sampling.max_new_tokens,
            seed=sampling.seed,
            only=list_digest(options.only),
        )
        speech_model = [options.speech_model] if "speech_model" in options.changed() else []
        return {False: piece, True: replace(piece, job=digest(settings, self.media.video_frames, *speech_model))}

    def _later_settings(self) -> list[object]:
        """Lists the newer settings, but only those in use, so that a job of an earlier release stays the same job."""
        avoided = sorted({*self.options.words_to_avoid, *filter(None, self.question.preset.avoid)})
        tagging = self.options.tagging
        of_the_tagger = tagging and (tagging.tagger, tagging.threshold, tagging.character_threshold)
        return [setting for setting in (avoided, bool(self._name), of_the_tagger) if setting]

    def purpose(self, sound: ClipSound) -> Purpose:
        is_quoted = "speech" in self.placeholders and not self.writes_json
        return Purpose(
            preset=self.question.preset,
            name=self._name,
            avoid_words=self.options.words_to_avoid,
            speech=sound.speech if is_quoted else None,
            trigger=_one_line(self.options.trigger),
        )

    def task(self, material: Material, piece: Piece, watcher: Watcher) -> Captioning:
        speech = material.sound.speech
        words = {
            "trigger": self._name or self.question.preset.trigger_stands_for,
            "speech": f'"{speech}"' if speech else "(nothing is said)",
        }
        if self.question.prompt.strip() == "{speech}":  # alone, a quote would read as the thing to answer
            words["speech"] = f"The clip's spoken words: {words['speech']}"
        question = filled(self.question, {**material.hints, **words})
        purpose = self.purpose(material.sound)
        prompt = "\n\n".join([question.prompt, *self._further_wishes(purpose)]).strip()
        # With the same seed, a redo would give the same caption.
        sampling = replace(question.sampling, seed=(piece.seed + piece.redone * 1000) % (MAX_SEED + 1))
        media = [functools.partial(self._read, material, watcher)]
        question = replace(question, prompt=prompt, sampling=sampling, media=media)
        task = Captioning.of(question, purpose, functools.partial(self._words_of, purpose=purpose), watcher)
        return replace(task, request=replace(task.request, has_a_follow_up=self.checks_claims))

    def _further_wishes(self, purpose: Purpose) -> Iterator[str]:
        if purpose.speech:
            yield "Say who speaks, and quote the spoken words exactly, in double quotes."
        if purpose.avoid_words:
            yield f"Leave out these words and what they describe: {', '.join(purpose.avoid_words)}."
        if self.options.max_words:
            yield f"Use at most {self.options.max_words} words."

    def _read(self, material: Material, watcher: Watcher) -> list[Part]:
        item = material.item
        if item.is_video and self.question.preset.listens:
            return list(clips_of(Soundtrack(item.path, item.path.name), watcher))
        parts = self.shown(item, watcher)
        sound = material.sound
        parts = with_sound(parts, sound.whole, watcher) if sound.whole else with_speech(parts, sound.transcript)
        if not material.controls:
            return parts
        before = [part for control in material.controls for part in self.shown(control, watcher)]
        return [Text("Before:"), *before, Text("\nAfter:"), *parts, Text("\n")]

    def shown(self, item: Item, watcher: Watcher) -> list[Part]:
        path = item.path
        side = self.media.max_image_side
        if item.is_video or is_animated(path):
            return [
                video_from_file(
                    source=path, name=path.name, count=self.media.video_frames, max_side=side, watcher=watcher
                )
            ]
        return [image_from_file(path, side)]

    def answered(self, piece: Piece, result: Result, purpose: Purpose) -> Piece:
        words = result.response if UNHEARD in result.metadata else self._words_of(result, purpose)
        flaw = MADE_UP_SPEECH if result.metadata.get(UNHEARD) else ""
        answer = json.dumps(json.loads(result.response), ensure_ascii=False) if self.writes_json else words
        if not answer:
            raise AnswerError(_NO_TAG if self.tags_alone else "the model gave an empty answer.")
        return replace(
            piece,
            answer=answer,
            flaw=CUT_OFF if was_cut_off(result) else flaw,
            names_its_trigger=purpose.has_its_name(answer),
            avoided="\n".join(purpose.avoided_in(words)),
        )

    def _words_of(self, result: Result, purpose: Purpose) -> str:
        text = _as_caption(json.loads(result.response)) if self.question.schema else _one_line(result.response)
        if self.writes_json or not text:
            return text
        return within(purpose.shaped(text), self.options.max_words)


def preset_for(typed: str, options: CaptionOptions) -> str:
    """Swaps the usual preset for lora-edit where there are pairs, since the usual one describes a single picture."""
    return "lora-edit" if typed == USUAL_PRESET and options.control_folder.strip() else typed


def list_digest(only: str) -> str:
    return digest(only.strip()) if only.strip() else ""


def _one_line(text: str) -> str:
    """Joins a text into one line, since trainers read only the first line, or take each as a caption of its own."""
    return " ".join(text.split())


def _as_caption(document: Json) -> str:
    text = ""
    for phrase in filter(None, _phrases(document, name="")):
        if text:
            text += " " if text.endswith((".", "!", "?")) else ", "
        text += phrase
    return text


def _phrases(value: Json, name: str) -> Iterator[str]:
    """Yields JSON as phrases: a text stands for itself, a yes for its field's name, and a number for both."""
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _phrases(entry, key.replace("_", " "))
    elif isinstance(value, list):
        for entry in value:
            yield from _phrases(entry, name)
    elif isinstance(value, str):
        yield _one_line(value)
    elif value is True:
        yield name
    elif value is not None and value is not False:
        yield f"{name} {value}".strip()
