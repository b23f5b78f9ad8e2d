"""A dataset's images and videos, and where each one's caption belongs."""

import contextlib
import enum
import fnmatch
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import InputError
from ..media.files import allowed_path, is_resolved_inside, require_not_private, resolved
from ..media.images import IMAGE_SUFFIXES
from ..media.video import VIDEO_SUFFIXES
from .options import CAPTION_EXTENSION, CaptionOptions

MOVE_LIST = ".resident-llm-moved"  # marks a folder of what sorting has dropped
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_UNREADABLE = frozenset(
    {".jxl", ".jp2", ".psd", ".exr", ".hdr", ".tga", ".svg", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf"}
    | {".rw2", ".r3d", ".braw", ".rm", ".rmvb"}
)
_AID_ENDINGS = ("-masklabel", "-condlabel", ".mask")  # OneTrainer's endings, and that of `locate --save`
AID_FOLDER = "_controls"  # ai-toolkit's folder of control images
_AID_KIND = re.compile(r"\.(?:depth|line|pose|inpaint|mask)$")  # how the names in that folder end
_REPEATS = re.compile(r"^(\d{1,3})_(?=.)")  # as in 10_ohwx cat, which tells kohya's scripts how often to repeat it


class LeftOut(enum.Enum):
    AID = "are a trainer's masks or control images, which take no caption"
    UNREADABLE = "are of a kind that cannot be read; save them as PNG, JPEG or MP4"
    REJECTED = "hold what sorting has dropped"
    LINKED = "are links to folders, which are not followed; caption the folder that each leads to"


@dataclass(frozen=True, slots=True)
class Item:
    dataset: "Dataset"
    name: str  # the path inside the dataset, with forward slashes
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
    control: Path | None = None  # the folder of pictures from before an edit

    @classmethod
    def named(cls, folder: str, options: CaptionOptions, allowed: Sequence[Path] | None) -> "Dataset":
        def located(typed: str) -> Path:
            return resolved(Path(typed).expanduser()) if allowed is None else allowed_path(typed, allowed)

        if not folder.strip():
            raise InputError(
                "folder is blank. Type the name of a folder inside ComfyUI's input folder, or a full path."
            )
        source = located(folder)
        if not os.path.isdir(source):
            raise InputError(f"{source} is not a folder.")
        output = located(options.output_folder) if options.output_folder.strip() else source
        if os.path.exists(output) and not os.path.isdir(output):
            raise InputError(f"output_folder, {output}, is not a folder.")
        control = located(options.control_folder) if options.control_folder.strip() else None
        if control and (control == source or not os.path.isdir(control)):
            raise InputError(
                f"control_folder, {control}, must be another folder, with the pictures from before the edit."
            )
        return cls(
            folder=source,
            output=output,
            extension=options.extension,
            recursive=options.recursive,
            allowed=allowed,
            control=control,
        )

    def items(self) -> list[Item]:
        return self._items_outside(self.control)

    def control_items(self) -> list[Item]:
        if not self.control:
            return []
        return replace(self, folder=self.control, output=self.control, control=None)._items_outside(self.folder)

    def _items_outside(self, other: Path | None) -> list[Item]:
        """Lists the items that are not in `other`, since a dataset and its controls may lie one inside the other."""
        names = media_names(self.folder, self.recursive)
        if other and other.is_relative_to(self.folder):
            names = (name for name in names if not (self.folder / name).is_relative_to(other))
        return self._items(names)

    def items_for(self, folder: Path) -> list[Item]:
        """Lists the items whose captions belong in this very folder."""
        inside = folder.relative_to(self.output if folder.is_relative_to(self.output) else self.folder)
        return self._items((inside / name).as_posix() for name in media_names(self.folder / inside, recursive=False))

    def left_out(self) -> dict[LeftOut, list[str]]:
        found = defaultdict(list)
        for folder, _ in folders_in(self.folder, self.recursive):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if reason := _reason_to_leave_out(entry, self.recursive):
                        found[reason].append((folder.relative_to(self.folder) / entry.name).as_posix())
        return {reason: sorted(found[reason]) for reason in LeftOut if reason in found}

    def _items(self, names: Iterable[str]) -> list[Item]:
        items = []
        owners: dict[str, str] = {}
        for name in names:
            # The dataset may move to a disk that ignores case.
            owner = owners.setdefault(stem_key(name), name)
            items.append(Item(self, name, shares_with="" if owner == name else owner.rpartition("/")[2]))
        return items

    def item(self, name: str) -> Item:
        """Returns the item of that name, without listing the folder."""
        steps = name.split("/")
        is_plain = "\0" not in name and all(step[:1] not in ("", ".") and Path(step).name == step for step in steps)
        if not is_plain or os.path.splitext(name)[1].lower() not in _SUFFIXES:
            raise InputError(f"{name!r} is not an image or video of {self.folder}.")
        return Item(self, name)

    def require_inside(self, path: Path) -> None:
        real = resolved(path)
        if self.allowed is not None and not is_resolved_inside(real, self.allowed):
            raise InputError(f"{path.name} is a link to a place outside the allowed folders.")
        if self.allowed is not None and real != path:
            require_not_private(real, self.allowed)


def folders_in(root: Path, recursive: bool) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder with the names of its files. Links to folders are not followed."""
    for parent, folders, names in os.walk(root):
        wanted = (name for name in folders if recursive and not _is_hidden(name) and name != AID_FOLDER)
        folders[:] = sorted(name for name in wanted if not _holds_rejects(Path(parent, name)))
        yield Path(parent), names


def media_names(root: Path, recursive: bool) -> Iterator[str]:
    for folder, names in folders_in(root, recursive):
        for name in sorted(names):
            if not _is_hidden(name) and os.path.splitext(name)[1].lower() in _SUFFIXES and not _is_an_aid(name):
                yield (folder.relative_to(root) / name).as_posix()


def companions_in(folder: Path) -> dict[str, list[Path]]:
    """Returns the captions, masks and control images of a folder, by the `stem_key` of their picture."""
    found = defaultdict(list)
    for _, names in folders_in(folder, recursive=False):
        for name in sorted(names):
            stem, suffix = os.path.splitext(name)
            if _is_an_aid(name):
                found[_folded(re.split(r"[-.](?=[^-.]*$)", stem)[0])].append(folder / name)
            elif CAPTION_EXTENSION.fullmatch(suffix[1:]):
                names_its_picture = os.path.splitext(stem)[1].lower() in _SUFFIXES  # as in a.png.txt
                found[stem_key(stem) if names_its_picture else _folded(stem)].append(folder / name)
    for _, names in folders_in(folder / AID_FOLDER, recursive=False):
        for name in sorted(names):
            found[_AID_KIND.sub("", stem_key(name))].append(folder / AID_FOLDER / name)
    return found


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _holds_rejects(folder: Path) -> bool:
    return os.path.exists(folder / MOVE_LIST)


def _is_an_aid(name: str) -> bool:
    stem, suffix = os.path.splitext(name.lower())
    return suffix in _SUFFIXES and stem.endswith(_AID_ENDINGS)


def _reason_to_leave_out(entry: os.DirEntry[str], recursive: bool) -> LeftOut | None:
    if _is_hidden(entry.name):
        return None
    if os.path.isdir(entry):
        if recursive and entry.name == AID_FOLDER:
            return LeftOut.AID
        if recursive and _holds_rejects(Path(entry)):
            return LeftOut.REJECTED
        return LeftOut.LINKED if recursive and entry.is_symlink() else None
    if _is_an_aid(entry.name):
        return LeftOut.AID
    return LeftOut.UNREADABLE if os.path.splitext(entry.name)[1].lower() in _UNREADABLE else None


def select(names: Sequence[str], only: str) -> tuple[set[str], list[str]]:
    """Returns the names that `only` matches, and those of its entries that match none."""
    exact = set(names)
    entries = []
    for line in only.splitlines():
        if line in exact:  # a name may hold a comma, or start with a space
            entries.append(line)
        elif line.strip() in exact:
            entries.append(line.strip())
        else:
            entries += [entry.strip().strip('"') for entry in line.split(",")]
    found = {entry: [entry] if entry in exact else _matching(names, entry) for entry in entries if entry}
    return {name for matched in found.values() for name in matched}, [entry for entry in found if not found[entry]]


def _matching(names: Sequence[str], entry: str) -> list[str]:
    # Square brackets are common in file names, so only * and ? are special.
    pattern = re.compile(fnmatch.translate(_folded(entry.replace("\\", "/")).replace("[", "[[]")))

    def spellings(name: str) -> Iterator[str]:
        for path in (name, name.rpartition("/")[2]):
            yield from (path.strip(), path.rpartition(".")[0].strip())

    return [name for name in names if any(map(pattern.match, spellings(_folded(name))))]


def stem_key(name: str) -> str:
    """Returns a key that is equal for two files that would share a caption."""
    return _folded(name.rpartition(".")[0])


def repeats_of(folder: Path) -> int:
    repeats = _REPEATS.match(folder.name)
    return max(int(repeats[1]), 1) if repeats else 1


def subject_of(folder: Path) -> str:
    return _REPEATS.sub("", folder.name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
