"""Writes a stretch of a video as an MP4 of its own, exact to the frame and with its sound."""

import contextlib
import heapq
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..core import limits
from ..core.errors import InputError
from ..core.storage import disk_errors, rename, scratch_beside
from ..core.watcher import Watcher
from .containers import open_media, origin_of, video_stream
from .frames import Display
from .sound import NoSoundError, frames_from, runs_on_evenly, sound_stream
from .video import FrameReader

_QUALITY = {"crf": "16", "preset": "fast"}  # a trainer would learn the marks of stronger compression
_TICK = Fraction(1, 90_000)
_BT_709 = 1  # FFmpeg's number for the BT.709 colours
_SOUND_RATE = 48_000
_IN_STEP_SECONDS = 0.03
_Timed = tuple[float, list["av.Packet[Any]"]]


def is_safe_to_trim(source: Path) -> bool:
    """Whether ComfyUI's own trim keeps every frame, and the right sound in step with them."""
    with open_media(source, source.name) as container:
        if container.format.name in ("mpeg", "mpegts"):  # a seek there lands after the time that was asked for
            return False
        tracks = container.streams.audio
        starts = [float((track.start_time or 0) * (track.time_base or 0)) for track in tracks]
        if len(tracks) > 1 or any(start - origin_of(container) >= _IN_STEP_SECONDS for start in starts):
            return False
        return all(runs_on_evenly(container, track) for track in tracks if track.codec_context is not None)


def write_clip(source: Path, target: Path, start: float, end: float, watcher: Watcher, *, mark: str = "") -> None:
    """Writes the clip, with `mark` in its metadata, where `mark_of` finds it."""
    scratch = scratch_beside(target)
    with disk_errors(target):
        try:
            with scratch.open("wb") as file, av.open(file, "w", format="mp4") as output:
                output.metadata.update({"comment": mark} if mark else {})
                tracks = (_pictures(source, output, start, end, watcher), _sound(source, output, start, end))
                for _, packets in heapq.merge(*tracks, key=lambda timed: timed[0]):
                    output.mux(packets)
            rename(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)


def mark_of(path: Path) -> str:
    with contextlib.suppress(InputError), open_media(path, path.name) as container:
        return container.metadata.get("comment", "")
    return ""


def _pictures(
    source: Path, output: "av.container.OutputContainer", start: float, end: float, watcher: Watcher
) -> Iterator[_Timed]:
    """Encodes the frames as a player shows them, since trainers read neither a rotation nor HDR."""
    with open_media(source, source.name) as container:
        stream = video_stream(container, source.name)
        display = Display(stream, limits.IMAGE_SIDE)
        encoder = None
        for seconds, frame in FrameReader(container, stream, watcher).frames_between(start, end):
            picture = display.picture(frame).convert("RGB")
            encoder = encoder or _video_encoder(output, stream, picture.size)
            box = (0, 0, encoder.codec_context.width, encoder.codec_context.height)
            even = av.VideoFrame.from_ndarray(np.asarray(picture.crop(box)), "rgb24")
            coded = even.reformat(format="yuv420p", dst_colorspace="itu709", dst_color_range="MPEG")
            coded.pts = round(max(seconds - start, 0) / _TICK)
            coded.time_base = _TICK
            yield seconds - start, encoder.encode(coded)
        if encoder:
            yield end - start, encoder.encode()


def _video_encoder(
    output: "av.container.OutputContainer", like: "av.VideoStream", size: tuple[int, int]
) -> "av.VideoStream":
    encoder = output.add_stream("libx264", rate=like.guessed_rate or 25, options=_QUALITY)
    codec = encoder.codec_context
    codec.width, codec.height = (max(side - side % 2, 2) for side in size)
    codec.pix_fmt = "yuv420p"
    codec.time_base = _TICK
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT_709
    return encoder


def _sound(source: Path, output: "av.container.OutputContainer", start: float, end: float) -> Iterator[_Timed]:
    with open_media(source, source.name) as container:
        try:
            stream = sound_stream(container, source.name)
        except NoSoundError:
            return
        layout = "mono" if stream.codec_context.channels == 1 else "stereo"
        encoder = output.add_stream("aac", rate=_SOUND_RATE, layout=layout)
        written = 0.0
        for frame in frames_from(container, stream, origin_of(container) + start, gaps=[]):
            wanted = round((end - start - written) * frame.sample_rate)
            if wanted <= 0:
                break
            kept = av.AudioFrame.from_ndarray(frame.to_ndarray()[:, :wanted].copy(), "fltp", frame.layout.name)
            kept.sample_rate = frame.sample_rate
            kept.time_base = Fraction(1, frame.sample_rate)
            kept.pts = round(written * frame.sample_rate)
            yield written, encoder.encode(kept)
            written += kept.samples / frame.sample_rate
        yield written, encoder.encode()
