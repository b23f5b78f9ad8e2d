"""What the page's review of a dataset shows and changes."""

import contextlib
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from PIL import Image as Pillow

from ...core import limits
from ...core.encodings import certain_text, decode_text
from ...core.errors import InputError
from ...core.repetition import before_loop
from ...core.watcher import Watcher
from ...media.images import image_from_file
from ...media.video import video_from_file
from ...prompts.refusals import is_refusal, misses_its_image
from . import metadata_file
from .dataset import Item
from .moves import follow_moves
from .parts import LOOPING
from .picture import Picture
from .recipe import list_digest
from .store import FAILED, TO_REDO, ChangedError, Store, redo_mark
from .stored import Stored
from .text import digest, encoded, required_text
from .versions import REPLACE, SAVE, Step

_THUMBNAIL_SIDE = 320
_MOST_QUOTED = 40  # characters of a search, in the name of its step
DUPLICATE = "duplicate"
MISSING = "no caption"
REFUSAL = "refusal"


@dataclass
class Entry:
    name: str
    text: str = ""
    version: str = ""  # saving must quote it
    stamp: str = ""  # changes with the image
    flags: list[str] = field(default_factory=list)
    problem: str = ""
    is_editable: bool = False
    is_corrected: bool = False
    earlier: str = ""  # what our last write replaced


@dataclass
class Replaced:
    changed: int = 0
    notes: list[str] = field(default_factory=list)


def entries(store: Store) -> list[Entry]:
    follow_moves(store)
    found = [entry_of(store, item) for item in store.dataset.items()]
    counts = Counter(entry.text.casefold() for entry in found)
    for entry in found:
        if entry.text and counts[entry.text.casefold()] > 1:
            entry.flags.append(DUPLICATE)
    return found


def entry_of(store: Store, item: Item) -> Entry:
    entry = Entry(item.name)
    try:
        item.require_usable()
        picture = Picture(item)
        entry.stamp = picture.stamp
        stored = store.read(item.caption, picture)
        entry.text = _shown(stored.data)
        entry.version = _version(stored)
        writes = (
            version for version in store.record(item.caption.parent).versions_of(item.caption.name) if version.step
        )
        entry.earlier = _shown(next((version.before for version in writes), None))
        required_text(stored.data, item.caption.name)
        entry.is_editable = True
        entry.is_corrected = stored.caption.is_corrected
        entry.flags = list(dict.fromkeys([*stored.caption.flaws, *_flaws_in(entry.text)]))
        entry.problem = store.marks(item).get(FAILED, "")
    except InputError as error:
        entry.problem = str(error)
    if entry.problem:
        entry.flags.append(FAILED)
    elif not entry.text:
        entry.flags.append(MISSING)
    return entry


def _flaws_in(text: str) -> list[str]:
    """Those that show in any caption, whichever program wrote it."""
    flaws = []
    if before_loop(text):
        flaws.append(LOOPING)
    if is_refusal(text) or misses_its_image(text):
        flaws.append(REFUSAL)
    return flaws


def _shown(data: bytes | None) -> str:
    """A guess will do for showing."""
    text = certain_text(data)
    if text is not None:
        return text
    with contextlib.suppress(InputError):
        return decode_text(data or b"", "")[0].strip()
    return ""


def _version(stored: Stored) -> str:
    return digest(stored.data)


def save(store: Store, item: Item, text: str, version: str) -> list[str]:
    """Gives notes on what could not follow the change."""
    stored = _as_shown(store, item, version)
    text = text.strip()
    _require_size(len(encoded(text)))
    store.make_folder_for(item)
    store.write(stored, stored.caption.corrected_to(text), store.new_step(SAVE, f"of {item.caption.name}"))
    return metadata_file.follow(store)


def replace_all(store: Store, items: Sequence[Item], old: str, new: str, versions: Mapping[str, str]) -> Replaced:
    """As the search does, it takes capitals and small letters alike. `versions` holds those that were shown."""
    if not old:
        raise InputError("Type the text that is to be replaced.")
    replaced = Replaced()
    with store.idle():
        step = store.new_step(REPLACE, f"of “{old[:_MOST_QUOTED]}” with “{new[:_MOST_QUOTED]}”")
        try:
            for item in items:
                try:
                    stored = _as_shown(store, item, versions.get(item.name))
                    replaced.changed += _replace_in(store=store, stored=stored, old=old, new=new, step=step)
                except InputError as error:
                    replaced.notes.append(str(error))
        finally:
            replaced.notes += metadata_file.follow(store)
    return replaced


def _replace_in(store: Store, stored: Stored, old: str, new: str, step: Step) -> bool:
    pattern = re.compile(re.escape(old), re.IGNORECASE)

    def reword(text: str) -> str:
        return pattern.sub(lambda found: new, text)

    text = required_text(stored.data, stored.path.name)
    _require_size(len(text) + len(pattern.findall(text)) * len(new))
    if reword(text).strip() == text:
        return False
    wanted = reword(text).strip()
    caption = stored.caption.reworded(reword)
    if len(pattern.findall(caption.text)) > len(pattern.findall(wanted)):
        # A match ran across two parts, and joining them again would bring it back.
        caption = stored.caption.corrected_to(wanted)
    store.write(stored, caption, step, text=wanted)
    return True


def _as_shown(store: Store, item: Item, version: str | None) -> Stored:
    item.require_usable()
    stored = store.read(item.caption, Picture(item))
    if version is not None and version != _version(stored):
        raise ChangedError(f"{item.caption.name} was changed meanwhile, and was left as it is.")
    required_text(stored.data, item.caption.name)
    return stored


def _require_size(size: int) -> None:
    if size > limits.CAPTION_BYTES:
        raise InputError(f"That text is over the limit of {limits.CAPTION_BYTES // 2**20} MiB for a caption.")


def mark_for_redo(store: Store, items: Sequence[Item], only: str = "") -> None:
    """The next run that names them redoes them, unless they are edited first. `only` is that run's list, if known."""
    for item in items:
        with contextlib.suppress(InputError):  # that run reports it
            item.require_usable()
            store.mark(item, TO_REDO, redo_mark(store.bytes_of(item.caption), list_digest(only)))


def thumbnail(item: Item) -> bytes:
    item.dataset.require_inside(item.path)
    if item.is_video:
        [image] = video_from_file(
            source=item.path, name=item.path.name, count=1, max_side=_THUMBNAIL_SIDE, watcher=Watcher()
        ).frames
    else:
        image = image_from_file(item.path, _THUMBNAIL_SIDE)
    jpeg = io.BytesIO()
    Pillow.open(io.BytesIO(image.png)).save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()
