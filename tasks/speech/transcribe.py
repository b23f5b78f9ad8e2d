"""LLM Transcribe's work: sounds of any length to timed words. Only a few windows are in memory at a time."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...core.errors import AnswerError, InputError, LLMError
from ...core.events import Event, Heard, Outcome, Progress, Result, Warned
from ...core.options import AUTO_SPEECH_MODEL, SpeechOptions
from ...core.values import Job, Operation, Spoken, Transcribe, clock
from ...core.watcher import Watcher
from ...media.audio import as_clip
from ...media.damage import Gap, described
from ...media.sound import RATE, Samples, Sound
from ...media.voice import Window, windows_of
from ...pipeline import Pipeline
from .cues import Transcript

_SURE_OF_THE_LANGUAGE = 0.9
_MOST_ATTEMPTS = 3
_LONGEST_WORD_SECONDS = 3
_REPEATED_LETTERS = re.compile(r"([^\W\d]{1,3})\1{7}", re.IGNORECASE)  # a few letters over and over, as in a howl


@dataclass(frozen=True)
class Transcription:
    transcripts: Sequence[Transcript | LLMError]  # for each sound
    result: Result | None  # the last window's, for its metadata. None if there was no speech, and so no model


def transcribe(
    pipeline: Pipeline,
    job: Job,
    sounds: Sequence[Sound],
    options: SpeechOptions,
    watcher: Watcher,
    *,
    done: dict[int, Transcript] | None = None,
) -> Transcription:
    """Transcribes sounds.

    One that fails gives its error, and the others go on. `done` has the finished ones, also after a Stop.
    """
    done = {} if done is None else done
    place, slash, name = job.model.strip().rpartition("/")
    is_on_a_box = place.lower().startswith("ssh:") and "/" not in place
    if name.lower() in ("", AUTO_SPEECH_MODEL) and (is_on_a_box or not slash):
        is_elsewhere = job.run_on_modal or is_on_a_box
        has_a_gpu = is_elsewhere or (job.options.device != "cpu" and pipeline.host.devices()[0].kind != "cpu")
        job = replace(job, model=place + slash + _usual_model(has_a_gpu, options.translate))
    tracks = {at: _Track(sound) for at, sound in enumerate(sounds) if at not in done}
    try:
        last = _Transcriber(list(tracks.values()), options, watcher).run(pipeline, job)
    finally:
        done |= {at: track.transcript() for at, track in tracks.items() if track.is_whole}
    return Transcription([done.get(at) or tracks[at].failure for at in range(len(sounds))], last)


def _usual_model(has_a_gpu: bool, translates: bool) -> str:
    """Picks a Whisper. Turbo hears best for its cost, but was not trained to translate, and is slow on a CPU."""
    if not has_a_gpu:
        return "whisper-small"
    return "whisper-medium" if translates else "whisper-large-v3-turbo"


@dataclass
class _Track:
    """One sound, with what has been transcribed of it so far."""

    sound: Sound
    seconds: float = 0.0
    words: list[Spoken] = field(default_factory=list)
    languages: Counter[str] = field(default_factory=Counter)  # words in each, where the model was sure
    warnings: list[str] = field(default_factory=list)
    error: LLMError | None = None
    gaps: list[Gap] = field(default_factory=list)
    is_read: bool = False
    windows_under_way: int = 0

    @property
    def is_whole(self) -> bool:
        return self.is_read and not self.windows_under_way and not self.error

    @property
    def failure(self) -> LLMError:
        return self.error or AnswerError(f"{self.sound.name} was not heard to its end.")

    @property
    def language(self) -> str:
        return max(self.languages, key=self.languages.__getitem__, default="")

    def transcript(self) -> Transcript:
        marks = [Spoken(gap.start, gap.end, f" [The recording is damaged {gap}.]") for gap in self.gaps]
        words = sorted([*self.words, *marks], key=lambda word: word.start)
        damage = described(self.gaps, self.sound.name) if self.gaps else ""
        return Transcript(words, self.language, tuple(filter(None, (*self.warnings, damage))), damage)


@dataclass(frozen=True)
class _Sent:
    track: _Track
    window: Window
    attempt: int = 1  # a later attempt is for the speech that the earlier passed over


class _Transcriber:
    def __init__(self, tracks: list[_Track], options: SpeechOptions, watcher: Watcher) -> None:
        self._tracks = tracks
        self._options = options
        self._watcher = watcher
        self._sent: dict[int, _Sent] = {}
        self._behind = 0.0  # the length of the earlier tracks, in seconds
        self._ends: dict[int, float] = {}  # the end of each window that is under way, counted over all tracks

    def run(self, pipeline: Pipeline, job: Job) -> Result | None:
        """Transcribes all tracks, and returns the last window's result."""
        for track in self._tracks:
            self._watcher.check()
            with self._noting_errors(track):
                track.seconds = track.sound.seconds()
        self._total = sum(track.seconds for track in self._tracks)
        last = None
        watcher = Watcher(self._pass_on, self._watcher.stopped)
        with contextlib.closing(pipeline.run(job, self._operations(), watcher, review=self._review)) as outcomes:
            for outcome in outcomes:
                sent = self._sent.pop(outcome.item)
                if isinstance(outcome, Result):
                    last = outcome
                else:
                    sent.track.error = outcome.error()
                sent.track.windows_under_way -= 1
                self._show(self._ends.pop(outcome.item))
        return last

    def _pass_on(self, event: Event) -> None:
        """Passes on warnings and progress, but no window's own events, since a window is no item of the caller's."""
        if isinstance(event, Warned) or (isinstance(event, Progress) and event.stage != "prefill"):
            self._watcher.emit(event)
        elif self._sent:
            self._show(min(self._ends.values()) - self._sent[min(self._sent)].window.seconds)

    def _show(self, seconds: float) -> None:
        self._watcher.emit(Progress("listen", "", int(max(seconds, 0)), round(self._total)))

    @contextlib.contextmanager
    def _noting_errors(self, track: _Track) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            track.error = error

    def _operations(self) -> Iterator[Operation]:
        numbers = itertools.count()
        for track in self._tracks:
            with self._noting_errors(track):
                for window in () if track.error else windows_of(self._blocks(track)):
                    number = next(numbers)
                    self._sent[number] = _Sent(track, window)
                    track.windows_under_way += 1
                    self._ends[number] = self._behind + window.end
                    yield self._operation(window, self._options.language)
            track.is_read = True
            self._behind += track.seconds

    def _blocks(self, track: _Track) -> Iterator[Samples]:
        read = 0.0
        for block in track.sound.readable_blocks(self._watcher, track.gaps):
            yield block
            read += len(block) / RATE
            if not self._sent:  # so far it is all without speech, which can take a while too
                self._show(self._behind + read)

    def _operation(self, window: Window, language: str) -> Transcribe:
        return Transcribe(as_clip(window.samples), language=language, translates=self._options.translate)

    def _review(self, outcome: Outcome) -> Outcome | Operation:
        """Takes a window's words, or asks again for speech that was left out or whose language was unsure.

        A few words hardly tell their language, and under the wrong one Whisper would translate them.
        """
        if not isinstance(outcome, Result):
            return outcome
        sent = self._sent[outcome.item]
        heard = outcome.heard
        known = sent.track.language
        if heard.certainty < _SURE_OF_THE_LANGUAGE and known not in ("", heard.language):
            return self._operation(sent.window, known) if sent.attempt == 1 else outcome
        words = self._take(sent, heard)
        # Whisper writes one language in a window, and leaves out what is said in another.
        unheard = sent.window.without([(word.start, word.end) for word in words]) if words else None
        if not unheard or sent.attempt == _MOST_ATTEMPTS or heard.is_cut_short:
            return outcome
        self._sent[outcome.item] = _Sent(sent.track, unheard, sent.attempt + 1)
        return self._operation(unheard, self._options.language)

    def _take(self, sent: _Sent, heard: Heard) -> list[Spoken]:
        track = sent.track
        spoken = [word for word in heard.words if not _REPEATED_LETTERS.search(word.text)]
        if len(spoken) == 1 and sent.window.voiced_seconds > _LONGEST_WORD_SECONDS:
            spoken = []  # one word for so long a sound is a name for a noise
        words = [Spoken(*sent.window.in_the_sound(word.start, word.end), word.text) for word in spoken]
        track.words += words
        if words and (heard.certainty >= _SURE_OF_THE_LANGUAGE or not track.languages):
            track.languages[heard.language] += len(words)
        if heard.is_cut_short and words:
            track.warnings.append(
                f"Before {clock(sent.window.end)} in {track.sound.name}, the model kept repeating itself, and words "
                "may be missing. Try a larger model."
            )
        return words
