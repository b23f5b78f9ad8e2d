"""Frames spread over a video and its shots, found by seeking, with the times at which they really show."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from .containers import Trim, open_media, start_of, video_stream
from .cuts import TimedFrame, cuts_in
from .damage import Decoding, Gap, require_none, within
from .files import read_file, require_file
from .frames import Crop, Display
from .images import bounded, opened_picture, same_size

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".mts"}
    | {".m2ts", ".3gp", ".3g2", ".ogv", ".mxf", ".vob"}
)
_DECODE_ON_SECONDS = 2.0  # nearer than this, decoding on is cheaper than a seek
_ROUNDING_SECONDS = 1e-6
_MOST_SEARCHED_PIXELS = 60 * 30 * 1920 * 1080  # a minute of Full HD
_USUAL_FRAME_MILLISECONDS = 100  # for an animation that gives none


def spread(total: int, count: int) -> list[int]:
    """Picks the index at the middle of each of `count` equal stretches, or every index if there are no more."""
    if total <= count:
        return list(range(total))
    return [int(middle) for middle in _middles(total, count)]


def _middles(length: float, count: int) -> list[float]:
    return [(index + 0.5) * length / count for index in range(count)]


def _moments(length: float, count: int, cuts: Sequence[float]) -> list[float]:
    """Spreads moments evenly. If that would miss a shot, each shot gets one, and the longer shots get the rest."""
    even = _middles(length, count)
    shots = list(itertools.pairwise([0, *cuts, length]))
    if all(any(start <= moment < end for moment in even) for start, end in shots):
        return even
    counts = dict.fromkeys((shots[at] for at in spread(len(shots), count)), 1)
    for _ in range(count - len(counts)):
        counts[max(counts, key=lambda shot: (shot[1] - shot[0]) / counts[shot])] += 1
    return [start + middle for (start, end), share in counts.items() for middle in _middles(end - start, share)]


def video_from_frames(
    frame: Callable[[int], Image], total: int, rate: float, count: int, cuts: Iterable[float] = ()
) -> Video:
    if not total:
        raise InputError("The video has no frames.")
    if not 0 < rate < np.inf:
        raise InputError(f"The video's frame rate is {rate}; it must be above 0.")
    cuts = list(cuts)
    chosen = list(range(total))
    if total > count:
        chosen = sorted({int(moment) for moment in _moments(total, count, [round(cut * rate) for cut in cuts])})
    frames = [frame(index) for index in chosen]
    timestamps = [index / rate for index in chosen]
    return _video(frames, timestamps, seconds=total / rate, cuts=cuts)


def _video(frames: list[Image], timestamps: list[float], seconds: float, cuts: Sequence[float] = ()) -> Video:
    return Video(
        frames=tuple(same_size(frames)),
        timestamps=tuple(round(time, 3) for time in timestamps),
        seconds=round(seconds, 3),
        cuts=tuple(round(time, 3) for time in cuts),
    )


def video_from_file(
    source: Path | BinaryIO,
    name: str,
    count: int,
    max_side: int,
    watcher: Watcher,
    *,
    trim: Trim = (0, 0),
    crop: Crop | None = None,
) -> Video:
    """Samples up to `count` frames. Their timestamps count from the start of the trim."""
    if isinstance(source, Path) and _is_webp_or_avif(source):
        return _video_from_animation(source, count, max_side, watcher)
    with open_media(source, name) as container:
        stream = video_stream(container, name)
        reader = FrameReader(container, stream, watcher)
        display = Display(stream, max_side, crop)
        start, seconds = reader.span(trim, name)
        frames: dict[float, Image] = {}
        cuts = _cuts(reader, start, seconds, count)
        for middle in _moments(seconds, count, cuts):
            if frame := reader.frame_at(start + middle):
                shown_from = max(reader.time_of(frame) - start, 0)
                if shown_from not in frames:
                    frames[shown_from] = bounded(display.picture(frame), max_side, tiled=False)
        if not frames:
            raise InputError(f"{name} has no frames.")
        require_none(reader.gaps_in(start, trim), name)
        return _video(list(frames.values()), timestamps=list(frames), seconds=seconds, cuts=cuts)


def _cuts(reader: "FrameReader", start: float, seconds: float, count: int) -> list[float]:
    """Finds the cuts, which takes every frame.

    A long video goes without: it has more shots than a model gets frames.
    """
    if count == 1 or seconds * reader.pixels_a_second > _MOST_SEARCHED_PIXELS:
        return []
    return [cut - start for cut in cuts_in(reader.frames_between(start, start + seconds))]


def _is_webp_or_avif(path: Path) -> bool:
    require_file(path)
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(12)[8:] in (b"WEBP", b"avif", b"avis")
    return False


def _video_from_animation(path: Path, count: int, max_side: int, watcher: Watcher) -> Video:
    """Samples an animation with Pillow, in order. FFmpeg reads no animated WebP, and of an AVIF only the still."""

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


class FrameReader:
    """Finds frames at rising times."""

    def __init__(self, container: "av.container.InputContainer", stream: "av.VideoStream", watcher: Watcher) -> None:
        self._container = container
        self._stream = stream
        self._watcher = watcher
        # Decoding takes few threads, since each holds frames of its own.
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = 4
        self._tick = float(stream.time_base or 0)
        self._origin = stream.start_time or 0
        self._frames: Iterator[av.VideoFrame] | None = None
        self._shown: av.VideoFrame | None = None
        self._next: av.VideoFrame | None = None
        self._gaps: list[Gap] = []  # on the file's own clock
        codec = stream.codec_context
        self.pixels_a_second = codec.width * codec.height * float(stream.guessed_rate or 30)

    def time_of(self, frame: "av.VideoFrame") -> float:
        ticks = frame.dts if frame.pts is None else frame.pts
        return ((ticks or 0) - self._origin) * self._tick

    def span(self, trim: Trim, name: str) -> tuple[float, float]:
        """Returns the trim's start, counted from the first frame, and its length."""
        start = start_of(trim, self._container)
        whole = self._duration()
        seconds = min(trim[1] or whole, whole - start)
        if seconds > limits.VIDEO_SECONDS:
            raise InputError(f"{name} is over the limit of {limits.VIDEO_SECONDS // 3600} hours. Trim it first.")
        if seconds <= 0:
            where = f" after {start:g} s; it is {whole:g} s long" if start else ""
            raise InputError(f"{name} has no frames{where}.")
        return start, seconds

    def gaps_in(self, start: float, trim: Trim) -> list[Gap]:
        """Gives the damage that reading has met in the trim, counted from its start."""
        opens = self._origin * self._tick + start
        return within(self._gaps, opens, opens + (trim[1] or np.inf))

    def frames_between(self, start: float, end: float) -> Iterator[TimedFrame]:
        """Yields every frame from `start` to `end`. Afterwards `frame_at` starts afresh."""
        self._seek(start)
        frames = itertools.chain(filter(None, [self._next]), self._frames or ())
        self._frames = None
        for frame in frames:
            self._watcher.check()
            seconds = self.time_of(frame)
            if seconds > end - _ROUNDING_SECONDS:
                return
            if seconds > start - _ROUNDING_SECONDS:
                yield TimedFrame(seconds, frame)

    def _duration(self) -> float:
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
                ends[packet.stream_index] = max(ends.get(packet.stream_index, 0), end)
        reached = max(ends.values(), default=0)
        promised = (self._container.duration or 0) / av.time_base
        if promised - reached > max(1, promised / 10):
            self._gaps.append(Gap(reached, promised))
        return ends.get(self._stream.index, 0) - self._origin * self._tick

    def frame_at(self, seconds: float) -> "av.VideoFrame | None":
        is_far_ahead = self._next and seconds - self.time_of(self._next) > _DECODE_ON_SECONDS
        if self._frames is None or is_far_ahead:
            self._seek(seconds)
        while self._next and (self._shown is None or self.time_of(self._next) <= seconds + _ROUNDING_SECONDS):
            self._watcher.check()
            self._shown = self._next
            self._next = next(self._frames or iter(()), None)
        return self._shown

    def _seek(self, seconds: float) -> None:
        # A container without an index lands past the target, so go back further until it does not.
        for earlier in (0, 2, 10, 60, np.inf):
            target = max(seconds - earlier, 0)
            ticks = self._origin + int(target / self._tick) if target else min(self._origin, 0)
            try:
                self._container.seek(ticks, stream=self._stream)
            except av.FFmpegError:  # the search for that time has met damage
                self._container.seek(0, unsupported_byte_offset=True)
            self._frames = Decoding(self._container, self._stream, self._gaps).frames()
            codec = self._stream.codec_context
            if self._container.format.name == "avi" and codec.name in ("h264", "hevc") and codec.has_b_frames:
                self._frames = _numbered_in_order(self._frames)
            self._shown = None
            self._next = next(self._frames, None)
            if not target or (self._next and self.time_of(self._next) <= seconds + _ROUNDING_SECONDS):
                return


def _numbered_in_order(frames: Iterable["av.VideoFrame"]) -> Iterator["av.VideoFrame"]:
    """Renumbers an AVI's frames. It stores no order of showing, so with B-frames the times come out shuffled."""
    last = None
    for frame in frames:
        if last and last.pts is not None:
            has_a_step = frame.dts is not None and last.dts is not None
            frame.pts = last.pts + max((frame.dts or 0) - (last.dts or 0) if has_a_step else 1, 1)
        elif frame.pts:
            frame.pts -= 1  # FFmpeg's guess is one frame late
        last = frame
        yield frame
