"""Decodes a stream past its damage, and notes the times that could not be read."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av

from ..core.errors import InputError

_LEAST_GAP_SECONDS = 0.15  # one bad packet is skipped, as players do
_LEAST_MISSING_END_SECONDS = 0.5
_NEAR_SECONDS = 1.0  # a decoder reports a fault some frames before it shows
_LEAST_LOST_BYTES = 2048  # more bytes than a tightly packed container puts between two packets
_TIGHTLY_PACKED = ("matroska,webm", "ogg", "avi")
_INDEXED = ("mov", "avi")  # containers where reading begins at a keyframe, so even a first packet must decode
_MOST_OVERHEAD = 1.2  # the room that a packet takes in a tightly packed container, over its own size
_MOST_SEARCHES = 10_000
_MOST_NAMED = 6
# What a program that streams RIFF writes as the size.
_UNKNOWN_SIZES = range(0x7FFF0000, 0x80010000), range(0xFFFF0000, 2**32)


class Gap(NamedTuple):
    start: float
    end: float  # equal to `start` where a file has no clock to tell how much is lost

    def moved(self, seconds: float) -> "Gap":
        return Gap(max(self.start + seconds, 0), max(self.end + seconds, 0))

    def __str__(self) -> str:
        return f"from {self.start:.1f} to {self.end:.1f} s" if self.end > self.start else f"at {self.start:.1f} s"


def within(gaps: Sequence[Gap], start: float, end: float) -> list[Gap]:
    """Returns the gaps that reach into a stretch, joined where they touch, and counted from its start."""
    joined: list[Gap] = []
    for gap in sorted(gap for gap in gaps if gap.end > start and gap.start < end - 1e-3):
        earlier = joined.pop() if joined and gap.start <= joined[-1].end + _LEAST_GAP_SECONDS else gap
        joined.append(Gap(earlier.start, min(max(earlier.end, gap.end), end)))
    return [gap.moved(-start) for gap in joined]


def described(gaps: Sequence[Gap], name: str) -> str:
    more = f", and in {len(gaps) - _MOST_NAMED} more places" if len(gaps) > _MOST_NAMED else ""
    return f"{name} is damaged or cut short: it cannot be read {', '.join(map(str, gaps[:_MOST_NAMED]))}{more}."


def require_none(gaps: Sequence[Gap], name: str) -> None:
    if gaps:
        raise InputError(described(gaps, name))


class Decoding:
    """One pass over a stream, from where its container stands. Times are on the file's own clock.

    A jump in the timestamps alone is a pause in the recording. It is damage only beside bytes that could not be used.
    """

    def __init__(self, container: "av.container.InputContainer", stream: Any, gaps: list[Gap]) -> None:
        self._container = container
        self._stream = stream
        self._gaps = gaps
        self._faults: list[float] = []  # the times of unusable bytes
        self._reached: float | None = None
        self._began_at: float | None = None
        self._file_reached = 0.0  # the latest time that any of the file's streams has reached
        self._bytes_reached = 0.0
        self._first_skip: float | None = None
        self._ends_unread = False  # whether nothing could be read since the last frame

    def frames(self, riff_share: float = 1) -> Iterator[Any]:
        """Yields the readable frames, and notes the gaps. `riff_share` is the part of a WAV file that is there."""
        for frame in self._decoded():
            seconds = (self._reached or 0.0) if frame.time is None else frame.time
            if self._is_after_damage(seconds) and self._reached is not None:
                if isinstance(frame, av.VideoFrame) and not frame.key_frame:
                    continue  # this frame is drawn over a picture that was lost
                self._gaps.append(Gap(self._reached, seconds))
            self._faults = [fault for fault in self._faults if fault > seconds - _NEAR_SECONDS]
            self._reached = seconds + _duration_of(frame)
            yield frame
        self._note_a_missing_end(riff_share)

    def _is_after_damage(self, seconds: float) -> bool:
        is_suspect = bool(self._faults) or self._container.format.name == "flac"  # FLAC cannot hold a pause
        return is_suspect and self._reached is not None and seconds - self._reached > _LEAST_GAP_SECONDS

    def _decoded(self) -> Iterator[Any]:
        for _ in range(_MOST_SEARCHES):
            try:
                for packet in self._container.demux():
                    self._follow(packet)
                    if packet.stream is not None and packet.stream.index == self._stream.index:
                        yield from self._frames_of(packet)
            except av.BlockingIOError:  # FFmpeg found no packet in the next stretch, and can search on
                self._faults.append(self._file_reached)
                continue
            except (av.InvalidDataError, av.EOFError):
                self._ends_unread = True
            return
        self._ends_unread = True

    def _frames_of(self, packet: "av.Packet[Any]") -> list[Any]:
        if self._began_at is None and packet.pts is not None and packet.time_base:
            self._began_at = float(packet.pts * packet.time_base)
        try:
            frames = list(packet.decode())
        except av.FFmpegError:
            self._ends_unread = True
            self._faults.append(self._file_reached)
            if self._reached is None and self._container.format.name.startswith(_INDEXED):
                self._reached = self._began_at
            if self._container.format.name in ("mp3", "aac") and packet.size > _LEAST_LOST_BYTES and self._reached:
                self._gaps.append(Gap(self._reached, self._reached))
            return []
        self._ends_unread &= not frames
        return frames

    def _follow(self, packet: "av.Packet[Any]") -> None:
        if packet.pts is not None and packet.time_base:
            self._file_reached = max(
                self._file_reached, float((packet.pts + (packet.duration or 0)) * packet.time_base)
            )
        if packet.pos is None:
            return
        has_skipped = 0 < self._bytes_reached < packet.pos - _LEAST_LOST_BYTES
        if packet.is_corrupt or (has_skipped and self._container.format.name in _TIGHTLY_PACKED):
            self._faults.append(self._file_reached)
            self._first_skip = self._first_skip or self._reached
        self._bytes_reached = max(self._bytes_reached, packet.pos + packet.size * _MOST_OVERHEAD)

    def _note_a_missing_end(self, riff_share: float) -> None:
        reached = self._file_reached if self._reached is None else self._reached
        promised = reached / riff_share if riff_share < 1 else self._promised_end()
        if self._ends_unread:
            promised = max(promised, self._own_end or self._file_reached)
        if promised - reached > _LEAST_MISSING_END_SECONDS:
            # An AVI counts its frames, so after a hole it only seems to end early, and all its later times are wrong.
            hole = self._first_skip if self._container.format.name == "avi" else None
            self._gaps.append(Gap(hole or reached, promised))

    @property
    def _own_end(self) -> float:
        stream = self._stream
        is_known = stream.duration and self._container.format.name not in ("mp3", "aac")  # their tags fail to decode
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base) if is_known else 0

    def _promised_end(self) -> float:
        """Returns the end that the header gives, or 0 where it has no true length and FFmpeg only guesses one."""
        form = self._container.format.name
        stream = self._stream
        own = float(((stream.start_time or 0) + (stream.duration or 0)) * (stream.time_base or 0))
        if form == "flac" or (form == "mp3" and stream.start_time):  # only an MP3 with a length has a lead-in
            return own
        if "mp4" in form:
            return own if own - self._file_reached > _LEAST_MISSING_END_SECONDS else 0
        if form == "avi":
            return float(stream.frames * (stream.time_base or 0)) if stream.type == "video" else 0
        whole = (self._container.duration or 0) / av.time_base
        has_a_true_length = "matroska" in form and not stream.duration
        return whole if has_a_true_length and whole - self._file_reached > _LEAST_MISSING_END_SECONDS else 0


def _duration_of(frame: Any) -> float:
    if isinstance(frame, av.AudioFrame):
        return frame.samples / frame.sample_rate
    return float((frame.duration or 0) * (frame.time_base or 0))


def share_of_riff(source: Path | BinaryIO) -> float:
    """Gives the part of a WAV file that is there. FFmpeg takes the length from what it finds."""
    if not isinstance(source, Path):
        return 1
    with source.open("rb") as file:
        header = file.read(12)
    size = int.from_bytes(header[4:8], "little")
    if not header.startswith(b"RIFF") or not size or any(size in sizes for sizes in _UNKNOWN_SIZES):
        return 1
    return min(source.stat().st_size / size, 1)
