"""A chat template, run with no engine behind it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core import wire
from ...core.gguf import Header
from ...core.values import Chat
from .template import ChatTemplate


def try_template(origin: str | dict[str, Any], request: bytes | None) -> Iterator[str]:
    """`origin` is a model's folder, or the fields of a GGUF header. Reading a template renders several chats."""
    if isinstance(origin, str):
        template = ChatTemplate.from_folder(Path(origin))
    else:
        template = ChatTemplate.from_gguf(Header(**origin), "<__media__>")
    if request and isinstance(chat := wire.decode(request), Chat):
        yield template.render(chat.messages, chat.reasoning).text
