"""A node's inputs, as the job and the questions that the tasks take."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, LLMError
from ..core.options import MediaOptions, ModelOptions, Sampling, ToolOptions, WritingOptions
from ..core.settings import load_settings
from ..core.values import Job
from ..core.watcher import Watcher
from ..dataset.items import Dataset
from ..dataset.options import CaptionOptions
from ..media.documents import Document, read_document
from ..models.recommended import RECOMMENDABLE, chosen_by_the_user
from ..models.references import own_files_in
from ..models.sources.on_disk import find_local
from ..prompts.presets import NO_PRESET, guide_files, load_preset, preset_files, user_guides_folder
from ..tasks.generate.items import for_item, group_images, item_count
from ..tasks.question import Lazy, Question
from ..tasks.speech.hearing import as_audio
from ..tools.installed import ComfyFolders
from ..tools.toolbox import Toolbox
from . import sockets, sound_sockets
from .folders import allowed_folders, comfy_base, model_folders, registered_folders
from .lists import Gap
from .reruns import CHANGES

Lists = Mapping[str, Sequence[Any]]  # ComfyUI's inputs, each as a list; the node's schema gives their types
_FOR_EACH_ITEM = (
    "prompt",
    "system_prompt",
    "preset",
    "max_new_tokens",
    "temperature",
    "seed",
    "enable_reasoning",
    "history",
    "schema",
    "sampling",
    "labels",
    "keep_words",
)
_FOR_THE_RUN = (
    "model",
    "run_on_modal",
    "keep_model_loaded",
    "model_options",
    "images_as",
    "max_image_side",
    "video_frames",
)
_UNTIMED = (
    "Images have no timing, so they were given as one second apart. For true times, use Create Video and the "
    "video input."
)


def job_from(inputs: Mapping[str, Any], node_id: str) -> Job:
    made = Job(
        inputs["model"],
        inputs.get("model_options") or ModelOptions(),
        inputs["keep_model_loaded"],
        inputs["run_on_modal"],
    )
    for typed in (made.model, made.options.lora):
        with contextlib.suppress(LLMError):  # the pipeline reports a model that cannot be found
            if reference := own_files_in(typed):
                path = find_local(reference, model_folders(load_settings()))
                CHANGES.watch(node_id, path, functools.partial(_model_files, path))
    return made


def _model_files(path: Path) -> list[Path]:
    return sorted(path.glob("*")) if path.is_dir() else [path, *sorted(path.parent.glob("*mmproj*"))]


def _preset_files(preset: str) -> list[Path]:
    """Lists a preset's file, and the user's guides, since the preset may name one."""
    own = [path for name, path in preset_files().items() if name == preset]
    return [*own, *(path for path in guide_files().values() if path.parent == user_guides_folder())]


def toolbox_for(
    options: ToolOptions | None, node_id: str, watcher: Watcher
) -> contextlib.AbstractContextManager[Toolbox | None]:
    if options is None:
        return contextlib.nullcontext()
    found = ComfyFolders.of(comfy_base(), registered_folders())
    CHANGES.watch(node_id, options, functools.partial(found.read_by, options.tools))
    return Toolbox.opened(options, found, watcher)


def question_from(inputs: Mapping[str, Any], node_id: str) -> Question:
    if gaps := [name for name, value in inputs.items() if isinstance(value, Gap)]:
        return Question("", fault=f"Its {gaps[0]} is missing, since it failed in an earlier node.")
    preset = inputs.get("preset", NO_PRESET)
    if preset != NO_PRESET:
        CHANGES.watch(node_id, preset, functools.partial(_preset_files, preset))
    chosen = chosen_by_the_user(inputs)
    may_be_open = ("temperature",) if inputs.get("sampling") else RECOMMENDABLE  # LLM Sampling sets all the others
    return Question(
        text_in(inputs, "prompt"),
        (inputs.get("sampling") or Sampling()).with_typed(chosen),
        text_in(inputs, "system_prompt"),
        load_preset(preset),
        history=inputs.get("history") or (),
        reasoning=inputs.get("enable_reasoning", False),
        schema=inputs.get("schema"),
        left_to_the_model=tuple(name for name in may_be_open if name not in chosen),
        keep_words=WritingOptions().with_typed({"keep_words": text_in(inputs, "keep_words")}).keep_words,
    )


def text_in(inputs: Mapping[str, Any], name: str) -> str:
    value = inputs.get(name, "")
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, but a {type(value).__name__} was connected.")
    return value


def first_text(lists: Lists, name: str) -> str:
    return text_in({name: lists.get(name, [""])[0]}, name)


def given(lists: Lists) -> Lists:
    """Drops the inputs on which nothing arrived. All are dropped if one is an empty list, which has no items."""
    if not all(len(values) for values in lists.values()):
        return {}
    return {name: values for name, values in lists.items() if any(value is not None for value in values)}


def for_the_run(lists: Lists, *more: str) -> dict[str, Any]:
    names = (*_FOR_THE_RUN, *more)
    for name in names:
        if any(value != lists[name][0] for value in lists.get(name, ())):
            raise InputError(f"{name} got a list of different values, but one run has only one.")
    return {name: lists[name][0] for name in names if name in lists}


def questions_from(lists: Lists, shared: Mapping[str, Any], node_id: str, watcher: Watcher) -> list[Question]:
    options = MediaOptions().with_typed(shared)
    images = sockets.single_images(lists.get("images", ()))
    images_as = shared.get("images_as", "separate")
    as_video = functools.partial(sockets.frames_as_video, images, 1.0, options)
    videos = [sound_sockets.with_soundtrack(video, options, watcher) for video in lists.get("video", ())]
    sounds = [sound for audio in lists.get("audio", ()) for sound in sound_sockets.sounds(audio)]
    media: dict[str, Sequence[Sequence[Lazy]]] = {
        "images": group_images(sockets.lazy_images(images, options), images_as, as_video),
        "video": [[video] for video in videos] or [[]],
        "audio": [[as_audio(sound, watcher)] for sound in sounds] or [[]],
    }
    documents = [_read(files, options, watcher) for files in lists.get("files", [()])]
    values = {name: lists[name] for name in _FOR_EACH_ITEM if name in lists}
    soundtracks: list[list[Lazy]] = [[as_audio(video.sound, watcher)] for video in videos]

    def item(index: int) -> Question:
        asked = question_from({name: for_item(entries, index) for name, entries in values.items()}, node_id)
        hears_the_video = asked.preset.listens and soundtracks and "audio" not in lists
        sent = {**media, "video": soundtracks} if hears_the_video else media
        own_documents, fault = for_item(documents, index)
        return replace(
            asked,
            media=[read for groups in sent.values() for read in for_item(groups, index)],
            documents=own_documents,
            fault=asked.fault or fault,
            context_length=(shared.get("model_options") or ModelOptions()).context_length,
            warnings=(_UNTIMED,) if images and images_as == "video" else (),
        )

    return [item(index) for index in range(item_count({**values, **media, "files": documents}))]


def _read(files: Sequence[Any], options: MediaOptions, watcher: Watcher) -> tuple[list[Document], str]:
    """Gives one item's documents, or why they cannot be read."""
    try:
        return [read_document(sockets.document_file(entry), options.max_image_side, watcher) for entry in files], ""
    except InputError as error:
        return [], str(error)


def dataset_from(inputs: Mapping[str, Any]) -> Dataset:
    for name in (
        "folder",
        *(name for name, option in CaptionOptions.options().items() if isinstance(option.default, str)),
    ):
        text_in(inputs, name)
    options = CaptionOptions().with_typed(inputs)
    return Dataset.named(inputs.get("folder", ""), options, allowed_folders(load_settings()))
