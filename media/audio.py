"""Sound, from a tensor or a file, to the mono 16 kHz that models hear."""

import io
import itertools
import math
import wave
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from ..core import limits
from ..core.errors import InputError
from ..core.values import Audio
from ..core.watcher import Watcher
from .video import open_media

RATE = 16_000
_CLIP_SECONDS = 30  # audio encoders silently drop whatever is past this
_SAMPLE_BYTES = 2
_LOUDEST_SILENCE = 2  # of 32,768: what dither leaves


def audio_from_array(waveform: NDArray[np.generic], rate: int, watcher: Watcher) -> tuple[Audio, ...]:
    """Channels × samples, in -1 to 1."""
    if waveform.ndim != 2 or not waveform.size or rate <= 0:
        raise InputError("The audio is empty.")
    if not np.isfinite(waveform).all():
        raise InputError("The audio has NaN or infinite samples. The node that made it has failed.")
    _require_length(waveform.shape[1] / rate, "The audio")
    samples = _mono(waveform.astype(np.float32))
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = rate
    return _clips(_resampled([frame], "The audio", watcher), "The audio")


def audio_from_file(source: Path | BinaryIO, watcher: Watcher, trim: tuple[float, float] = (0, 0)) -> tuple[Audio, ...]:
    """Of a video too. `trim` is a start and a duration, where 0 means to the end."""
    name = source.name if isinstance(source, Path) else "The video"
    start, seconds = trim
    with open_media(source, name) as container:
        if not container.streams.audio:
            raise InputError(f"{name} has no sound.")
        whole = (container.duration or 0) / av.time_base
        _require_length(seconds or whole - start, name)
        channels = _resampled(container.decode(audio=0), name, watcher, trim)
    return _clips(channels, name)


def is_silent(audio: Audio) -> bool:
    with wave.open(io.BytesIO(audio.wav)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return bool(np.abs(samples.astype(np.int32)).max(initial=0) <= _LOUDEST_SILENCE)


def _require_length(seconds: float, name: str) -> None:
    if seconds > limits.AUDIO_SECONDS:
        raise InputError(f"{name} is over the limit of {limits.AUDIO_SECONDS // 60} minutes. Trim it first.")


def _resampled(
    frames: Iterable["av.AudioFrame"], name: str, watcher: Watcher, trim: tuple[float, float] = (0, 0)
) -> NDArray[np.int16]:
    """One or two channels × samples. Two are kept apart until it is known whether they cancel out."""
    frames = iter(frames)
    first = list(itertools.islice(frames, 1))
    channels = min(first[0].layout.nb_channels, 2) if first else 1
    resampler = av.AudioResampler("s16", "stereo" if channels == 2 else "mono", RATE)
    to_skip, wanted = (round(seconds * RATE) * channels * _SAMPLE_BYTES for seconds in trim)
    data = bytearray()
    for frame in itertools.chain(first, frames, [None]):
        watcher.check()
        for resampled in resampler.resample(frame):
            piece = resampled.to_ndarray().tobytes()
            data += piece[to_skip:]
            to_skip = max(to_skip - len(piece), 0)
        if 0 < wanted <= len(data):
            del data[wanted:]
            break
        _require_length(len(data) / _SAMPLE_BYTES / channels / RATE, name)
    return np.frombuffer(data, np.int16).reshape(-1, channels).T


def _mono(channels: NDArray[Any]) -> NDArray[Any]:
    """The mean, unless the channels are in opposite phase. Then it is the loudest of them."""
    mean = channels.mean(axis=0, dtype=np.float32)
    loudest = max(channels, key=_energy)
    cancels_out = _energy(mean) < _energy(loudest) / (2 * len(channels)) ** 2
    return np.asarray(loudest if cancels_out else mean, channels.dtype)


def _energy(samples: NDArray[Any]) -> float:
    return float(np.square(samples, dtype=np.float32).sum())


def _clips(channels: NDArray[np.int16], name: str) -> tuple[Audio, ...]:
    if not channels.size:
        raise InputError(f"{name} is empty.")
    seconds = channels.shape[1] / RATE
    clips = np.array_split(channels, math.ceil(seconds / _CLIP_SECONDS), axis=1)
    return tuple(_wav(_at_least_a_moment(_mono(clip))) for clip in clips)


def _at_least_a_moment(samples: NDArray[np.int16]) -> NDArray[np.int16]:
    """Encoders need a tenth of a second."""
    missing = max(RATE // 10 - len(samples), 0)
    return np.pad(samples, (0, missing))


def _wav(samples: NDArray[np.int16]) -> Audio:
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(_SAMPLE_BYTES)
        file.setframerate(RATE)
        file.writeframes(samples.tobytes())
    return Audio(encoded.getvalue(), len(samples) / RATE)
