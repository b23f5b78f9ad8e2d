"""Sound as the clips that a model hears."""

import io
import math
import wave

import numpy as np

from ..core import limits
from ..core.errors import InputError
from ..core.values import Audio
from ..core.watcher import Watcher
from .sound import RATE, NoSoundError, Samples, Sound

_CLIP_SECONDS = 30  # audio encoders silently drop whatever is past this
_SAMPLE_BYTES = 2
_FULL_SCALE = 32_767
_LOUDEST_SILENCE = 2  # in units of a 16-bit sample: what dither leaves


def clips_of(sound: Sound, watcher: Watcher) -> tuple[Audio, ...]:
    _require_length(sound.seconds(), sound.name)
    blocks = []
    size = 0
    for block in sound.blocks(watcher):
        blocks.append(block)
        size += len(block)
        _require_length(size / RATE, sound.name)
    if not size:
        raise NoSoundError(f"{sound.name} is empty.")
    clips = np.array_split(np.concatenate(blocks), math.ceil(size / RATE / _CLIP_SECONDS))
    return tuple(as_clip(_at_least_a_moment(clip)) for clip in clips)


def as_clip(samples: Samples) -> Audio:
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(_SAMPLE_BYTES)
        file.setframerate(RATE)
        file.writeframes(np.rint(samples.clip(-1, 1) * _FULL_SCALE).astype("<i2").tobytes())
    return Audio(encoded.getvalue(), len(samples) / RATE)


def is_silent(audio: Audio) -> bool:
    with wave.open(io.BytesIO(audio.wav)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return bool(np.abs(samples.astype(np.int32)).max(initial=0) <= _LOUDEST_SILENCE)


def _require_length(seconds: float, name: str) -> None:
    if seconds > limits.AUDIO_SECONDS:
        raise InputError(
            f"{name} is over the limit of {limits.AUDIO_SECONDS // 60} minutes. Trim it first, or use LLM Transcribe."
        )


def _at_least_a_moment(samples: Samples) -> Samples:
    """Pads the samples to the tenth of a second that encoders need."""
    missing = max(RATE // 10 - len(samples), 0)
    return np.pad(samples, (0, missing))
