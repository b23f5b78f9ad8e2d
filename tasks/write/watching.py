"""Makes words of a connected video and audio: what is said in them, what is seen, and what they are there for."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core import limits
from ...core.errors import InputError, LLMError
from ...core.events import Progress
from ...core.options import AUTO_USE, Sampling
from ...core.values import Spoken, Video
from ...prompts.guides import Role
from ...prompts.presets import Preset
from ...prompts.quotes import likeness
from ..answering import Answering
from ..asking import Steps, values_of
from ..question import Question
from ..speech.cues import Transcript
from ..speech.hearing import Hearing, MediaWithSound
from ..verify import chances_of_yes, worked_examples
from .brief import Footage, roles_in
from .dialogue import read_idea
from .layout import as_sentence
from .looking import quietly
from .order import Order

_WHAT_HAPPENS = "Describe this clip in two plain sentences: who or what it shows and where, and then what moves."
_HOW_IT_MOVES = "Describe only the movement in this clip, in two plain sentences. Call whoever moves the subject."
_WATCHING = Sampling(max_new_tokens=100, temperature=0)
_SAME_WORDS = 0.6  # likeness of a typed line to what Whisper heard
_WANTS_ITS_MOTION = "Does this ask for a new video that copies the motion?"
_EARLIER = worked_examples(
    "An artist gives a video and a request. The request either edits that video, or asks for a new video that only "
    "copies its motion. Answer yes or no.",
    [
        (f"Request: {request}\n{_WANTS_ITS_MOTION}", answer)
        for request, answer in {
            "make it snow": "no",
            "a robot does this dance on the moon": "yes",
            "swap the bike for the horse in picture 1": "no",
            "the girl in picture 1 moves like him": "yes",
            "same camera move, but through a cathedral": "yes",
            "把背景换成海边": "no",
        }.items()
    ],
)


def with_footage(hearing: Hearing, orders: Mapping[int, Order]) -> tuple[dict[int, Order], dict[int, LLMError]]:
    """Gives the orders that have a video or audio, with those as words, and the errors of the ones that failed."""
    faults: dict[int, LLMError] = {}
    for at, order in orders.items():
        try:
            _require_a_clips_length(order)
        except InputError as error:
            faults[at] = error
    due = {at: order for at, order in orders.items() if order.has_footage and at not in faults}
    heard, warning = _heard(hearing, list(due.values()))
    tasks = {at: _with_its_footage(order, heard, warning) for at, order in due.items()}
    watcher = quietly(hearing.watcher, Progress("survey", "the clip"))
    found, errors = values_of(hearing.pipeline, hearing.job, tasks, watcher)
    return found, faults | errors


def _require_a_clips_length(order: Order) -> None:
    lengths = {
        "video": order.video and _frames_of(order.video).seconds,
        "audio": order.audio and order.audio.sound.seconds(),
    }
    for name, seconds in lengths.items():
        if seconds and seconds > limits.CLIP_SECONDS:
            raise InputError(
                f"The {name} is {seconds:.0f} seconds long, and a prompt is written from {limits.CLIP_SECONDS} at "
                "most. Trim it, or cut it up with LLM Split Shots."
            )


def _frames_of(video: MediaWithSound) -> Video:
    return next(part for part in video() if isinstance(part, Video))


def _is_to_be_told(order: Order) -> bool:
    """Tells whether the video itself is to become the prompt."""
    stands_alone = not order.question.prompt.strip() and not order.pictures
    return order.options.video_as == "prompt" or (order.options.video_as == AUTO_USE and stands_alone)


def _heard(hearing: Hearing, orders: Sequence[Order]) -> tuple[dict[MediaWithSound, Transcript | LLMError], str]:
    """Runs Whisper on all at once, before the writing model loads. The text says why videos went unheard."""
    if hearing.is_off:
        return {}, ""
    audios = [order.audio for order in orders if order.audio and order.options.audio_as != "voice"]
    videos = [one.video for one in orders if one.video and _is_to_be_told(one) and one.guide.is_video and not one.audio]
    videos = [video for video in videos if video.has_a_track]
    heard = hearing.transcripts([*dict.fromkeys(audio.sound for audio in audios)])
    soundtracks, warning = hearing.soundtracks_if_possible([*dict.fromkeys(video.sound for video in videos)])
    heard |= soundtracks
    return {one: heard[one.sound] for one in (*audios, *videos) if one.sound in heard}, warning


def _with_its_footage(
    order: Order, heard: Mapping[MediaWithSound, Transcript | LLMError], warning: str
) -> Steps[Order]:
    if order.video:
        transcript = heard.get(order.video, Transcript())
        if isinstance(transcript, LLMError):
            warning = f"The speech in the video was left out. {transcript}"
            transcript = Transcript()
        warnings = (*order.question.warnings, *transcript.warnings, *filter(None, [warning]))
        order = replace(order, question=replace(order.question, warnings=warnings))
        order = yield from (_told(order, transcript) if _is_to_be_told(order) else _as_a_source(order))
    if order.audio:
        transcript = heard.get(order.audio, Transcript())
        if isinstance(transcript, LLMError):
            raise transcript
        order = yield from _with_its_audio(order, order.audio.sound.seconds(), transcript)
    order.brief()
    return order


def _seen(video: Video, instruction: str) -> Steps[str]:
    preset = Preset(name="watch", instruction=instruction, output="paragraph")
    result = yield from Answering(Question("", _WATCHING, preset=preset, media=[lambda: [video]])).run()
    return as_sentence(result.response.replace('"', ""))


def _shots_of(video: Video) -> dict[float, Video]:
    """Cuts a video up, by the time at which each shot starts. A shot that has no frame is left out."""
    shots = {}
    for start, end in itertools.pairwise([0.0, *video.cuts, video.seconds]):
        if own := [at for at, time in enumerate(video.timestamps) if start <= time < end]:
            times = tuple(round(video.timestamps[at] - start, 3) for at in own)
            shots[start] = Video(tuple(video.frames[at] for at in own), times, round(end - start, 3))
    return shots


def _told(order: Order, transcript: Transcript) -> Steps[Order]:
    """Makes the clip the idea, shot by shot."""
    assert order.video
    video = _frames_of(order.video)
    shots = _shots_of(video) if order.guide.is_video else {0.0: video}
    cuts = tuple(shots)[1:]
    sentences = []
    for (start, end), shot in zip(itertools.pairwise([0, *cuts, float("inf")]), shots.values(), strict=True):
        sentences += ["Cut to:"] if start else []
        sentences.append((yield from _seen(shot, _WHAT_HAPPENS)))
        if words := _words_of([word for word in transcript.words if start <= (word.start + word.end) / 2 < end]):
            sentences.append(f'Someone says "{words}"')
    note = f"The video became the idea: {video.seconds:g} seconds, {len(shots)} {'shots' if cuts else 'shot'}"
    footage = Footage(seconds=video.seconds, cuts=cuts, notes=(note,))
    return _with(order, footage, " ".join([*sentences, order.question.prompt]).strip())


def _as_a_source(order: Order) -> Steps[Order]:
    """Has the clip edited, or its motion copied."""
    assert order.video
    video = _frames_of(order.video)
    role: Role = "motion" if (yield from _wants_its_motion(order)) else "edit"
    shows = yield from _seen(video, _HOW_IT_MOVES if role == "motion" else _WHAT_HAPPENS)
    note = f"The video was taken for {'its motion' if role == 'motion' else 'an edit'}. Set video_as for another use"
    return _with(order, Footage((role,), seconds=video.seconds, shows=shows, notes=(note,)), order.question.prompt)


def _wants_its_motion(order: Order) -> Steps[bool]:
    idea = order.question.prompt.strip()
    if order.options.video_as != AUTO_USE or not idea:
        return order.options.video_as != "edit"
    [chance] = yield from chances_of_yes(f"Request: {idea}\n", [_WANTS_ITS_MOTION], _EARLIER)
    return bool(order.pictures) if chance is None else chance > 0.5


def _with_its_audio(order: Order, seconds: float, transcript: Transcript) -> Steps[Order]:
    """A typed line that Whisper heard too keeps the user's spelling. Any other asks for the voice alone."""
    idea = order.question.prompt
    words = _words_of(transcript.words)
    _, readings = yield from read_idea(idea, with_quotes=True)
    typed = " ".join(reading.words for reading in readings if reading.is_speech)
    is_typed = bool(typed) and (not words or likeness(typed, words) >= _SAME_WORDS)
    wants_the_voice = order.options.audio_as == AUTO_USE and typed and not is_typed and "voice" in roles_in(order.guide)
    before = order.footage
    if order.options.audio_as == "voice" or wants_the_voice:
        note = "The audio was taken for its voice. Set audio_as for lip sync"
        return _with(order, replace(before, roles=(*before.roles, "voice"), notes=(*before.notes, note)), idea)
    if words and not is_typed:
        idea = f'{as_sentence(idea.strip()) if idea.strip() else ""} The speaker says "{words}"'.strip()
    note = f"The audio is the clip's sound, {seconds:.2f} seconds long" + (
        "" if words else ". No words were heard in it"
    )
    footage = replace(before, roles=(*before.roles, "lip-sync"), notes=(*before.notes, note))
    order = replace(order, question=replace(order.question, warnings=(*order.question.warnings, *transcript.warnings)))
    return _with(order, replace(footage, seconds=before.seconds or round(seconds, 2)), idea)


def _words_of(words: Sequence[Spoken]) -> str:
    """Gives them on one line, fit to stand inside double quotes."""
    return " ".join("".join(word.text for word in words).replace('"', "'").split())


def _with(order: Order, footage: Footage, idea: str) -> Order:
    return replace(order, footage=footage, question=replace(order.question, prompt=idea))
