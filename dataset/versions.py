"""A dataset's history: steps, each of which wrote a version of some files. Nothing is ever taken out of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .parts import Caption

METADATA = "metadata.jsonl"
EXPORTS = {
    "kohya": "dataset-kohya.toml",
    "musubi-tuner": "dataset-musubi-tuner.toml",
    "ai-toolkit": "dataset-ai-toolkit.yaml",
}
IMAGE_LIST = "dataset-ai-toolkit-images.list"  # JSON, under an extension that no caption has
CLIP_LIST = "dataset-ai-toolkit-clips.list"
TRAINER_FILES = (*EXPORTS.values(), IMAGE_LIST, CLIP_LIST)
GONE = ""  # in place of a fingerprint, where a step removed the file
RUN = "run"
REDO = "redo"
SAVE = "save"
REPLACE = "replace"
HANDOVER = "handover"
TRIGGER = "trigger"
UNDO = "undo"
_NOUNS = {
    RUN: "run",
    REDO: "redo",
    SAVE: "edit",
    REPLACE: "replacement",
    HANDOVER: "copy",
    TRIGGER: "new trigger",
    UNDO: "undo",
}


@dataclass(frozen=True, slots=True)
class Step:
    """What one undo takes back."""

    id: int  # when it began, in nanoseconds
    kind: str
    extension: str  # the extension of the captions that the step was about
    detail: str = ""  # words that follow the step's noun, such as "of cat.txt"

    @property
    def number(self) -> str:
        """The end of the id, which is short enough to type."""
        return str(self.id)[-10:]

    @property
    def title(self) -> str:
        return f"the {_NOUNS.get(self.kind, 'change')} {self.detail}".strip()

    def __str__(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.id // 10**9))
        return f"{self.title} ({when})"


@dataclass(frozen=True, slots=True)
class Version:
    """One write of one file."""

    name: str  # the file's name today, which follows renames
    written_as: str  # its name at the time
    before: bytes | None  # None where there was no file
    after: str  # the fingerprint of what was written, or GONE
    step: Step | None  # None if nothing was written, and the version only tells what the file held
    picture: str = ""  # a digest of the image or video that it was about
    stamp: str = ""  # that file's size and time
    look: bytes = b""  # a few of the picture's pixels, from `Picture.look`
    depth: int = 0  # how many levels its folder lies below the one that the step was for
    reverts: int = 0  # for an undo: the version, never itself an undo's, that it takes back or brings back
    is_landed: bool = False
    id: int = 0


@dataclass(frozen=True)
class Content:
    """What a version's texts are made of."""

    caption: Caption
    earlier: Caption  # what the version replaced
    original: bytes | None  # the file before a model's words first went into it


def in_force(lineage: Sequence[Version]) -> list[Version]:
    """Lists a file's versions that an undo can name: the writes that stand, and the last undo of each write.

    They are in the order in which they last touched the file.
    """
    writes = {version.id: version for version in lineage if version.step and not version.reverts}
    standing: dict[int, Version] = {}
    last_undos: dict[int, Version] = {}
    times: dict[int, int] = {}
    for version in reversed(lineage):
        times[version.id] = version.id
        if version.id in writes:
            standing[version.id] = version
        elif version.reverts in writes:
            last_undos[version.reverts] = version
            if not standing.pop(version.reverts, None):
                # A write that is brought back replaces the bytes that are there now.
                standing[version.reverts] = replace(writes[version.reverts], before=version.before)
                times[version.reverts] = version.id
    return sorted([*last_undos.values(), *standing.values()], key=lambda version: times[version.id])
