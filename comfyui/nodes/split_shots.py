"""LLM Split Shots."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import Input, InputImpl, Types, io

from ...core.errors import InputError
from ...core.events import Progress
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
            inputs=[io.Video.Input("video", tooltip="A video of any length."), *widgets.declared(ShotOptions)],
            outputs=[
                io.Video.Output("shots", is_output_list=True, tooltip="Each clip, for Save Video or LLM Generate."),
                io.String.Output("times_json", tooltip="A list of each clip's start and end, in seconds."),
            ],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, video: Input.Video, **inputs: Any) -> io.NodeOutput:
        from ..running import watching

        with watching(cls.hidden.unique_id) as (watcher, _):
            splitting = _split(video, ShotOptions().with_typed(inputs), watcher)
            if not splitting.shots:
                raise InputError(f"No shot is long enough. Lower min_seconds.\n{splitting.summary()}")
            clips = _as_files(video, splitting, watcher) or [
                _clip(video, shot, splitting.origin) for shot in splitting.shots
            ]
        report = "\n".join([splitting.summary(), *splitting.lines()])
        return io.NodeOutput(clips, splitting.times_json(), ui={"resident_llm": [{"response": report}]})


def _split(video: Input.Video, options: ShotOptions, watcher: Watcher) -> Splitting:
    from ...tasks.shots import split_file, split_frames
    from .. import sockets

    if not isinstance(video, InputImpl.VideoFromComponents):
        return split_file(*sockets.file_of(video), video.get_active_trim_window(), options, watcher)
    components = video.get_components()
    rate = float(components.frame_rate)
    return split_frames(sockets.timed_frames(components.images, rate), len(components.images) / rate, options, watcher)


def _as_files(video: Input.Video, splitting: Splitting, watcher: Watcher) -> list[Input.Video]:
    """Only where a trim would come out wrong, since writing them takes time."""
    import folder_paths

    from ...media.clip_files import trims_truly, write_clip
    from ...media.containers import open_media, start_of
    from .. import sockets

    source, name = (None, "") if isinstance(video, InputImpl.VideoFromComponents) else sockets.file_of(video)
    if not isinstance(source, Path) or trims_truly(source):
        return []
    with open_media(source, name) as container:
        offset = start_of(video.get_active_trim_window(), container)
    folder = Path(folder_paths.get_temp_directory(), f"resident-llm-shots-{uuid.uuid4().hex[:12]}")
    folder.mkdir(parents=True)
    clips = []
    for number, shot in enumerate(splitting.shots, 1):
        watcher.emit(Progress("save", f"clip {number} of {len(splitting.shots)}"))
        write_clip(source, folder / f"{number}.mp4", offset + shot.start, offset + shot.end, watcher)
        clips.append(InputImpl.VideoFromFile(str(folder / f"{number}.mp4")))
    return clips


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
