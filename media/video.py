"""Frames spread evenly over a video, found by seeking, with the times at which they really show."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL import Image as Pillow
from PIL import ImageSequence

from ..core import limits
from ..core.errors import InputError
from ..core.values import Image, Video
from ..core.watcher import Watcher
from .files import read_file, require_file
from .frames import Crop, Display
from .images import bounded, opened_picture, same_size

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".mts"}
    | {".m2ts", ".3gp", ".3g2", ".ogv", ".mxf", ".vob"}
)
# Playlists and scripts are left out: they would make FFmpeg open other files and URLs.
_CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,ogg,gif,apng,mxf,wav,w64,mp3,flac,aac,aiff,caf,ac3,amr"
_DECODE_ON_SECONDS = 2.0  # nearer than this, decoding on is cheaper than a seek
_ROUNDING_SECONDS = 1e-6
_USUAL_FRAME_MILLISECONDS = 100  # for an animation that gives none


@contextlib.contextmanager
def open_media(source: Path | BinaryIO, name: str) -> Iterator["av.container.InputContainer"]:
    with contextlib.ExitStack() as cleanup:
        try:
            if isinstance(source, Path):
                require_file(source)
                source = cleanup.enter_context(source.open("rb"))
            yield cleanup.enter_context(
                av.open(source, "r", options={"format_whitelist": _CONTAINERS}, metadata_errors="replace")
            )
        except (av.FFmpegError, OSError) as error:
            raise InputError(
                f"{name} is damaged, or is not video or audio that can be read ({error.strerror})."
            ) from error


def spread(total: int, count: int) -> list[int]:
    """The middles of `count` equal stretches; all of them if there are no more."""
    if total <= count:
        return list(range(total))
    return [int(middle) for middle in _middles(total, count)]


def _middles(length: float, count: int) -> list[float]:
    return [(index + 0.5) * length / count for index in range(count)]


def video_from_frames(frame: Callable[[int], Image], total: int, rate: float, count: int) -> Video:
    if not total:
        raise InputError("The video has no frames.")
    if not 0 < rate < np.inf:
        raise InputError(f"The video's frame rate is {rate}; it must be above 0.")
    chosen = spread(total, count)
    frames = [frame(index) for index in chosen]
    timestamps = [index / rate for index in chosen]
    return _video(frames, timestamps, seconds=total / rate)


def _video(frames: list[Image], timestamps: list[float], seconds: float) -> Video:
    return Video(
        frames=tuple(same_size(frames)),
        timestamps=tuple(round(time, 3) for time in timestamps),
        seconds=round(seconds, 3),
    )


def video_from_file(
    source: Path | BinaryIO,
    name: str,
    count: int,
    max_side: int,
    watcher: Watcher,
    *,
    trim: tuple[float, float] = (0, 0),
    crop: Crop | None = None,
) -> Video:
    """`trim` is a start and a duration, where 0 means to the end. Timestamps count from that start."""
    if isinstance(source, Path) and _is_webp_or_avif(source):
        return _video_from_animation(source, count, max_side, watcher)
    with open_media(source, name) as container:
        stream = _video_stream(container, name)
        reader = _Reader(container, stream, watcher)
        display = Display(stream, max_side, crop)
        start, wanted = trim
        whole = reader.duration()
        seconds = min(wanted or whole, whole - start)
        if seconds > limits.VIDEO_SECONDS:
            raise InputError(f"{name} is over the limit of {limits.VIDEO_SECONDS // 3600} hours. Trim it first.")
        frames: dict[float, Image] = {}
        middles = _middles(seconds, count) if seconds > 0 else []
        for middle in middles:
            if frame := reader.frame_at(start + middle):
                shown_from = max(reader.time_of(frame) - start, 0)
                if shown_from not in frames:
                    frames[shown_from] = bounded(display.picture(frame), max_side, tiled=False)
        if not frames:
            where = f" after {start:g} s; it is {whole:g} s long" if start else ""
            raise InputError(f"{name} has no frames{where}.")
        _require_whole(reader.ended_at, promised=whole, name=name)
        _require_whole(reader.file_ended_at, promised=(container.duration or 0) / av.time_base, name=name)
        return _video(list(frames.values()), timestamps=list(frames), seconds=seconds)


def _video_stream(container: "av.container.InputContainer", name: str) -> "av.VideoStream":
    for stream in container.streams.video:
        if stream.disposition & av.stream.Disposition.attached_pic:  # a cover
            continue
        if stream.width * stream.height > limits.IMAGE_PIXELS:
            raise InputError(f"{name} has frames over the limit of {limits.IMAGE_PIXELS // 10**6} megapixels.")
        return stream
    raise InputError(f"{name} has no video frames.")


def _require_whole(end: float, promised: float, name: str) -> None:
    if promised - end > max(1, promised / 10):
        raise InputError(f"{name} is cut short: its frames end at {end:.1f} s of {promised:.1f} s.")


def _is_webp_or_avif(path: Path) -> bool:
    require_file(path)
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(12)[8:] in (b"WEBP", b"avif", b"avis")
    return False


def _video_from_animation(path: Path, count: int, max_side: int, watcher: Watcher) -> Video:
    """FFmpeg reads no animated WebP, and of an AVIF only the still. Frames decode only in order."""

    def frames() -> Iterator[Pillow.Image]:
        for frame in ImageSequence.Iterator(animation):
            watcher.check()
            frame.load()
            yield frame

    with opened_picture(read_file(path, limits.IMAGE_BYTES), path.name) as animation:
        durations = ((frame.info.get("duration") or _USUAL_FRAME_MILLISECONDS) / 1000 for frame in frames())
        *starts, seconds = itertools.accumulate(durations, initial=0.0)
        chosen = sorted({bisect.bisect(starts, middle) - 1 for middle in _middles(seconds, count)})
        pictures = [bounded(frame, max_side, tiled=False) for index, frame in enumerate(frames()) if index in chosen]
    return _video(pictures, [starts[index] for index in chosen], seconds)


class _Reader:
    """Finds frames at rising times."""

    def __init__(self, container: "av.container.InputContainer", stream: "av.VideoStream", watcher: Watcher) -> None:
        self._container = container
        self._stream = stream
        self._watcher = watcher
        # Decoding takes few threads, since each holds frames of its own.
        stream.thread_type = "AUTO"
        stream.codec_context.thread_count = 4
        self._tick = float(stream.time_base or 0)
        self._origin = stream.start_time or 0
        self._frames: Iterator[av.VideoFrame] | None = None
        self._shown: av.VideoFrame | None = None
        self._next: av.VideoFrame | None = None
        self.ended_at = np.inf
        self.file_ended_at = np.inf

    def time_of(self, frame: "av.VideoFrame") -> float:
        ticks = frame.dts if frame.pts is None else frame.pts
        return ((ticks or 0) - self._origin) * self._tick

    def duration(self) -> float:
        if self._stream.duration:
            return self._stream.duration * self._tick
        # The container's own figure covers its sound too, and a screen recording may have none.
        with contextlib.suppress(av.FFmpegError):
            self._container.seek(self._container.duration or 0)
        ends: dict[int, float] = {}
        for packet in self._container.demux():
            self._watcher.check()
            if packet.pts is not None:
                end = float((packet.pts + (packet.duration or 1)) * (packet.time_base or 0))
                ends[packet.stream.index] = max(ends.get(packet.stream.index, 0), end)
        self.file_ended_at = max(ends.values(), default=0)
        return ends.get(self._stream.index, 0) - self._origin * self._tick

    def frame_at(self, seconds: float) -> "av.VideoFrame | None":
        is_far_ahead = self._next and seconds - self.time_of(self._next) > _DECODE_ON_SECONDS
        if self._frames is None or is_far_ahead:
            self._seek(seconds)
        while self._next and (self._shown is None or self.time_of(self._next) <= seconds + _ROUNDING_SECONDS):
            self._watcher.check()
            self._shown = self._next
            self._next = next(self._frames or iter(()), None)
        if self._shown and not self._next:
            self.ended_at = self.time_of(self._shown) + (self._shown.duration or 0) * self._tick
        return self._shown

    def _seek(self, seconds: float) -> None:
        # A container without an index lands past the target, so go back further until it does not.
        for earlier in (0, 2, 10, 60, np.inf):
            target = max(seconds - earlier, 0)
            ticks = self._origin + int(target / self._tick) if target else min(self._origin, 0)
            self._container.seek(ticks, stream=self._stream)
            self._frames = self._decode()
            self._shown = None
            self._next = next(self._frames, None)
            if not target or (self._next and self.time_of(self._next) <= seconds + _ROUNDING_SECONDS):
                return

    def _decode(self) -> Iterator["av.VideoFrame"]:
        for packet in self._container.demux(self._stream):
            with contextlib.suppress(av.InvalidDataError):  # players skip a bad packet too
                yield from packet.decode()
