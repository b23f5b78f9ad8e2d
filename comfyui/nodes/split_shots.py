"""LLM Split Shots."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import Input, InputImpl, Types, io

from ...core.errors import InputError
from ...core.options import ShotOptions
from .. import widgets

if TYPE_CHECKING:
    from ...core.watcher import Watcher
    from ...tasks.shots import Shot, Splitting

_NUDGE_SECONDS = 1e-7  # ComfyUI rounds a trim down to its file's ticks, which could take in the frame before


class SplitShots(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMSplitShots",
            display_name="LLM Split Shots",
            category=widgets.CATEGORY,
            description="Splits a video at its cuts, into clips with their sound. It needs no model.",
            search_aliases=["scene detect", "cuts", "split video", "clips"],
            inputs=[
                io.Video.Input("video", tooltip="A video of any length."),
                *widgets.declared(ShotOptions),
                io.String.Input(
                    "output_folder",
                    default="",
                    optional=True,
                    tooltip="Also saves each clip there, once, as for a training set. A name means a folder in input.",
                ),
            ],
            outputs=[
                io.Video.Output("shots", is_output_list=True, tooltip="Each clip, for Save Video or LLM Generate."),
                io.String.Output("times_json", tooltip="A list of each clip's start and end, in seconds."),
            ],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, video: Input.Video, **inputs: Any) -> io.NodeOutput:
        from ..inputs import text_in
        from ..running import watching

        with watching(cls.hidden.unique_id) as (watcher, _):
            splitting = _split(video, ShotOptions().with_typed(inputs), watcher)
            if not splitting.shots:
                raise InputError(f"No shot is long enough. Lower min_seconds.\n{splitting.summary()}")
            clips = _as_files(video, splitting, text_in(inputs, "output_folder").strip(), watcher) or [
                _clip(video, shot, splitting.origin) for shot in splitting.shots
            ]
        report = "\n".join([splitting.summary(), *splitting.lines()])
        item = {"response": report, "metadata": {"warnings": [splitting.damage]} if splitting.damage else None}
        return io.NodeOutput(clips, splitting.times_json(), ui={"resident_llm": [item]})


def _split(video: Input.Video, options: ShotOptions, watcher: Watcher) -> Splitting:
    from ...tasks.shots import split_file, split_frames
    from .. import sockets

    if not isinstance(video, InputImpl.VideoFromComponents):
        return split_file(*sockets.file_of(video), video.get_active_trim_window(), options, watcher)
    components = video.get_components()
    rate = float(components.frame_rate)
    return split_frames(sockets.timed_frames(components.images, rate), len(components.images) / rate, options, watcher)


class _TemporaryName(str):
    """Of a clip whose folder is deleted once no video, or trim of one, names a file in it."""

    __slots__ = ("folder",)
    folder: tempfile.TemporaryDirectory[str]


def _as_files(video: Input.Video, splitting: Splitting, typed_folder: str, watcher: Watcher) -> list[Input.Video]:
    """Writes the clips where that is asked for, or where a trim would come out wrong. Otherwise gives none."""
    import folder_paths

    from ...core.settings import load_settings
    from ...media.clip_files import is_safe_to_trim
    from ...media.containers import open_media, start_of
    from ...media.files import allowed_path
    from ...tasks.clip_folder import write_shots
    from ...tasks.shots import Shot
    from .. import sockets
    from ..folders import allowed_folders

    source, name = (None, "") if isinstance(video, InputImpl.VideoFromComponents) else sockets.file_of(video)
    if not isinstance(source, Path):
        if typed_folder:
            raise InputError("output_folder needs a video from a file. Leave it blank, and connect Save Video.")
        return []
    if not typed_folder and not splitting.damage and is_safe_to_trim(source):
        return []
    with open_media(source, name) as container:
        offset = start_of(video.get_active_trim_window(), container)
    shots = [Shot(offset + shot.start, offset + shot.end) for shot in splitting.shots]
    if typed_folder:
        folder = allowed_path(typed_folder, allowed_folders(load_settings()))
        return [InputImpl.VideoFromFile(str(path)) for path in write_shots(source, shots, folder, watcher)]
    Path(folder_paths.get_temp_directory()).mkdir(parents=True, exist_ok=True)
    temporary = tempfile.TemporaryDirectory(
        prefix="resident-llm-shots-", dir=folder_paths.get_temp_directory(), ignore_cleanup_errors=True
    )
    names = list(map(_TemporaryName, write_shots(source, shots, Path(temporary.name), watcher)))
    for one in names:
        one.folder = temporary
    return list(map(InputImpl.VideoFromFile, names))


def _clip(video: Input.Video, shot: Shot, origin: float) -> Input.Video:
    if not isinstance(video, InputImpl.VideoFromComponents):
        return video.as_trimmed(origin + shot.start + _NUDGE_SECONDS, shot.end - shot.start, strict_duration=False)
    whole = video.get_components()

    def stretch(rate: float) -> slice:
        return slice(round(shot.start * rate), round(shot.end * rate))

    audio = whole.audio
    if audio:
        audio = {**audio, "waveform": audio["waveform"][..., stretch(audio["sample_rate"])]}
    images = whole.images[stretch(float(whole.frame_rate))]
    return InputImpl.VideoFromComponents(Types.VideoComponents(images=images, audio=audio, frame_rate=whole.frame_rate))
