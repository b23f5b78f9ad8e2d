"""A dataset's images and videos, and where each one's caption belongs."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import InputError
from ...media.files import allowed_path, is_inside, require_not_private, resolved
from ...media.images import IMAGE_SUFFIXES
from ...media.video import VIDEO_SUFFIXES
from .options import CaptionOptions

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True, slots=True)
class Item:
    dataset: "Dataset"
    name: str  # inside the dataset, with forward slashes
    shares_with: str = ""  # an earlier file that has the same caption

    @property
    def path(self) -> Path:
        return self.dataset.folder / self.name

    @property
    def caption(self) -> Path:
        return (self.dataset.output / self.name).with_suffix(f".{self.dataset.extension}")

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES

    def require_usable(self) -> None:
        if self.shares_with:
            raise InputError(f"it would share {self.caption.name} with {self.shares_with}. Rename one of them.")
        self.dataset.require_inside(self.path)
        self.dataset.require_inside(self.caption)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    output: Path
    extension: str
    recursive: bool
    allowed: Sequence[Path] | None = field(compare=False)  # where a link may lead; None for anywhere

    @classmethod
    def named(cls, folder: str, options: CaptionOptions, allowed: Sequence[Path] | None) -> "Dataset":
        def located(typed: str) -> Path:
            return resolved(Path(typed).expanduser()) if allowed is None else allowed_path(typed, allowed)

        if not folder.strip():
            raise InputError(
                "folder is blank. Type the name of a folder inside ComfyUI's input folder, or a full path."
            )
        if not os.path.isdir(source := located(folder)):
            raise InputError(f"{source} is not a folder.")
        output = located(options.output_folder) if options.output_folder.strip() else source
        if os.path.exists(output) and not os.path.isdir(output):
            raise InputError(f"output_folder, {output}, is not a folder.")
        return cls(source, output, options.extension, options.recursive, allowed)

    def items(self) -> list[Item]:
        items, owners = [], dict[str, str]()
        for name in media_names(self.folder, self.recursive):
            # The dataset may move to a disk that ignores case.
            owner = owners.setdefault(_folded(name.rpartition(".")[0]), name)
            items.append(Item(self, name, "" if owner == name else owner.rpartition("/")[2]))
        return items

    def item(self, name: str) -> Item:
        """Without listing the folder."""
        steps = name.split("/")
        is_plain = "\0" not in name and all(step[:1] not in ("", ".") and Path(step).name == step for step in steps)
        if not is_plain or os.path.splitext(name)[1].lower() not in _SUFFIXES:
            raise InputError(f"{name!r} is not an image or video of {self.folder}.")
        return Item(self, name)

    def require_inside(self, path: Path) -> None:
        real = resolved(path)
        if self.allowed is not None and not is_inside(real, self.allowed):
            raise InputError(f"{path.name} is a link to a place outside the allowed folders.")
        if self.allowed is not None and real != path:
            require_not_private(real, self.allowed)


def folders_in(root: Path, recursive: bool) -> Iterator[tuple[Path, list[str]]]:
    """Each with the names of its files. Links to folders are not followed."""
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if recursive and not name.startswith(".") and name != "__MACOSX")
        yield Path(parent), names


def media_names(root: Path, recursive: bool) -> Iterator[str]:
    for folder, names in folders_in(root, recursive):
        for name in sorted(names):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in _SUFFIXES:
                yield (folder.relative_to(root) / name).as_posix()


def select(names: Sequence[str], only: str) -> tuple[set[str], list[str]]:
    """The names that `only` means, and those of its entries that mean none."""
    exact = set(names)
    lines = [line.strip() for line in only.splitlines()]
    entries = [entry.strip().strip('"') for line in lines for entry in ([line] if line in exact else line.split(","))]
    found = {entry: [entry] if entry in exact else _matching(names, entry) for entry in entries if entry}
    return {name for matched in found.values() for name in matched}, [entry for entry in found if not found[entry]]


def _matching(names: Sequence[str], entry: str) -> list[str]:
    # Square brackets are common in file names, so only * and ? are special.
    pattern = re.compile(fnmatch.translate(_folded(entry.replace("\\", "/")).replace("[", "[[]")))

    def spellings(name: str) -> Iterator[str]:
        for path in (name, name.rpartition("/")[2]):
            yield from (path, path.rpartition(".")[0])

    return [name for name in names if any(map(pattern.match, spellings(_folded(name))))]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
