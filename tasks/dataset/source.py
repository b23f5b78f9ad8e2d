"""What a caption is made from: its image, and the hints that stand for the prompt's placeholders."""

import functools
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...core.encodings import decode_text
from ...core.errors import InputError
from ...media.files import require_file
from ..generate import Question
from .caption import Piece
from .files import Item
from .store import Store

_PLACEHOLDER = re.compile(r"\{(tags|filename|folder)\}")


@dataclass
class Picture:
    item: Item

    @functools.cached_property
    def stamp(self) -> str:
        require_file(self.item.path)
        status = self.item.path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    @functools.cached_property
    def digest(self) -> str:
        require_file(self.item.path)
        digest = hashlib.sha256()
        try:
            with self.item.path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
        except OSError as error:
            raise InputError(f"{self.item.path.name} cannot be read: {error.strerror}.") from error
        return digest.hexdigest()[:32]

    def gave(self, piece: Piece) -> bool:
        return piece.stamp == self.stamp or piece.picture == self.digest


def placeholders(question: Question) -> set[str]:
    texts = (question.prompt, question.system, question.preset.instruction, question.preset.system)
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def hints_for(picture: Picture, wanted: set[str], store: Store) -> tuple[dict[str, str], str | None]:
    """With a warning, if the tags are missing or their encoding was a guess."""
    path = picture.item.path
    tags, warning = _tags(picture, store) if "tags" in wanted else ("", None)
    hints = {"tags": tags, "filename": path.name, "folder": path.parent.name}
    return {name: hints[name] for name in wanted}, warning


def _tags(picture: Picture, store: Store) -> tuple[str, str | None]:
    item = picture.item
    places = (item.path.with_suffix(".tags"), item.caption.with_suffix(".tags"), item.path.with_suffix(".txt"))
    for path in places:
        stored = store.read(path, picture.gave)
        is_ours = path == item.caption or path.suffix == ".txt"
        text, guess = decode_text((stored.original if is_ours else stored.data) or b"", path.name)
        if text.strip():
            return " ".join(text.split()), guess
    return "", "{tags} was empty for an image that has no .tags file, and had no .txt before we wrote one."


def filled(question: Question, hints: Mapping[str, str]) -> Question:
    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(lambda placeholder: hints[placeholder[1]], text)

    preset = replace(
        question.preset, instruction=fill(question.preset.instruction), system=fill(question.preset.system)
    )
    return replace(question, prompt=fill(question.prompt), system=fill(question.system), preset=preset)
