"""Inputs to messages, and messages fitted to a budget of tokens."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from .core.errors import InputError
from .core.options import Sampling
from .core.values import Audio, Chat, Image, Message, OnMessages, Operation, Part, Score, Text, Video
from .media.documents import Document
from .media.images import reduced
from .media.video import spread

_LEAST_FITTED_SIDE = 224
_ROOMY_SIDE = 512  # below this, fewer frames cost less sense than smaller ones
_LEAST_FITTED_FRAMES = 2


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
    """The question comes last, so that a second one about the same material reuses the engine's cache."""
    parts = [
        *media,
        *(part for document in documents for part in document.parts),
        *([Text(prompt)] if prompt.strip() else []),
    ]
    if not parts:
        raise InputError("The prompt is blank. Write one, choose a preset, or connect something to describe.")
    earlier = [message for message in history if message.role != "system" or not system.strip()]
    messages = [
        *([Message("system", (Text(system),))] if system.strip() else []),
        *earlier,
        Message("user", tuple(parts)),
    ]
    warnings = (*warnings, *(warning for document in documents for warning in document.warnings))
    return Chat(
        tuple(map(_encodable, messages)), sampling, reasoning, schema, file_count=len(documents), warnings=warnings
    )


def as_score(chat: Chat, questions: Sequence[str], answers: Sequence[str]) -> Score:
    """The questions take the place of the chat's own prompt."""
    *earlier, last = chat.messages
    messages = (*earlier, Message(last.role, last.parts[:-1]))
    asked, offered = (tuple(map(_encodable_text, texts)) for texts in (questions, answers))
    return Score(messages, asked, offered, file_count=chat.file_count, warnings=chat.warnings)


def _encodable_text(text: str) -> str:
    """Half a surrogate pair, from a cut emoji or a wrongly encoded file name, would fail every tokenizer."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _encodable(message: Message) -> Message:
    parts = (Text(_encodable_text(part.text)) if isinstance(part, Text) else part for part in message.parts)
    return Message(message.role, tuple(parts))


def estimate_tokens(operation: Operation) -> int:
    """A first guess to size the context by. The engine's own count corrects it."""

    def tokens(part: Part) -> float:
        if isinstance(part, Text):
            return len(part.text.encode()) / 3.5
        if isinstance(part, Video):
            return sum(map(tokens, part.frames))
        return 25 * part.seconds if isinstance(part, Audio) else 32 + part.width * part.height / 32**2

    turn_markers = 32 * len(operation.messages) if isinstance(operation, OnMessages) else 0
    return math.ceil(sum(map(tokens, operation.parts()))) + turn_markers + operation.answer_tokens


def media_summary(operation: Operation) -> tuple[int, int, int]:
    """The number of images, the number of frames, and the longest side of any."""
    images = [part for part in operation.parts() if isinstance(part, Image)]
    frames = [frame for part in operation.parts() if isinstance(part, Video) for frame in part.frames]
    return len(images), len(frames), max((max(image.width, image.height) for image in images + frames), default=0)


def shrink(operation: Operation, share: float) -> Operation | None:
    """Images and video cut to about `share` of their tokens, or None if they are as small as is useful."""
    if not (operation.may_shrink and isinstance(operation, OnMessages)):
        return None
    _, frames, side = media_summary(operation)
    longest = max((len(part.frames) for part in operation.parts() if isinstance(part, Video)), default=0)
    share = min(max(share, 0.25), 0.85)
    if longest > _LEAST_FITTED_FRAMES and side <= _ROOMY_SIDE:
        longest = max(int(longest * share), _LEAST_FITTED_FRAMES)
    elif side > _LEAST_FITTED_SIDE:
        side = max(int(side * math.sqrt(share)), _ROOMY_SIDE if frames and side > _ROOMY_SIDE else _LEAST_FITTED_SIDE)
    elif not any(isinstance(part, Image) and part.max_side > side for part in operation.parts()):
        return None

    def smaller(part: Part) -> Part:
        if isinstance(part, Video):
            kept = spread(len(part.frames), longest)
            return Video(
                tuple(reduced(part.frames[i], side) for i in kept),
                tuple(part.timestamps[i] for i in kept),
                part.seconds,
            )
        return reduced(part, side) if isinstance(part, Image) else part

    return replace(operation, messages=tuple(Message(m.role, tuple(map(smaller, m.parts))) for m in operation.messages))


def describe_reduction(original: Operation, fitted: Operation, fitted_to: str) -> str:
    (_, frames, side) = media_summary(original)
    (_, fitted_frames, fitted_side) = media_summary(fitted)
    changes = [f"from {side} to {fitted_side} pixels"] if fitted_side < side else []
    changes += [f"from {frames} to {fitted_frames} frames"] if fitted_frames < frames else []
    return f"To fit {fitted_to}, the media was reduced {' and '.join(changes) or 'in detail'}."
