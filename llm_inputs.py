"""Inputs to messages, and messages fitted to a budget of tokens."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from .core.encodings import encodable
from .core.errors import InputError
from .core.options import Sampling
from .core.values import Audio, Chat, Image, Message, OnMessages, Operation, Part, Passage, Score, Spoken, Text, Video
from .media.documents import Document
from .media.images import reduced
from .media.video import spread

_LEAST_FITTED_SIDE = 224
_ROOMY_SIDE = 512  # below this side, dropping frames loses less than shrinking them
_LEAST_FITTED_FRAMES = 2
# Rates for a first guess at a request's tokens.
_BYTES_A_TOKEN = 3.5
_AUDIO_TOKENS_A_SECOND = 25
_PIXELS_A_TOKEN = 32 * 32
_MARKER_TOKENS = 32  # the tokens that stand around an image or a message
_TOKENS_FOR_RESULTS = 2000  # room for tools' results, so that the model need not be loaded again for them


def build_chat(
    prompt: str,
    sampling: Sampling,
    *,
    system: str = "",
    media: Sequence[Part] = (),
    documents: Sequence[Document] = (),
    history: Sequence[Message] = (),
    reasoning: bool = False,
    schema: str | None = None,
    warnings: Sequence[str] = (),
) -> Chat:
    """Make a chat from its inputs.

    The question comes last, so that a second one about the same material reuses the engine's cache.
    """
    parts = list(media)
    for document in documents:
        parts += document.parts
    if prompt.strip():
        parts.append(Text(prompt))
    if not parts:
        raise InputError("The prompt is blank. Write one, choose a preset, or connect something to describe.")
    if system.strip():  # a typed system prompt replaces the history's
        messages = [Message("system", (Text(system),))]
        messages += [message for message in history if message.role != "system"]
    else:
        messages = list(history)
    messages.append(Message("user", tuple(parts)))
    document_warnings = [warning for document in documents for warning in document.warnings]
    return Chat(
        messages=tuple(map(_encodable, messages)),
        sampling=sampling,
        reasoning=reasoning,
        schema=schema,
        file_count=len(documents),
        warnings=(*warnings, *document_warnings),
    )


def as_score(chat: Chat, questions: Sequence[str], answers: Sequence[str]) -> Score:
    """Turn a chat into a Score whose questions take the place of the chat's own prompt."""
    *earlier, last = chat.messages
    return Score(
        messages=(*earlier, Message(last.role, last.parts[:-1])),
        questions=tuple(map(encodable, questions)),
        answers=tuple(map(encodable, answers)),
        file_count=chat.file_count,
        warnings=chat.warnings,
    )


def _encodable(message: Message) -> Message:
    parts = (replace(part, text=encodable(part.text)) if isinstance(part, Text) else part for part in message.parts)
    return Message(message.role, tuple(parts))


def part_tokens(part: Part) -> float:
    if isinstance(part, Text):
        return len(part.text.encode()) / _BYTES_A_TOKEN
    if isinstance(part, Video):
        return sum(map(part_tokens, part.frames)) + sum(part_tokens(Text(cue.line)) for cue in part.speech)
    if isinstance(part, Audio):
        return _AUDIO_TOKENS_A_SECOND * part.seconds
    return _MARKER_TOKENS + part.width * part.height / _PIXELS_A_TOKEN


def estimate_tokens(operation: Operation) -> int:
    """Guess an operation's tokens, to size the context by. The engine's own count corrects the guess."""
    turn_markers = _MARKER_TOKENS * len(operation.messages) if isinstance(operation, OnMessages) else 0
    tokens = math.ceil(sum(map(part_tokens, operation.parts()))) + turn_markers + operation.answer_tokens
    return tokens + _TOKENS_FOR_RESULTS if isinstance(operation, Chat) and operation.tools else tokens


def media_summary(operation: Operation) -> tuple[int, int, int]:
    """The number of images, the number of frames, and the longest side of any."""
    images = [part for part in operation.parts() if isinstance(part, Image)]
    frames = [frame for part in operation.parts() if isinstance(part, Video) for frame in part.frames]
    longest_side = max((max(image.width, image.height) for image in images + frames), default=0)
    return len(images), len(frames), longest_side


def shrink(operation: Operation, share: float) -> Operation | None:
    """Cut passages, images and video to about `share` of their tokens. None if they are as small as is useful."""
    if not (operation.may_shrink and isinstance(operation, OnMessages)):
        return None
    share = min(max(share, 0.25), 0.85)
    if fewer := _with_fewer_passages(operation, share):
        return fewer
    if _is_mostly_speech(operation):
        return _with_parts(operation, functools.partial(_with_less_speech, share=share))
    _, frames, side = media_summary(operation)
    most_frames = max((len(part.frames) for part in operation.parts() if isinstance(part, Video)), default=0)
    if most_frames > _LEAST_FITTED_FRAMES and side <= _ROOMY_SIDE:
        most_frames = max(int(most_frames * share), _LEAST_FITTED_FRAMES)
    elif side > _LEAST_FITTED_SIDE:
        least_side = _ROOMY_SIDE if frames and side > _ROOMY_SIDE else _LEAST_FITTED_SIDE
        side = max(int(side * math.sqrt(share)), least_side)
    elif not any(isinstance(part, Image) and part.max_side > side for part in operation.parts()):
        return None

    def smaller(part: Part) -> Part:
        if isinstance(part, Video):
            kept = spread(len(part.frames), most_frames)
            return Video(
                frames=tuple(reduced(part.frames[index], side) for index in kept),
                timestamps=tuple(part.timestamps[index] for index in kept),
                seconds=part.seconds,
                speech=part.speech,
            )
        return reduced(part, side) if isinstance(part, Image) else part

    return _with_parts(operation, smaller)


def _with_parts(operation: OnMessages, change: Callable[[Part], Part]) -> OnMessages:
    messages = tuple(Message(message.role, tuple(map(change, message.parts))) for message in operation.messages)
    return replace(operation, messages=messages)


def _passages(operation: Operation) -> list[Passage]:
    return [part for part in operation.parts() if isinstance(part, Passage)]


def _with_fewer_passages(operation: OnMessages, share: float) -> OnMessages | None:
    """Drop the worst ranked passages, but never the best. A page's picture follows its passage, and goes with it."""
    ranks = sorted(passage.rank for passage in _passages(operation))
    if not any(ranks):
        return None
    first_dropped = max(ranks[int(len(ranks) * share)], 1)

    def kept(parts: Sequence[Part]) -> Iterator[Part]:
        is_dropped = False
        for part in parts:
            if isinstance(part, Text):
                is_dropped = isinstance(part, Passage) and part.rank >= first_dropped
            if not is_dropped:
                yield part

    messages = tuple(Message(message.role, tuple(kept(message.parts))) for message in operation.messages)
    return replace(operation, messages=messages)


def _cues(operation: Operation) -> list[Spoken]:
    return [cue for part in operation.parts() if isinstance(part, Video) for cue in part.speech]


def _is_mostly_speech(operation: Operation) -> bool:
    """Whether spoken lines are over half of the input, so that the frames are not what keeps it from fitting."""
    spoken = sum(len(cue.line.encode()) for cue in _cues(operation)) / _BYTES_A_TOKEN
    return spoken > (estimate_tokens(operation) - operation.answer_tokens) / 2


def _with_less_speech(part: Part, share: float) -> Part:
    if not isinstance(part, Video):
        return part
    kept = spread(len(part.speech), int(len(part.speech) * share))
    return replace(part, speech=tuple(part.speech[index] for index in kept))


def describe_reduction(original: Operation, fitted: Operation, fitted_to: str) -> str:
    _, frames, side = media_summary(original)
    _, fitted_frames, fitted_side = media_summary(fitted)
    changes = []
    if fitted_side < side:
        changes.append(f"from {side} to {fitted_side} pixels")
    if fitted_frames < frames:
        changes.append(f"from {frames} to {fitted_frames} frames")
    if len(_cues(fitted)) < len(_cues(original)):
        changes.append(f"from {len(_cues(original))} to {len(_cues(fitted))} spoken lines")
    passages = len(_passages(original))
    fitted_passages = len(_passages(fitted))
    if fitted_passages < passages and not changes:
        return f"To fit {fitted_to}, only the best {fitted_passages} of {passages} passages were kept."
    return f"To fit {fitted_to}, the media was reduced {' and '.join(changes) or 'in detail'}."
