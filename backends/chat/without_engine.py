"""A chat template, run with no engine behind it. `origin` is a model's folder, or the fields of a GGUF header."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core import wire
from ...core.values import Chat
from ...models.gguf import Header
from .calling_by_schema import choosing
from .template import ChatTemplate

Origin = str | dict[str, Any]


def _template(origin: Origin) -> ChatTemplate:
    if isinstance(origin, str):
        return ChatTemplate.from_folder(Path(origin))
    return ChatTemplate.from_gguf(Header(**origin), "<__media__>")


def media_kinds(origin: Origin) -> Iterator[str]:
    """The kinds of media that the template has a place for. Finding them renders several chats."""
    yield from _template(origin).kinds


def prompt_text(origin: Origin, request: bytes) -> Iterator[str]:
    chat = wire.decode(request)
    if isinstance(chat, Chat):
        template = _template(origin)
        if chat.tools and not template.call_form:
            chat = choosing(chat)
        yield template.render(chat.messages, chat.reasoning, chat.tools, has_a_guide=bool(chat.guide_messages)).text
