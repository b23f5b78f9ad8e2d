"""Sound of any length, from a tensor or a file, as a stream of mono blocks at the 16 kHz that models hear."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.watcher import Watcher
from .containers import Trim, open_media, origin_of, start_of
from .damage import Decoding, Gap, require_none, share_of_riff, within

RATE = 16_000
Samples = NDArray[np.float32]  # in -1 to 1
_BLOCK_SECONDS = 10
_LEAST_GAP_SECONDS = 0.03  # less is a container's rounding
_MOST_OVERLAP_SECONDS = 0.5  # more is a clock that began again
_LONGEST_GAP_SECONDS = 3600  # more is a clock that jumped, as where two recordings were joined
_LEAD_SECONDS = 1  # a decoder needs a run-up after a seek


class NoSoundError(InputError):
    """The video has no sound track."""


class Sound(ABC):
    name: str

    @abstractmethod
    def seconds(self) -> float:
        """Returns the length, or 0 if the file does not say."""

    @abstractmethod
    def blocks(self, watcher: Watcher) -> Iterator[Samples]: ...

    def readable_blocks(self, watcher: Watcher, gaps: list[Gap]) -> Iterator[Samples]:
        """Yields blocks past damage, where `blocks` raises. Afterwards `gaps` holds the times of the damage."""
        return self.blocks(watcher)

    def identity(self) -> Hashable | None:
        """Returns a key that is equal for the same sound, or None if only the samples could tell."""
        return None


@dataclass(frozen=True, eq=False)
class Waveform(Sound):
    channels: NDArray[np.generic]  # an array of channels × samples
    rate: int
    name: str = "The audio"

    def seconds(self) -> float:
        if self.channels.ndim != 2 or not self.channels.size or self.rate <= 0:
            raise InputError(f"{self.name} is empty.")
        return float(self.channels.shape[1] / self.rate)

    def blocks(self, watcher: Watcher) -> Iterator[Samples]:
        self.seconds()
        return (channels[0] for channels in _resampled(self._frames(), watcher) if channels.size)

    def _frames(self) -> Iterator["av.AudioFrame"]:
        size = _BLOCK_SECONDS * self.rate
        for start in range(0, self.channels.shape[1], size):
            block = self.channels[:, start : start + size].astype(np.float32)
            if not np.isfinite(block).all():
                raise InputError(f"{self.name} has NaN or infinite samples. The node that made it has failed.")
            frame = av.AudioFrame.from_ndarray(_mono(block)[None], format="flt", layout="mono")
            frame.sample_rate = self.rate
            yield frame


@dataclass(frozen=True, eq=False)
class Soundtrack(Sound):
    """The sound of a video or a sound file. Its times are the picture's, also where it starts late or has gaps."""

    source: Path | BinaryIO
    name: str
    trim: Trim = (0, 0)

    def seconds(self) -> float:
        with open_media(self.source, self.name) as container:
            sound_stream(container, self.name)
            left = max((container.duration or 0) / av.time_base - start_of(self.trim, container), 0)
        wanted = self.trim[1]
        return min(wanted, left) if wanted and left else wanted or left

    def identity(self) -> Hashable | None:
        with contextlib.suppress(OSError):
            if isinstance(self.source, Path):
                status = self.source.stat()
                return self.source, status.st_size, status.st_mtime_ns, self.trim
        return None

    def blocks(self, watcher: Watcher) -> Iterator[Samples]:
        gaps: list[Gap] = []
        yield from self.readable_blocks(watcher, gaps)
        require_none(gaps, self.name)

    def readable_blocks(self, watcher: Watcher, gaps: list[Gap]) -> Iterator[Samples]:
        gathered: list[Samples] = []
        size = 0
        for channels in self._trimmed(watcher, gaps):
            if gathered and (size >= _BLOCK_SECONDS * RATE or len(channels) != len(gathered[0])):
                yield _mono(np.concatenate(gathered, axis=1))
                gathered = []
                size = 0
            gathered.append(channels)
            size += channels.shape[1]
        if size:
            yield _mono(np.concatenate(gathered, axis=1))

    def _trimmed(self, watcher: Watcher, gaps: list[Gap]) -> Iterator[Samples]:
        wanted = round(self.trim[1] * RATE) or np.inf
        found: list[Gap] = []
        with open_media(self.source, self.name) as container:
            start = origin_of(container) + start_of(self.trim, container)
            stream = sound_stream(container, self.name)
            frames = frames_from(container, stream, start, found, riff_share=share_of_riff(self.source))
            for channels in _resampled(frames, watcher):
                yield channels[:, : int(min(wanted, channels.shape[1]))]
                wanted -= channels.shape[1]
                if wanted <= 0:
                    break
        gaps += within(found, start, start + (self.trim[1] or np.inf))


def sound_stream(container: "av.container.InputContainer", name: str) -> "av.AudioStream":
    """Picks the track that a player would. An iPhone's spatial track has no decoder, and would crash the process."""
    for stream in sorted(container.streams.audio, key=lambda one: not one.disposition & av.stream.Disposition.default):
        if stream.codec_context is not None:
            return stream
    raise NoSoundError(f"{name} has no sound.")


def frames_from(
    container: "av.container.InputContainer",
    stream: "av.AudioStream",
    start: float,
    gaps: list[Gap],
    riff_share: float = 1,
) -> Iterator["av.AudioFrame"]:
    """Yields frames of planar floats from exactly `start` on the file's clock, with silence where the file has none."""
    if start - origin_of(container) > _LEAD_SECONDS:
        try:
            container.seek(int((start - _LEAD_SECONDS) * av.time_base))
        except av.FFmpegError:  # the search for that time has met damage
            container.seek(0, unsupported_byte_offset=True)
    reached = start  # the end of what has been yielded, so that many small dropouts add up to one that is filled
    has_begun = False
    for frame in _converted(Decoding(container, stream, gaps).frames(riff_share)):
        rate = frame.sample_rate
        samples = frame.to_ndarray()
        lag = 0.0 if frame.time is None else frame.time - reached
        if not has_begun and lag < 0:
            samples = samples[:, round(-lag * rate) :]
        elif not -_MOST_OVERLAP_SECONDS < lag < _LONGEST_GAP_SECONDS:
            reached += lag
        elif lag > _LEAST_GAP_SECONDS or not has_begun:
            reached += lag
            for missing in _pieces(round(lag * rate), size=rate):
                yield _like(frame, np.zeros((len(samples), missing), np.float32))
        if samples.size:
            has_begun = True
            reached += samples.shape[1] / rate
            yield _like(frame, samples)


def runs_on_evenly(container: "av.container.InputContainer", stream: "av.AudioStream") -> bool:
    """Tells whether the sound stays in step for a program that joins its samples and ignores their times."""
    reached = None
    for frame in Decoding(container, stream, []).frames():
        reached = (frame.time or 0.0) if reached is None else reached
        if frame.time is not None and frame.time - reached > _LEAST_GAP_SECONDS:
            return False
        reached += frame.samples / frame.sample_rate
    return True


def _pieces(total: int, size: int) -> Iterator[int]:
    return (min(size, total - start) for start in range(0, total, size))


def _like(frame: "av.AudioFrame", samples: NDArray[np.generic]) -> "av.AudioFrame":
    made = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32), "fltp", frame.layout.name)
    made.sample_rate = frame.sample_rate
    return made


def _converted(frames: Iterable["av.AudioFrame"], rate: int | None = None) -> Iterator["av.AudioFrame"]:
    """Converts frames to one or two channels. Two are kept apart until it is known whether they cancel out."""

    def form(frame: "av.AudioFrame") -> tuple[int, str, int]:
        return frame.layout.nb_channels, frame.format.name, frame.sample_rate

    for (channels, _, _), alike in itertools.groupby(frames, form):  # a broadcast changes its form midway
        resampler = av.AudioResampler("fltp", "mono" if channels == 1 else "stereo", rate)
        for frame in itertools.chain(alike, [None]):
            yield from resampler.resample(frame)


def _resampled(frames: Iterable["av.AudioFrame"], watcher: Watcher) -> Iterator[Samples]:
    for frame in _converted(frames, RATE):
        watcher.check()
        yield np.asarray(frame.to_ndarray(), np.float32)


def _mono(channels: Samples) -> Samples:
    """Mixes channels to their mean, or takes the loudest if they are in opposite phase."""
    mean = channels.mean(axis=0, dtype=np.float32)
    loudest = max(channels, key=_energy)
    cancels_out = _energy(mean) < _energy(loudest) / (2 * len(channels)) ** 2
    return np.ascontiguousarray(loudest if cancels_out else mean, np.float32)


def _energy(samples: Samples) -> float:
    return float(np.square(samples).sum())
