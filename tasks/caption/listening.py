"""The sound of a dataset's videos, for the model that captions them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.errors import AnswerError, InputError, LLMError
from ...dataset.items import Item
from ...media.sound import NoSoundError, Sound, Soundtrack
from ..speech.cues import Transcript
from ..speech.hearing import Hearing


@dataclass(frozen=True)
class ClipSound:
    whole: Sound | None = None  # the sound itself, for a model that hears
    transcript: Transcript = Transcript()
    problem: LLMError | None = None

    @property
    def is_worth_another_try(self) -> bool:
        """Whether Whisper failed, rather than the file."""
        return bool(self.problem) and not isinstance(self.problem, InputError)

    @property
    def speech(self) -> str:
        return " ".join(self.transcript.text.split())


class VideoSounds:
    """The sound or the transcript of each video of a run, made before the first caption."""

    def __init__(self, hearing: Hearing, needs_the_words: bool) -> None:
        self._hearing = hearing
        self._needs_the_words = needs_the_words
        self._sounds: dict[Item, ClipSound] = {}
        self.soundless: list[str] = []
        self.warnings: list[str] = []

    def listen_to(self, videos: Sequence[Item]) -> None:
        hearing = self._hearing
        if hearing.is_off:
            return
        sounds: dict[Item, Sound] = {item: Soundtrack(item.path, item.path.name) for item in videos}
        whole = {sound for sound in sounds.values() if hearing.takes_whole(sound)}
        wanted = [sound for sound in sounds.values() if self._needs_the_words or sound not in whole]
        problem = ""
        if self._needs_the_words:
            transcripts = hearing.transcripts(wanted)
        else:
            transcripts, problem = hearing.soundtracks_if_possible(wanted)
            self.warnings += filter(None, [problem])
        for item, sound in sounds.items():
            transcript = transcripts.get(
                sound, AnswerError(problem) if problem and sound not in whole else Transcript()
            )
            if isinstance(transcript, Transcript) and transcript.damage:
                self._sounds[item] = ClipSound(problem=InputError(transcript.damage))
            elif isinstance(transcript, Transcript):
                self._sounds[item] = ClipSound(sound if sound in whole else None, transcript)
                self.warnings += transcript.warnings
            elif isinstance(transcript, NoSoundError):
                self.soundless.append(item.name)
            else:
                self._sounds[item] = ClipSound(problem=transcript)

    @property
    def is_worth_another_try(self) -> bool:
        return any(sound.is_worth_another_try for sound in self._sounds.values())

    def sound_of(self, item: Item) -> ClipSound:
        sound = self._sounds.get(item, ClipSound())
        if sound.problem and (self._needs_the_words or not sound.is_worth_another_try):
            raise AnswerError(str(sound.problem)) if sound.is_worth_another_try else sound.problem
        return sound
