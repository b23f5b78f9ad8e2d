"""Lets any model use sound: one that hears gets the sound itself, and any other the words that Whisper finds in it."""

import contextlib
import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from ...core.errors import InputError, LLMError, StoppedError
from ...core.events import Warned
from ...core.options import NO_SPEECH_MODEL, ModelOptions, SpeechOptions
from ...core.settings import load_settings
from ...core.values import Audio, Job, Part, Text, Video
from ...core.watcher import Watcher
from ...media.audio import clips_of, is_silent
from ...media.sound import NoSoundError, Sound
from ...pipeline import Pipeline
from ..question import Lazy, Question
from .cues import Transcript
from .transcribe import transcribe

# The longest video whose sound is sent itself. More would crowd its frames out of a small context, so it goes as words.
_MOST_HEARD_SECONDS = 60
_MOST_REMEMBERED = 5000
# Transcripts by sound and model, so that a second question about a video does not wait for Whisper.
_REMEMBERED: dict[Hashable, Transcript] = {}


@dataclass(frozen=True, eq=False)
class MediaWithSound:
    """A video's frames or an audio's clips, which can be read as any other media, together with their sound."""

    read: Lazy
    sound: Sound
    is_video: bool

    def __call__(self) -> Sequence[Part]:
        return self.read()

    @property
    def has_a_track(self) -> bool:
        try:
            self.sound.seconds()
        except InputError:  # reading the frames reports a damaged file
            return False
        return True


def as_audio(sound: Sound, watcher: Watcher) -> MediaWithSound:
    return MediaWithSound(functools.cache(functools.partial(clips_of, sound, watcher)), sound, is_video=False)


@dataclass(frozen=True)
class Hearing:
    """Tells whether the answering model takes sound itself, and transcribes the sounds that it does not."""

    pipeline: Pipeline
    job: Job  # the job of the model that is to answer
    speech_model: str
    watcher: Watcher

    @property
    def is_off(self) -> bool:
        return self.speech_model.strip().lower() == NO_SPEECH_MODEL

    @functools.cached_property
    def model_hears(self) -> bool:
        settings = load_settings()
        return self.pipeline.target_for(self.job, settings).hears(self.job, settings, self.watcher)

    def takes_whole(self, soundtrack: Sound) -> bool:
        """Whether the model gets a video's sound itself."""
        with contextlib.suppress(InputError):  # transcribing reports a sound that cannot be read
            return 0 < soundtrack.seconds() <= _MOST_HEARD_SECONDS and self.model_hears
        return False

    def transcripts(self, sounds: Sequence[Sound]) -> dict[Sound, Transcript | LLMError]:
        """Transcribes all sounds at once, before the other model loads, since the two may not fit together."""
        keys = {sound: sound.identity() and (sound.identity(), self.speech_model) for sound in sounds}
        found: dict[Sound, Transcript | LLMError] = {
            sound: _REMEMBERED[key] for sound, key in keys.items() if key in _REMEMBERED
        }
        new = [sound for sound in sounds if sound not in found]
        if not new:
            return found
        is_on_the_cpu = self.job.options.device == "cpu"
        job = replace(
            self.job, model=self.speech_model, options=ModelOptions(device="cpu" if is_on_the_cpu else "auto")
        )
        if len(_REMEMBERED) > _MOST_REMEMBERED:
            _REMEMBERED.clear()
        done: dict[int, Transcript] = {}
        try:
            transcription = transcribe(self.pipeline.for_speech, job, new, SpeechOptions(), self.watcher, done=done)
        finally:
            _REMEMBERED.update({keys[new[at]]: transcript for at, transcript in done.items() if keys[new[at]]})
        return found | dict(zip(new, transcription.transcripts, strict=True))

    def soundtracks_if_possible(self, sounds: Sequence[Sound]) -> tuple[dict[Sound, Transcript | LLMError], str]:
        """Transcribes videos' sounds, or returns a warning if Whisper cannot run: their frames are worth an answer."""
        try:
            return self.transcripts(sounds), ""
        except StoppedError:
            raise
        except LLMError as error:
            warning = f"The speech in the video was left out. {error}"
            self.watcher.emit(Warned(warning))
            return {}, warning


def with_speech(parts: Sequence[Part], transcript: Transcript) -> list[Part]:
    return [replace(part, speech=tuple(transcript.cues)) if isinstance(part, Video) else part for part in parts]


def with_sound(parts: Sequence[Part], sound: Sound, watcher: Watcher) -> list[Part]:
    clips: Sequence[Audio] = ()
    with contextlib.suppress(NoSoundError):
        clips = clips_of(sound, watcher)
    return [*parts] if all(map(is_silent, clips)) else [*parts, Text("The video's sound:"), *clips]


def with_usable_sound(questions: Sequence[Question], hearing: Hearing) -> list[Question]:
    """Returns the questions, with each video's and audio's sound in a form that the model can take."""
    if hearing.is_off:
        return list(questions)
    changes: dict[Lazy, _Change] = {}
    found = dict.fromkeys(read for question in questions for read in question.media if isinstance(read, MediaWithSound))
    videos = [read for read in found if read.is_video and read.has_a_track]
    if audios := [read for read in found if not read.is_video and not hearing.model_hears]:
        changes |= _audios_as_words(audios, hearing)
    for video in videos:
        if hearing.takes_whole(video.sound):
            changes[video] = _Change(functools.partial(_with_its_sound, video, hearing.watcher))
    changes |= _videos_with_words([video for video in videos if video not in changes], hearing)
    return [_changed(question, changes) for question in questions]


@dataclass(frozen=True)
class _Change:
    read: Lazy
    warnings: tuple[str, ...] = ()


def _with_its_sound(video: MediaWithSound, watcher: Watcher) -> list[Part]:
    return with_sound(video(), video.sound, watcher)


def _with_its_words(video: MediaWithSound, transcript: Transcript) -> list[Part]:
    return with_speech(video(), transcript)


def _as_text(transcript: Transcript) -> list[Part]:
    return [Text("".join(["A transcript of the audio:\n", *(f"{cue.line}\n" for cue in transcript.cues), "\n"]))]


def _raise(error: LLMError) -> list[Part]:
    """Stands in for an item's media, so that this item alone fails."""
    raise error


def _videos_with_words(videos: Sequence[MediaWithSound], hearing: Hearing) -> dict[Lazy, _Change]:
    transcripts, problem = hearing.soundtracks_if_possible([video.sound for video in videos])
    changes: dict[Lazy, _Change] = {}
    for video in videos:
        transcript = transcripts.get(video.sound)
        if isinstance(transcript, Transcript):
            changes[video] = _Change(functools.partial(_with_its_words, video, transcript), transcript.warnings)
        elif not isinstance(transcript, NoSoundError):
            changes[video] = _Change(video, (problem or f"The speech in the video was left out. {transcript}",))
    return changes


def _audios_as_words(audios: Sequence[MediaWithSound], hearing: Hearing) -> dict[Lazy, _Change]:
    """Replaces audio by its words. Audio without speech stays, and so is refused: an answer would be made up."""
    transcripts = hearing.transcripts([audio.sound for audio in audios])
    changes: dict[Lazy, _Change] = {}
    for audio in audios:
        transcript = transcripts[audio.sound]
        if isinstance(transcript, LLMError):
            changes[audio] = _Change(functools.partial(_raise, transcript))
        elif transcript.words:
            warning = f"{hearing.job.model} does not hear, so it got only the words that are spoken in the audio."
            changes[audio] = _Change(functools.partial(_as_text, transcript), (warning, *transcript.warnings))
    return changes


def _changed(question: Question, changes: dict[Lazy, _Change]) -> Question:
    own = [changes[read] for read in question.media if read in changes]
    if not own:
        return question
    has_words_for_sound = any(read in changes for read in question.media if _is_audio(read))
    return replace(
        question,
        media=[changes[read].read if read in changes else read for read in question.media],
        warnings=(*question.warnings, *dict.fromkeys(warning for change in own for warning in change.warnings)),
        preset=question.preset.but(needs="anything") if has_words_for_sound else question.preset,
    )


def _is_audio(read: Lazy) -> bool:
    return isinstance(read, MediaWithSound) and not read.is_video
