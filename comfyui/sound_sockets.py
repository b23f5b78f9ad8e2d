"""The sound that arrives on ComfyUI's AUDIO and VIDEO sockets."""

from collections.abc import Iterator

from comfy_api.latest import Input, InputImpl

from ..core.errors import InputError
from ..core.options import MediaOptions
from ..core.watcher import Watcher
from ..media.sound import NoSoundError, Samples, Sound, Soundtrack, Waveform
from ..tasks.speech.hearing import MediaWithSound
from .sockets import as_array, file_of, lazy_video


class _NoSound(Sound):
    name = "The video"

    def seconds(self) -> float:
        raise NoSoundError("The video has no sound.")

    def blocks(self, watcher: Watcher) -> Iterator[Samples]:
        raise NoSoundError("The video has no sound.")


def sounds(audio: Input.Audio) -> list[Sound]:
    """Returns a sound for each entry of the batch."""
    waveform = audio["waveform"].float()
    if not waveform.numel():
        raise InputError("The audio is empty.")
    entries = waveform if waveform.ndim == 3 else waveform.reshape(1, -1, waveform.shape[-1])
    return [Waveform(as_array(entry), int(audio["sample_rate"])) for entry in entries]


def soundtrack(video: Input.Video) -> Sound:
    if isinstance(video, InputImpl.VideoFromComponents):
        audio = video.get_components().audio
        return sounds(audio)[0] if audio and audio["waveform"].numel() else _NoSound()
    return Soundtrack(*file_of(video), video.get_active_trim_window())


def with_soundtrack(video: Input.Video, options: MediaOptions, watcher: Watcher) -> MediaWithSound:
    return MediaWithSound(lazy_video(video, options, watcher), soundtrack(video), is_video=True)
